"""Reads on in a child from a file that the parent opened, on a plugin that checks its process."""

import os

import tffs
from tests.host.job import GFile
from tests.host.stage import finish


class Pids(tffs.ObjectStore):
    def __init__(self):
        self.pid = os.getpid()

    def stat(self, key):
        return tffs.Stat(size=1 << 30)

    def read(self, key, offset, size):
        assert self.pid == os.getpid()
        return bytes(size)


tffs.register("pids", Pids)
reader = GFile("pids://file", "rb")
reader.read(1)
if not (pid := os.fork()):
    finish(read=len(reader.read(20 << 20)))
os.waitpid(pid, 0)
finish()
