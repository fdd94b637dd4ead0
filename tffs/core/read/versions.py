"""Telling a file that has grown from one that was replaced, for every kind of reader."""

from collections.abc import Callable

from tffs.base import Stat
from tffs.errors import Code, StatusError

MARK_SIZE = 1024

Mark = tuple[int, bytes]
"""An offset, and the last bytes that a reader delivered, which began there."""

NO_MARK: Mark = 0, b""


class ChangedError(Exception):
    """The file is no longer the version that the reader knows."""

    def __init__(self, stat: Stat) -> None:
        self.stat = stat


def same_version(known: Stat, seen: Stat) -> bool:
    if known.version is not None and seen.version is not None:
        return known.version == seen.version and known.size == seen.size
    return known.size == seen.size and known.mtime == seen.mtime


def mark_of(offset: int, delivered: memoryview) -> Mark:
    tail = bytes(delivered[-MARK_SIZE:])
    return offset + len(delivered) - len(tail), tail


def replaced() -> StatusError:
    return StatusError(Code.ABORTED, "the file was replaced while it was being read; open it again")


def check_growth(known: Stat, seen: Stat, read: Callable[[int, memoryview], int], *marks: Mark) -> None:
    """Raise unless the version `seen` is strictly longer, and `read` finds the marked bytes still in their places."""
    if seen.is_dir or seen.size <= known.size:
        raise replaced()
    for offset, expected in marks:
        found, filled = memoryview(bytearray(len(expected))), 0
        while filled < len(found) and (count := read(offset + filled, found[filled:])):
            filled += count
        if found[:filled] != expected:
            raise replaced()
