"""How many bytes a cache folder holds, kept in one small file that is also the lock for changing the folder.

Blocks are spread over 256 shards, which are subfolders, and the ledger has a count for each. A writer raises the count
before it creates a block, so a kill can only leave a count too high. Each scan of a shard corrects its count.
"""

import contextlib
import errno
import fcntl
import os
import re
import struct
import threading
import time
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from tffs.core import fork

SHARDS = 256
_PAGE = 4096
_COUNTS = struct.Struct(f"<{SHARDS}q")
_BLOCK_NAME = re.compile(r"[0-9a-f]{32}-[0-9]+")
_PATIENCE_SECONDS = 2.0

# A POSIX lock belongs to the whole process, so its threads take turns here first.
_thread_lock = threading.Lock()


def _unlock_in_child() -> None:
    global _thread_lock
    _thread_lock = threading.Lock()


fork.in_child(_unlock_in_child)


class Entry(NamedTuple):
    """A block as a scan finds it."""

    used_ns: int
    name: str
    space: int


def space_for(size: int) -> int:
    """What a file of `size` bytes takes up on the disk."""
    return -(-size // _PAGE) * _PAGE


def shard_of(name: str) -> int:
    return int(name[:2], 16)


def path_of(root: str, name: str) -> str:
    return f"{root}/{name[:2]}/{name}"


def entries_in(root: str, shard: int) -> list[Entry]:
    """The blocks in one shard. A file with any other name is somebody else's, and is neither counted nor deleted."""
    found = []
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(f"{root}/{shard:02x}") as files:
        for file in files:
            if _BLOCK_NAME.fullmatch(file.name) and file.is_file(follow_symlinks=False):
                with contextlib.suppress(FileNotFoundError):
                    status = file.stat(follow_symlinks=False)
                    found.append(Entry(status.st_atime_ns, file.name, space_for(status.st_size)))
    return found


class Ledger:
    """The counts of one folder, while its lock is held."""

    def __init__(self, root: str, descriptor: int) -> None:
        self._root, self._descriptor = root, descriptor
        content = os.pread(descriptor, _PAGE, 0)
        self._is_saved = content[_COUNTS.size :] == _checksum(content[: _COUNTS.size])
        self.counts = list(_COUNTS.unpack_from(content)) if self._is_saved else [0] * SHARDS
        if not self._is_saved:  # The folder is new, or the ledger was damaged.
            os.ftruncate(descriptor, 0)
            for shard in range(SHARDS):
                self.scan(shard)

    @property
    def used(self) -> int:
        return sum(self.counts) + _PAGE

    def scan(self, shard: int) -> list[Entry]:
        entries = entries_in(self._root, shard)
        self.counts[shard], self._is_saved = sum(entry.space for entry in entries), False
        return entries

    def remove(self, name: str, unused_since_ns: float = float("inf")) -> int:
        """Delete a block unless it was used at or after that time, and return the space that this frees."""
        path = path_of(self._root, name)
        try:
            status = os.lstat(path)
            if status.st_atime_ns >= unused_since_ns:
                return 0
            os.unlink(path)
        except FileNotFoundError:
            return 0
        shard, space = shard_of(name), space_for(status.st_size)
        self.counts[shard], self._is_saved = max(0, self.counts[shard] - space), False
        return space

    def create(self, name: str, size: int) -> int:
        """Count a new block, and return the descriptor of its file, which has its full size for any scan to see."""
        self.counts[shard_of(name)] += space_for(size)
        self._is_saved = False
        self.save()
        path, flags = path_of(self._root, name), os.O_RDWR | os.O_CREAT | os.O_EXCL
        try:
            descriptor = os.open(path, flags, 0o600)
        except FileNotFoundError:
            os.mkdir(os.path.dirname(path), 0o700)
            descriptor = os.open(path, flags, 0o600)
        try:
            os.ftruncate(descriptor, size)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def save(self) -> None:
        if not self._is_saved:
            packed = _COUNTS.pack(*self.counts)
            os.pwrite(self._descriptor, packed + _checksum(packed), 0)
            self._is_saved = True


@contextlib.contextmanager
def locked(root: str) -> Iterator[Ledger]:
    """The ledger is opened afresh each time, because the folder may have been deleted since the last."""
    until = time.monotonic() + _PATIENCE_SECONDS
    if not (lock := _thread_lock).acquire(timeout=_PATIENCE_SECONDS):
        raise _busy()
    try:
        descriptor = os.open(f"{root}/ledger", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            _lock_file(descriptor, until)
            ledger = Ledger(root, descriptor)
            yield ledger
            ledger.save()
        finally:
            os.close(descriptor)
    finally:
        lock.release()


def _lock_file(descriptor: int, until: float) -> None:
    while True:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except (BlockingIOError, PermissionError):
            if time.monotonic() > until:
                raise _busy() from None
            time.sleep(0.001)


def _busy() -> TimeoutError:
    return TimeoutError(errno.ETIMEDOUT, "its lock stays taken, perhaps by a suspended process")


def _checksum(packed: bytes) -> bytes:
    return zlib.crc32(b"ledger" + packed).to_bytes(4, "little")
