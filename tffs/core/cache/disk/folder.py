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
from tffs.core.cache.disk.block import Fingerprint, OpenBlock
from tffs.core.cache.disk.eviction import Eviction

log = logging.getLogger("tffs")

_PAUSE_SECONDS = 30


class Folder:
    """tffs keeps to a subfolder named after the format and the user, so the directory may hold anything else."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.root = os.path.join(directory, f"tffs-cache-v{block.FORMAT}-{os.geteuid()}")
        self.eviction = Eviction()
        self.problem: str | None = None
        """Why a block first could not be written."""
        self._paused_until = 0.0

    def open(self, name: str, tag: bytes, size: int, checked: Fingerprint | None) -> OpenBlock | None:
        """The block, if it is here and sound. `checked` is its fingerprint from when this process last found it so."""
        try:
            found = OpenBlock(ledger.path_of(self.root, name))
            is_checked = found.fingerprint == checked and block.is_precise(checked)
            return found if is_checked or found.holds(name, tag, size) else None
        except OSError:
            if checked:
                self.eviction.note_missing(name)
            return None

    def has(self, name: str) -> bool:
        """Whether there is a file of that name, of whatever version."""
        return os.access(ledger.path_of(self.root, name), os.F_OK)

    def store(
        self, name: str, tag: bytes, data: memoryview, max_size: int | None, unused_since_ns: int
    ) -> Fingerprint | None:
        """Keep a block, if there is room for it or blocks that have not been used since that time can make room."""
        if time.monotonic() < self._paused_until:
            return None
        size = len(data) + block.TRAILER_SIZE
        try:
            with self._locked() as counts:
                counts.remove(name)  # It is of another version, or damaged.
                limit = counts.used + self.spare_space() if max_size is None else max_size
                rest = limit - ledger.space_for(size)
                if rest <= 0 or not self.eviction.make_room(counts, rest, unused_since_ns):
                    if max_size is None:
                        self._warn("less than a tenth of the disk would stay free")
                    return None
                descriptor = counts.create(name, size)
            try:
                return block.write(descriptor, name, tag, data)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            return None  # The folder was deleted just now. The next block makes it again.
        except OSError as error:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            self._warn(error.strerror or str(error))
            return None

    def spare_space(self) -> int:
        """The free bytes beyond a tenth of the disk. It is negative on a disk that is fuller than that."""
        disk = os.statvfs(self.root)
        return (disk.f_bavail - disk.f_blocks // 10) * disk.f_frsize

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
