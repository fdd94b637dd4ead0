"""Fetching a range of one file together with the version that it came from."""

from tffs.base import Stat
from tffs.core.calls.backend import Backend
from tffs.core.calls.progress import restart_deadline
from tffs.core.read.versions import ChangedError, same_version
from tffs.errors import Code, StatusError

_MOST_TRIES = 4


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

    One reply that holds all of it joins no versions, so any version of the known size will do.
    """
    if backend.reports_version or (reply := _whole_reply(backend, path, known)) is None:
        fetch(backend, path, 0, buffer, known)
    else:
        buffer[:] = reply


def _whole_reply(backend: Backend, path: str, known: Stat) -> bytes | None:
    """The file in one reply, or None if a reply has another length.

    A reply of the right length may be the beginning of a longer file, since a plugin may answer short, or learn the
    length before it fetches the bytes. So it counts only if the version is the same after the read as before it.
    """
    spare, replies = memoryview(bytearray(known.size + 1)), set()
    for _ in range(_MOST_TRIES):
        if backend.read(path, 0, spare)[0] != known.size:
            return None
        replies.add(reply := bytes(spare[:-1]))
        before, known = known, backend.stat(path)
        if known.is_dir or known.size != before.size:
            raise ChangedError(known)
        if same_version(before, known):
            return reply
        restart_deadline()
    # Some plugins have no versions and give the present time as `mtime`. Their bytes are the same every time.
    if known.version is None and len(replies) == 1:
        return reply
    raise ChangedError(known)


def ended_early(offset: int, known: Stat) -> StatusError:
    return StatusError(Code.DATA_LOSS, f"the store gives no bytes at {offset}, yet says that the file has {known.size}")
