"""Finding a few files and directories to check, in whatever data a scheme holds."""

import collections

from tffs.base import Stat
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.sandbox import KIB, MIB, Sandbox, Tree, noise, show

FILES: Tree = {"empty": b"", "notes.txt": b"some notes\n", "shards/one": noise(300 * KIB), "shards/none": None}
"""What the suite writes to have data, on a scheme that can be written."""

# The data may be a whole data set, so only a sample of it is looked at.
_MOST_DIRECTORIES, _MOST_ENTRIES, MOST_BYTES = 8, 12, MIB


def join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory else name


def spread(names: list[str]) -> list[str]:
    """A few of the names, the first and the last among them."""
    if len(names) <= _MOST_ENTRIES:
        return names
    return [names[index * (len(names) - 1) // (_MOST_ENTRIES - 1)] for index in range(_MOST_ENTRIES)]


def explore(fs: Sandbox) -> tuple[dict[str, list[str]], dict[str, Stat]]:
    """Some directories with their listings, and some files. The URI itself may be the only file."""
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
    return directories, {path: files[path] for path in spread(list(files))}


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
