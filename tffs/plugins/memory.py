"""`memory://`: files in this process, shared with fsspec's `memory://`."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from fsspec.implementations.memory import MemoryFile, MemoryFileSystem

import tffs


class Memory(tffs.ObjectStore):
    """It uses fsspec's tables directly: fsspec hands one cursor to every open, and scans all files on each call."""

    remote = False

    def __init__(self) -> None:
        self._fs = MemoryFileSystem()

    def _file(self, key: str) -> Any:
        try:
            return self._fs.store[f"/{key}"]
        except KeyError:
            raise FileNotFoundError(key) from None

    def stat(self, key: str) -> tffs.Stat:
        return _describe(self._file(key))

    def read_into(self, key: str, offset: int, buffer: memoryview) -> tuple[int, tffs.Stat]:
        file = self._file(key)
        data = memoryview(file.getvalue())[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        return len(data), _describe(file)

    def scan(self, prefix: str) -> Iterator[tuple[str, tffs.Stat]]:
        start = f"/{prefix}"
        for directory in list(self._fs.pseudo_dirs):
            if directory and f"{directory}/".startswith(start):
                yield f"{directory[1:]}/", tffs.Stat()
        for name in [name for name in list(self._fs.store) if name.startswith(start)]:
            if (file := self._fs.store.get(name)) is not None:
                yield name[1:], _describe(file)

    def put(self, key: str, data: BinaryIO) -> None:
        if not key.endswith("/"):
            self._fs.store[f"/{key}"] = MemoryFile(self._fs, f"/{key}", data.read())
        elif f"/{key[:-1]}" not in self._fs.pseudo_dirs:
            self._fs.pseudo_dirs.append(f"/{key[:-1]}")

    def delete(self, key: str) -> None:
        if not key.endswith("/"):
            self._fs.store.pop(f"/{key}", None)
        while key.endswith("/") and f"/{key[:-1]}" in self._fs.pseudo_dirs:
            self._fs.pseudo_dirs.remove(f"/{key[:-1]}")


def _describe(file: Any) -> tffs.Stat:
    modified = file.modified.timestamp()
    return tffs.Stat(size=len(file.getvalue()), mtime=modified, version=f"{id(file)}-{modified}")
