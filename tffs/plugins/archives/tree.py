"""The folders, files and links that extracting an archive would leave, built and searched in linear time."""

import errno
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tffs

_MOST_LINKS = 40  # Linux follows as many in one path.


@dataclass(slots=True)
class Member:
    stat: tffs.Stat
    member: Any
    """What the plugin needs to read it."""


@dataclass(slots=True)
class SymbolicLink:
    target: str


class Directory:
    __slots__ = ("entries", "parent", "stat")

    def __init__(self, parent: "Directory | None") -> None:
        self.parent, self.stat = parent, tffs.Stat(is_dir=True)
        self.entries: dict[str, Member | SymbolicLink | Directory] = {}


class MemberTree:
    """Add the members in order, call `resolve_links`, and then search. A later member replaces an earlier one."""

    def __init__(self) -> None:
        self._top = Directory(None)
        self._links: list[tuple[str, Directory, str]] = []

    def add_directory(self, path: str, mtime: float) -> None:
        self._make_directories(_names(path)).stat = tffs.Stat(is_dir=True, mtime=mtime)

    def add(self, path: str, node: Member | SymbolicLink) -> None:
        if not (names := _names(path)):
            return
        directory, name = self._make_directories(names[:-1]), names[-1]
        old = directory.entries.get(name)
        if isinstance(old, Directory) and old.entries:
            return  # No tool removes a folder with its contents to make room for a file.
        if old and ".." in path.split("/"):
            return  # A name that had to be mended does not replace a proper one.
        directory.entries[name] = node
        if isinstance(node, SymbolicLink):
            self._links.append((path, directory, name))

    def add_hard_link(self, path: str, target: str) -> None:
        """Give another name to what is at `target` now, whatever replaces it later."""
        parent, _, name = "/".join(_names(target)).rpartition("/")
        directory = _follow(self._top, parent)
        node = directory.entries.get(name) if isinstance(directory, Directory) else None
        self.add(path, node if isinstance(node, Member | SymbolicLink) else SymbolicLink(""))

    def _make_directories(self, names: list[str]) -> Directory:
        directory = self._top
        for name in names:
            node = directory.entries.get(name)
            if isinstance(node, SymbolicLink):
                node = _follow(directory, name)
            if not isinstance(node, Directory):
                node = directory.entries[name] = Directory(directory)
            directory = node
        return directory

    def resolve_links(self) -> list[str]:
        """Put in each link's place what it points at. Remove those that lead nowhere, and return their paths."""
        broken = []
        for path, directory, name in self._links:
            if isinstance(directory.entries.get(name), SymbolicLink):
                if node := _follow(directory, name):
                    directory.entries[name] = node
                else:
                    del directory.entries[name]
                    broken.append(path)
        self._links.clear()
        return broken

    def find(self, path: str) -> Member | Directory:
        return self._trail(path)[-1]

    def file(self, path: str) -> Member:
        if isinstance(node := self.find(path), Directory):
            raise IsADirectoryError(errno.EISDIR, "it is a directory")
        return node

    def children(self, path: str) -> Iterator[tuple[str, tffs.Stat]]:
        """A path may go round a cycle of links once. After that its listings leave the cycle out, so a walk ends."""
        trail = self._trail(path)
        if isinstance(directory := trail[-1], Directory):
            visited = set(map(id, trail))
            hidden = visited if len(visited) < len(trail) else set()
            for name, node in directory.entries.items():
                if id(node) not in hidden and not isinstance(node, SymbolicLink):
                    yield name, node.stat

    def _trail(self, path: str) -> list[Member | Directory]:
        """The top, and then what each name in `path` leads to."""
        trail: list[Member | Directory] = [self._top]
        for name in filter(None, path.split("/")):
            node = trail[-1].entries.get(name) if isinstance(trail[-1], Directory) else None
            if not isinstance(node, Member | Directory):
                raise FileNotFoundError("no such member")
            trail.append(node)
        return trail


def _names(path: str) -> list[str]:
    """Like `unzip`, drop a leading slash and every `..`, so that all members are inside the top folder."""
    return [name for name in path.split("/") if name not in ("", ".", "..")]


def _follow(start: Directory, path: str) -> Member | Directory | None:
    """Where a relative path leads, as the kernel would follow it. None if it is absent, loops, or leaves the tree."""
    node: Member | SymbolicLink | Directory | None = start
    pending, links = path.split("/")[::-1], 0
    while pending:
        if not isinstance(directory := node, Directory):
            return None
        if (name := pending.pop()) not in ("", "."):
            node = directory.parent if name == ".." else directory.entries.get(name)
        if isinstance(node, SymbolicLink):
            if (links := links + 1) > _MOST_LINKS or not node.target or node.target.startswith("/"):
                return None
            pending += node.target.split("/")[::-1]
            node = directory
    assert not isinstance(node, SymbolicLink)
    return node
