"""Finding a few files and directories to check, in whatever data a scheme holds."""

import collections
import functools
import os
from collections.abc import Sequence
from typing import TypeVar

from tffs.base import Stat
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.sandbox import KIB, MIB, Sandbox, Tree, noise, show

T = TypeVar("T")

FILES: Tree = {"empty": b"", "notes.txt": b"some notes\n", "shards/one": noise(300 * KIB), "shards/none": None}
"""What the suite writes to have data, on a scheme that can be written."""

# The data may be a whole data set, so only a sample of it is looked at.
_MOST_DIRECTORIES, _MOST_ENTRIES, MOST_BYTES = 8, 12, MIB

_explored: dict[str, tuple[dict[str, list[str]], dict[str, Stat]]] = {}
"""By root. No case changes the data that it explores."""


def join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory else name


def spread(items: Sequence[T], most: int = _MOST_ENTRIES) -> list[T]:
    """A few of the items, the first and the last among them."""
    if len(items) <= most:
        return list(items)
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def explore(fs: Sandbox) -> tuple[dict[str, list[str]], dict[str, Stat]]:
    """Some directories with their listings, and some files. The URI itself may be the only file."""
    if fs.root not in _explored:
        _explored[fs.root] = _explore(fs)
    return _explored[fs.root]


def _explore(fs: Sandbox) -> tuple[dict[str, list[str]], dict[str, Stat]]:
    if not (top := fs.stat("")).is_dir:
        return {}, {"": top}
    directories: dict[str, list[str]] = {}
    files: dict[str, Stat] = {}
    waiting = collections.deque([""])
    while waiting and len(directories) < _MOST_DIRECTORIES:
        directory = waiting.popleft()
        names = directories[directory] = fs.listdir(directory)
        if odd := [name for name in names if name in ("", ".", "..") or "/" in name]:
            raise MismatchError(f"bare names in the listing of {directory or '.'!r}", show(odd))
        for path in (join(directory, name) for name in spread(names)):
            if (stat := fs.stat(path)).is_dir:
                waiting.append(path)
            else:
                files[path] = stat
    largest = sorted(files, key=lambda path: files[path].size)[-1:]
    return directories, {path: files[path] for path in (*spread(list(files)), *largest)}


def some_directories(fs: Sandbox) -> dict[str, list[str]]:
    if not (directories := explore(fs)[0]):
        raise UnseenError("the URI names one file")
    if not any(directories.values()):
        raise UnseenError("the directory is empty")
    return directories


def some_files(fs: Sandbox, smallest: int = 0) -> dict[str, Stat]:
    if not (files := {path: stat for path, stat in explore(fs)[1].items() if stat.size >= smallest}):
        raise UnseenError(f"found no file of {smallest} bytes or more" if smallest else "found no file")
    return files


def head(fs: Sandbox, path: str, stat: Stat) -> bytes:
    size = min(stat.size, MOST_BYTES)
    data, _ = fs.open(path, size).read(0, size)
    fs.expect(len(data), size, f"the count of bytes read from {path or '.'!r}, whose length is {stat.size:,},")
    return data


@functools.cache
def reference(folder: str) -> tuple[dict[str, list[str]], dict[str, int]]:
    """Each directory of a local folder with its listing, and each file with its size."""
    directories: dict[str, list[str]] = {}
    sizes: dict[str, int] = {}
    for top, folders, names in os.walk(folder, followlinks=True):
        directory = top.removeprefix(folder).lstrip("/")
        files = [name for name in names if os.path.isfile(os.path.join(top, name))]
        directories[directory] = sorted(folders + files)
        sizes |= {join(directory, name): os.path.getsize(os.path.join(top, name)) for name in files}
    return dict(sorted(directories.items())), dict(sorted(sizes.items()))


class Content:
    """What a file should hold: what the reference has, or else what reading it in whole, aligned blocks gives."""

    def __init__(self, fs: Sandbox, path: str, size: int, folder: str | None) -> None:
        self._fs, self._path, self._size, self._folder = fs.quiet(), path, size, folder
        self._block = functools.lru_cache(maxsize=16)(self._read_block)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice, /) -> bytes:
        start, stop, _ = part.indices(self._size)
        first = start - start % MIB
        return b"".join(map(self._block, range(first, stop, MIB)))[start - first : stop - first]

    def _read_block(self, offset: int) -> bytes:
        if self._folder:
            with open(os.path.join(self._folder, self._path), "rb") as file:
                return os.pread(file.fileno(), MIB, offset)
        reader = self._fs.open(self._path, MIB)
        try:
            return reader.read(offset, MIB)[0]
        finally:
            reader.drop()


def pick(fs: Sandbox, tree: Tree, name: str, smallest: int = 2) -> tuple[str, bytes | Content]:
    """A file that the case was given, with its content. On a read-only scheme, one of its own stands in for it.

    That is the largest file for the largest of `tree`, and otherwise the nearest in size. It has `smallest` bytes.
    """
    content = tree[name] or b""
    if not fs.traits.refusal:
        return name, content
    folder = fs.settings.reference
    sizes = reference(folder)[1] if folder else {path: stat.size for path, stat in some_files(fs).items()}
    if not (fitting := [path for path, size in sizes.items() if (size >= smallest if content else not size)]):
        raise UnseenError(f"found no file of {smallest:,} bytes or more" if content else "found no empty file")
    if len(content) == max(len(other or b"") for other in tree.values()):
        path = max(fitting, key=sizes.__getitem__)
    else:
        path = min(fitting, key=lambda path: abs(sizes[path] - len(content)))
    return path, Content(fs, path, sizes[path], folder)
