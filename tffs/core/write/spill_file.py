"""One temporary file for all the unsent bytes that do not fit in memory, so that they need only one descriptor."""

import contextlib
import itertools
import mmap
import os
import tempfile
import weakref

from tffs.core import fork

BLOCK_SIZE = 1 << 20


class _SpillFile:
    """It is sparse, so a block takes only the room that it uses. It is closed when its last block is dropped."""

    def __init__(self) -> None:
        self.origin = fork.Origin()
        self.free: list[int] = []
        self.unused = itertools.count(0, BLOCK_SIZE)
        self.file = tempfile.TemporaryFile(buffering=0, prefix="tffs-")  # noqa: SIM115

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


_open: "weakref.WeakValueDictionary[int, _SpillFile]" = weakref.WeakValueDictionary()
"""By process, since a child must not write to its parent's."""


class Block:
    """Room for `BLOCK_SIZE` bytes on disk, for as long as this object lives."""

    _used = 0

    def __init__(self) -> None:
        process = fork.this_process()
        spill = _open.get(process) or _open.setdefault(process, _SpillFile())
        try:
            self._start = spill.free.pop()
        except IndexError:
            self._start = next(spill.unused)
        self._spill = spill

    def write(self, offset: int, data: memoryview) -> int:
        count = os.pwrite(self._spill.file.fileno(), data[: BLOCK_SIZE - offset], self._start + offset)
        self._used = max(self._used, offset + count)
        return count

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._spill.file.fileno(), min(size, BLOCK_SIZE - offset), self._start + offset)

    def __del__(self) -> None:
        # Any of this may fail while Python exits, and a hole cannot be punched on every disk.
        with contextlib.suppress(Exception):
            if self._used and self._spill.origin.is_here:
                with mmap.mmap(self._spill.file.fileno(), self._used, offset=self._start) as mapped:
                    mapped.madvise(mmap.MADV_REMOVE)  # Give the room back to the disk.
        if hasattr(self, "_spill"):
            self._spill.free.append(self._start)
