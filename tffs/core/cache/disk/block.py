"""One block of one remote file, as a file on the local disk.

The file holds the block's bytes, then the format's name, the tag of the remote file's version, and a CRC-32 that also
covers the block's own name. It is written once, in place, and never synced. Whatever a kill, a power cut or another
program leaves of it fails the checksum, and is a miss.

A checksum costs more than the read itself, so a process checks each block once and remembers the file's fingerprint.
tffs sets a new block's modification time back a little, so a later `write` changes the fingerprint however soon it
comes. The kernel sets that time before it copies a write's bytes, so a block modified within a second is a miss.
The access time says when the block was last used, which eviction goes by.
"""

import os
import time
import zlib
from collections.abc import Callable

from tffs.core.cache.disk import access_time

FORMAT = 1
SIZE = 1 << 20
"""Every block of a file but the last holds this many bytes."""

TAG_SIZE = 16
TOUCH_INTERVAL_NS = 10 * 10**9
"""How far a block's access time may lag behind its last use."""

_MAGIC = b"tffs" + FORMAT.to_bytes(4, "little")
TRAILER_SIZE = len(_MAGIC) + TAG_SIZE + 4
_BACKDATE_NS = 2 * 10**9

Fingerprint = tuple[int, int, int]


def fingerprint_of(status: os.stat_result) -> Fingerprint:
    return status.st_ino, status.st_size, status.st_mtime_ns


def is_precise(fingerprint: Fingerprint) -> bool:
    """On a disk that keeps whole seconds, a new file can get the inode and the time of the one that it replaces."""
    return bool(fingerprint[2] % 10**9)


def _is_settled(fingerprint: Fingerprint) -> bool:
    return abs(time.time_ns() - fingerprint[2]) >= _BACKDATE_NS // 2


def trailer_for(name: str, tag: bytes, data: memoryview | bytes) -> bytes:
    return _MAGIC + tag + zlib.crc32(data, zlib.crc32(name.encode())).to_bytes(4, "little")


def write(descriptor: int, name: str, tag: bytes, data: memoryview) -> Fingerprint | None:
    """Return the fingerprint under which the file holds `data`, or None if no fingerprint can vouch for that."""
    pieces = [data, memoryview(trailer_for(name, tag, data))]
    while pieces:
        count = os.writev(descriptor, pieces)
        while pieces and count >= len(pieces[0]):
            count -= len(pieces.pop(0))
        if pieces:
            pieces[0] = pieces[0][count:]
    now = time.time_ns()
    os.utime(descriptor, ns=(now, now - _BACKDATE_NS))
    fingerprint = fingerprint_of(os.fstat(descriptor))
    # Setting the time has hidden any write that came before it. `startswith` is the fast way to compare with a view.
    return fingerprint if _is_settled(fingerprint) and os.pread(descriptor, len(data), 0).startswith(data) else None


class OpenBlock:
    """A block's file, held open so that eviction cannot take it away. It closes when the last thread lets go of it."""

    __slots__ = ("_descriptor", "_status", "fingerprint")

    count = 0
    """How many are open in this process."""

    def __init__(self, path: str) -> None:
        self._descriptor = -1
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        OpenBlock.count += 1
        self._status = os.fstat(self._descriptor)
        self.fingerprint = fingerprint_of(self._status)

    def holds(self, name: str, tag: bytes, size: int) -> bool:
        """Whether this is that block of that version, whole, and written by this user."""
        if self._status.st_size != size + TRAILER_SIZE or self._status.st_uid != os.geteuid():
            return False
        if not _is_settled(self.fingerprint):
            return False
        content = memoryview(os.pread(self._descriptor, size + TRAILER_SIZE, 0))
        return content[size:] == trailer_for(name, tag, content[:size])

    def read_into(self, offset: int, buffer: memoryview) -> bool:
        """Fill `buffer`. False means that the file cannot be read, or has changed since it was opened."""
        try:
            count = os.preadv(self._descriptor, [buffer], offset)
            return count == len(buffer) and fingerprint_of(os.fstat(self._descriptor)) == self.fingerprint
        except OSError:
            return False

    def touch(self, job_began_ns: int) -> None:
        """Mark the block as one that the running job uses."""
        now = time.time_ns()
        if self._status.st_atime_ns < max(job_began_ns, now - TOUCH_INTERVAL_NS):
            access_time.try_to_set(self._descriptor, now)

    # `close` is bound here because a reader can outlive the module `os` at exit.
    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._descriptor >= 0:
            type(self).count -= 1
            close(self._descriptor)
