"""Fetching a range of one file together with the version that it came from."""

from typing import Any

from tffs.base import Stat
from tffs.core.calls.backend import Backend, made_progress
from tffs.errors import Code, StatusError


class ChangedError(Exception):
    """The file is no longer the version that the reader knows."""

    def __init__(self, stat: Stat) -> None:
        self.stat = stat


def same_version(known: Stat, seen: Stat) -> bool:
    if known.version is not None and seen.version is not None:
        return known.version == seen.version and known.size == seen.size
    return known.size == seen.size and known.mtime == seen.mtime


def checked_stat(stat: Any) -> Stat:
    if not isinstance(stat, Stat):
        raise StatusError(Code.INTERNAL, f"the plugin gave {type(stat).__name__} where a tffs.Stat belongs")
    if not hasattr(stat.size, "__index__") or stat.size < 0:
        raise StatusError(Code.INTERNAL, f"the plugin gave the size {stat.size!r}")
    return stat


def checked_count(count: Any, asked: int) -> int:
    if not isinstance(count, int) or not 0 <= count <= asked:
        raise StatusError(Code.INTERNAL, f"the plugin returned {count!r} bytes when asked for {asked}")
    return count


def stat_of(backend: Backend, path: str) -> Stat:
    return checked_stat(backend.request("stat", path, lambda: backend.plugin.stat(path)))


class Source:
    """One path of a plugin that reads by range."""

    def __init__(self, backend: Backend, path: str) -> None:
        self.backend = backend
        self.path = path
        self.reports_version = backend.defines("read_into")

    def stat(self) -> Stat:
        return stat_of(self.backend, self.path)

    def read_once(self, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
        """One request, which may come back short. The `Stat` is None if the plugin does not report one."""
        read = self._read_into if self.reports_version else self._read
        return self.backend.request(
            "read", self.path, lambda: read(offset, buffer), size=len(buffer), moved=lambda result: result[0]
        )

    def _read_into(self, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
        count, stat = self.backend.plugin.read_into(self.path, offset, buffer)
        return checked_count(count, len(buffer)), checked_stat(stat)

    def _read(self, offset: int, buffer: memoryview) -> tuple[int, Stat | None]:
        data = self.backend.plugin.read(self.path, offset, len(buffer))
        if not isinstance(data, bytes | bytearray | memoryview):
            raise StatusError(Code.INTERNAL, f"the plugin's read() must return bytes, not {type(data).__name__}")
        count = checked_count(len(data), len(buffer))
        buffer[:count] = data
        return count, None

    def fetch(self, offset: int, buffer: memoryview, known: Stat) -> None:
        """Fill `buffer` from the version `known`, or raise `ChangedError`."""
        filled = 0
        while filled < len(buffer):
            count, seen = self.read_once(offset + filled, buffer[filled:])
            filled += count
            if seen is None and (filled == len(buffer) or not count):
                # If the version is the same after the reads as it was before them, they all saw it.
                seen = self.stat()
            if seen and not same_version(known, seen):
                raise ChangedError(seen)
            if not count:
                raise ended_early(offset + filled, known)
            made_progress()

    def fetch_whole(self, buffer: memoryview, known: Stat) -> None:
        """Fetch a whole file for a reader that has delivered nothing, and will fetch nothing else.

        One reply that holds all of it joins no versions, so it needs no `stat`. A spare byte shows that it does.
        """
        if not self.reports_version:
            spare = memoryview(bytearray(len(buffer) + 1))
            if self.read_once(0, spare)[0] == len(buffer):
                buffer[:] = spare[:-1]
                return
        self.fetch(0, buffer, known)


def ended_early(offset: int, known: Stat) -> StatusError:
    return StatusError(Code.DATA_LOSS, f"the store gives no bytes at {offset}, yet says that the file has {known.size}")
