"""Fetching a range of one file together with the version that it came from."""

from tffs.base import Stat
from tffs.core.calls.backend import Backend
from tffs.core.calls.progress import restart_deadline
from tffs.core.read.versions import ChangedError, same_version
from tffs.errors import Code, StatusError


def fetch(backend: Backend, path: str, offset: int, buffer: memoryview, known: Stat) -> None:
    """Fill `buffer` from the version `known`, or raise `ChangedError`."""
    filled = 0
    while filled < len(buffer):
        count, seen = backend.read(path, offset + filled, buffer[filled:])
        filled += count
        if seen is None and (filled == len(buffer) or not count):
            # If the version is the same after the reads as it was before them, they all saw it.
            seen = backend.stat(path)
        if seen and not same_version(known, seen):
            raise ChangedError(seen)
        if not count:
            raise ended_early(offset + filled, known)
        restart_deadline()


def fetch_whole(backend: Backend, path: str, buffer: memoryview, known: Stat) -> None:
    """Fetch a whole file for a reader that has delivered nothing, and will fetch nothing else.

    One reply that holds all of it joins no versions, so it needs no `stat`. A spare byte shows that it does.
    """
    if not backend.reports_version:
        spare = memoryview(bytearray(len(buffer) + 1))
        if backend.read(path, 0, spare)[0] == len(buffer):
            buffer[:] = spare[:-1]
            return
    fetch(backend, path, 0, buffer, known)


def ended_early(offset: int, known: Stat) -> StatusError:
    return StatusError(Code.DATA_LOSS, f"the store gives no bytes at {offset}, yet says that the file has {known.size}")
