"""One cache folder: finding and storing blocks, and carrying on without it when the disk fails."""

import contextlib
import errno
import functools
import logging
import os
import stat
import time
from collections.abc import Iterator

from tffs.core.cache.disk import block, ledger
from tffs.core.cache.disk.block import OpenBlock
from tffs.core.cache.disk.eviction import Eviction

log = logging.getLogger("tffs")

_PAUSE_SECONDS = 30
_MOST_CHECKED = 1_500_000
_FREE_SHARE = 5
"""Without a `max_size`, one part in so many stays free. Kubernetes evicts pods from a node that has less than 15%."""
_INODES_PER_BLOCK = 2
"""Its own, and perhaps its shard's."""


class Folder:
    """tffs keeps to a subfolder named after the format and the user, so the directory may hold anything else."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.root = os.path.join(directory, f"tffs-cache-v{block.FORMAT}-{os.geteuid()}")
        self.eviction = Eviction()
        self.problem: str | None = None
        """Why a block first could not be written."""
        self.has_refused = False
        """Whether there was ever a block that it could not keep."""
        self._paused_until = 0.0
        self._checked: dict[int, int] = {}
        """The tag and the fingerprint with which each block was last found sound. Hashes take less memory."""

    def open(self, name: str, tag: bytes, size: int) -> OpenBlock | None:
        """The block, if it is here and sound."""
        try:
            found = OpenBlock(ledger.path_of(self.root, name))
            if self._checked.get(hash(name)) != hash((tag, found.fingerprint)):
                if not found.holds(name, tag, size):
                    return None
                self._trust(name, tag, found.fingerprint)
            return found
        except OSError:
            if self._checked.pop(hash(name), None):
                self.eviction.note_missing(name)
            return None

    def _trust(self, name: str, tag: bytes, fingerprint: block.Fingerprint) -> None:
        if len(self._checked) >= _MOST_CHECKED:
            self._checked.clear()
        self._checked[hash(name)] = hash((tag, fingerprint if block.is_precise(fingerprint) else None))

    def distrust(self, name: str) -> None:
        self._checked.pop(hash(name), None)

    def has(self, name: str) -> bool:
        """Whether there is a file of that name, of whatever version."""
        return os.access(ledger.path_of(self.root, name), os.F_OK)

    def has_room(self, name: str, size: int, max_size: int | None, unused_since_ns: int) -> bool:
        """Whether a block is worth fetching. Until one has been refused, it is taken to be, which saves the lock."""
        if not self.has_refused:
            return True
        if time.monotonic() >= self._paused_until:
            with self._carrying_on(), self._locked() as counts:
                return self._make_room(counts, name, size + block.TRAILER_SIZE, max_size, unused_since_ns)
        return False

    def store(self, name: str, tag: bytes, data: memoryview, max_size: int | None, unused_since_ns: int) -> bool:
        """Keep a block, if there is room for it or blocks that have not been used since that time can make room."""
        if time.monotonic() < self._paused_until:
            return False
        size = len(data) + block.TRAILER_SIZE
        with self._carrying_on():
            with self._locked() as counts:
                if not self._make_room(counts, name, size, max_size, unused_since_ns):
                    return False
                descriptor = counts.create(name, size)
            try:
                if fingerprint := block.write(descriptor, name, tag, data):
                    self._trust(name, tag, fingerprint)
                return True
            finally:
                os.close(descriptor)
        return False

    def _make_room(self, counts: ledger.Ledger, name: str, size: int, max_size: int | None, since_ns: int) -> bool:
        counts.remove(name)  # It is of another version, or damaged.
        space = ledger.space_for(size)
        rest = (self._default_limit(counts.used, space) if max_size is None else max_size) - space
        if rest > 0 and self.eviction.make_room(counts, rest, since_ns):
            return True
        self.has_refused = True
        if max_size is None:
            self._warn("less than a fifth of the disk's space or inodes would stay free; a max_size replaces this rule")
        return False

    def _default_limit(self, used: int, needed: int) -> int:
        disk = os.statvfs(self.root)
        spare = (disk.f_bavail - disk.f_blocks // _FREE_SHARE) * disk.f_frsize
        lacking_inodes = disk.f_files // _FREE_SHARE + _INODES_PER_BLOCK - disk.f_favail
        if disk.f_files and lacking_inodes > 0:  # Some filesystems have no limit, and report 0.
            spare = min(spare, needed - lacking_inodes * ledger.space_for(1))  # So that other blocks must go.
        return used + spare

    @contextlib.contextmanager
    def _carrying_on(self) -> Iterator[None]:
        """A disk that fails is left alone for a while."""
        try:
            yield
        except FileNotFoundError:
            pass  # The folder was deleted just now. The next block makes it again.
        except OSError as error:
            self._paused_until, self.has_refused = time.monotonic() + _PAUSE_SECONDS, True
            self._warn(error.strerror or str(error))

    def entries(self) -> Iterator[ledger.Entry]:
        for shard in range(ledger.SHARDS):
            yield from ledger.entries_in(self.root, shard)

    def clear(self) -> int:
        """Delete every block, and return the space that they took. Running jobs carry on, and fetch again."""
        freed = 0
        for shard in range(ledger.SHARDS) if os.path.lexists(self.root) else ():
            with self._locked() as counts:
                freed += sum(counts.remove(entry.name) for entry in counts.scan(shard))
                with contextlib.suppress(OSError):
                    os.rmdir(f"{self.root}/{shard:02x}")
        return freed

    def _locked(self) -> contextlib.AbstractContextManager[ledger.Ledger]:
        try:
            status = os.lstat(self.root)
        except FileNotFoundError:
            os.makedirs(self.root, 0o700, exist_ok=True)
            status = os.lstat(self.root)
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise PermissionError(errno.EACCES, f"{self.root} is not a folder that this user owns")
        if status.st_mode & 0o077:
            os.chmod(self.root, status.st_mode & 0o700)
        return ledger.locked(self.root)

    def _warn(self, problem: str) -> None:
        is_first, self.problem = self.problem is None, self.problem or problem
        if is_first:
            log.warning("tffs: cannot add to the cache in %s (%s), so reads go to the store", self.directory, problem)


@functools.cache
def folder_at(directory: str) -> Folder:
    """All the prefixes that are cached in one directory share what the process knows about it."""
    return Folder(directory)
