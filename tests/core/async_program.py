"""An asynchronous plugin on a folder, and a program that uses it before a fork, in the child, and at exit."""

import asyncio
import atexit
import os
import sys
import warnings
from pathlib import Path
from urllib.parse import quote, unquote

import tffs


class Asynchronous(tffs.ObjectStore):
    def __init__(self, folder):
        self.folder = Path(folder)

    def file(self, key):
        return self.folder / quote(key, safe="")

    async def stat(self, key):
        return tffs.Stat(size=(await asyncio.to_thread(self.file(key).stat)).st_size)

    async def read(self, key, offset, size):
        return (await asyncio.to_thread(self.file(key).read_bytes))[offset : offset + size]

    async def scan(self, prefix):
        for key in map(unquote, os.listdir(self.folder)):
            if key.startswith(prefix):
                yield key, await self.stat(key)

    async def put(self, key, data):
        await asyncio.to_thread(self.file(key).write_bytes, data.read())

    async def delete(self, key):
        await asyncio.to_thread(self.file(key).unlink)


def main():
    from tests.support.schemes import Scheme

    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    scheme = Scheme(Asynchronous(sys.argv[1]))
    scheme.write("before", b"before")
    if not (child := os.fork()):
        scheme.write("child", b"child")
        os._exit(0)
    os.waitpid(child, 0)
    atexit.register(scheme.write, "exit", b"exit")
