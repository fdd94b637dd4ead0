"""`memory://`: files in this process, shared with fsspec's `memory://`."""

import bisect
import collections
import contextlib
import itertools
import threading
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO

from fsspec.implementations.memory import MemoryFile, MemoryFileSystem

import tffs

_REMEMBERED = 1024
_BATCH = 16


class Memory(tffs.ObjectStore):
    """It uses fsspec's tables directly: fsspec hands one cursor to every open, and scans all files on each call."""

    remote = False

    def __init__(self) -> None:
        self._fs = MemoryFileSystem()
        self._index = _Index(self._fs)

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
        for name in self._index.starting_with(f"/{prefix}"):
            if (file := self._fs.store.get(name)) is not None:
                yield name[1:], _describe(file)
            elif name.endswith("/"):
                yield name[1:], tffs.Stat()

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


class _Index:
    """The names in fsspec's tables, sorted, so that a scan costs what it finds. Other code changes those tables too."""

    def __init__(self, fs: Any) -> None:
        self._fs = fs
        self._lock = threading.RLock()
        self._names: list[str] = []
        """A directory's ends in a slash. Those that are gone are taken out when a scan meets them."""
        self._latest_files: collections.deque[tuple[str, weakref.ref[Any]]] = collections.deque(maxlen=_REMEMBERED)
        self._directory_list: list[str] = []
        self._directories: set[str] = set()

    def starting_with(self, start: str) -> Iterator[str]:
        with self._lock:
            self._add(self._new_files() + self._new_directories())
        lowest = start
        while batch := self._next_batch(start, lowest):
            yield from batch
            lowest = batch[-1] + "\0"

    def _next_batch(self, start: str, lowest: str) -> list[str]:
        with self._lock:
            first = end = bisect.bisect_left(self._names, lowest)
            batch: list[str] = []
            while len(batch) < _BATCH and end < len(self._names) and (name := self._names[end]).startswith(start):
                if name in self._fs.store or name in self._directories:
                    batch.append(name)
                end += 1
            self._names[first:end] = batch
            return batch

    def _new_files(self) -> list[str]:
        """A dictionary keeps its order, so new files come after the last one that was seen and is unchanged."""
        store, latest = self._fs.store, self._latest_files
        while latest and ((file := latest[-1][1]()) is None or store.get(latest[-1][0]) is not file):
            latest.pop()
        # Names go with their files, since another thread may at any moment move a name to the end by writing it anew.
        last_seen = (latest[-1][0], file) if latest else ()
        while True:
            with contextlib.suppress(RuntimeError):  # Another thread has changed the dictionary.
                new = list(itertools.takewhile(last_seen.__ne__, reversed(store.items())))[::-1]
                break
        latest.extend((name, weakref.ref(file)) for name, file in new[-_REMEMBERED:])
        return [name for name, _ in new]

    def _new_directories(self) -> list[str]:
        known, now = self._directory_list, list(self._fs.pseudo_dirs)
        if now[: len(known)] != known:
            known, self._directories = [], set()
        new = [f"{directory}/" for directory in now[len(known) :] if directory]
        self._directory_list = now
        self._directories.update(new)
        return new

    def _add(self, names: list[str]) -> None:
        if len(names) > 100:
            self._names = sorted(dict.fromkeys(self._names + names))
            return
        for name in names:
            if self._names[(place := bisect.bisect_left(self._names, name)) : place + 1] != [name]:
                self._names.insert(place, name)


def _describe(file: Any) -> tffs.Stat:
    modified = file.modified.timestamp()
    return tffs.Stat(size=len(file.getvalue()), mtime=modified, version=f"{id(file)}-{modified}")
