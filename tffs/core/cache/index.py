"""A record for each of up to 1.5 million paths, in under 200 bytes a path.

Paths are kept as a tree, so a directory's name is stored once, and a record is one `bytes` object. When the index is
full, the paths that came first go. Nothing takes a lock: a race can only lose a record, which costs a request.
"""

import marshal
from collections.abc import Container, Iterator
from typing import Any

MOST_PATHS = 1_500_000
_DIRECTORY_WEIGHT = 3
"""A directory takes the memory of this many paths."""


class _Directory:
    __slots__ = ("below", "files")

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.below: dict[str, _Directory] = {}


class Index:
    def __init__(self) -> None:
        self._top = _Directory()
        self._count = 0
        """Removals are not taken off until it passes the limit."""

    def get(self, path: str) -> Any:
        """The record, or None."""
        directory, name = self._find(path)
        record = directory and directory.files.get(name)
        return record and marshal.loads(record)

    def put(self, path: str, record: tuple[Any, ...]) -> None:
        """A record holds numbers, text and bytes. One that holds anything else is not kept."""
        if self._count >= MOST_PATHS:
            self._make_room()
        directory, (*parents, name) = self._top, path.split("/")
        for parent in parents:
            if not (below := directory.below.get(parent)):
                below = directory.below.setdefault(parent, _Directory())
                self._count += _DIRECTORY_WEIGHT
            directory = below
        self._count += name not in directory.files
        try:
            directory.files[name] = marshal.dumps(record)
        except ValueError:
            directory.files.pop(name, None)

    def remove(self, path: str) -> None:
        directory, name = self._find(path)
        if directory:
            directory.files.pop(name, None)

    def keep_only(self, start: str, listed: Container[str], is_deep: bool) -> None:
        """Remove the paths that begin with `start`, and that a whole listing of those has not shown."""
        directory, first = self._find(start)
        waiting = [(directory, start.removesuffix(first), first)] if directory else []
        while waiting:
            directory, above, first = waiting.pop()
            for name in list(directory.files):
                if name.startswith(first) and above + name not in listed:
                    directory.files.pop(name, None)
            for name, below in directory.below.copy().items():
                if name.startswith(first) and is_deep:
                    waiting.append((below, f"{above}{name}/", ""))
                elif name.startswith(first) and above + name not in listed and f"{above}{name}/" not in listed:
                    directory.below.pop(name, None)

    def _find(self, path: str) -> tuple[_Directory | None, str]:
        directory, (*parents, name) = self._top, path.split("/")
        try:
            for parent in parents:
                directory = directory.below[parent]
        except KeyError:
            return None, name
        return directory, name

    def _make_room(self) -> None:
        """Leave a tenth free, so that this is rare."""
        directories = list(self._walk())[::-1]
        self._count = sum(len(directory.files) + _DIRECTORY_WEIGHT for _, _, directory in directories)
        for parent, own_name, directory in directories:
            if (excess := self._count - MOST_PATHS * 9 // 10) <= 0:
                return
            for name in list(directory.files)[:excess]:
                directory.files.pop(name, None)
                self._count -= 1
            if not (directory.files or directory.below):
                parent.below.pop(own_name, None)
                self._count -= _DIRECTORY_WEIGHT

    def _walk(self) -> Iterator[tuple[_Directory, str, _Directory]]:
        """Each directory with its parent and its name there. Parents come first, and newer ones before older."""
        waiting = [(_Directory(), "", self._top)]
        while waiting:
            yield (entry := waiting.pop())
            waiting += [(entry[2], name, below) for name, below in entry[2].below.copy().items()]
