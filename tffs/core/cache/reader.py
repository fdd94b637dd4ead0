"""Reading one version of a file from the disk, and from the store where the disk lacks a block."""

from typing import TYPE_CHECKING

from tffs.base import Stat
from tffs.core.budget import AHEAD_SHARE, Buffer
from tffs.core.cache.disk import block
from tffs.core.cache.disk.block import OpenBlock
from tffs.core.cache.download import Download
from tffs.core.cache.version import Version
from tffs.core.calls import metrics, recent_replies
from tffs.core.read.reader import FileReader
from tffs.core.read.versions import ChangedError, check_growth, mark_of, replaced, same_version
from tffs.errors import Code, StatusError

if TYPE_CHECKING:
    from tffs.core.cache.prefix import CachedPrefix

_NO_BLOCK = -1, None
_MOST_HELD_OPEN = 128
"""Further readers open their block again for each read, so that the process does not run out of descriptors."""


def block_buffer(size: int) -> Buffer:
    """A read that somebody waits for goes on when the budget is spent, but then keeps nothing in memory afterwards."""
    return Buffer.within_budget(size, AHEAD_SHARE) or Buffer(size, None)


class CachedReader(FileReader):
    """Many threads may read at once. Each works on the block that it found in `_held`, and none is ever reused.

    A miss fetches whole blocks and stores them. Once the folder has refused one, misses fetch only what is asked for.
    """

    def __init__(self, prefix: "CachedPrefix", version: Version) -> None:
        super().__init__(prefix.store.backend, version.path, version.stat)
        self.version, self._prefix = version, prefix
        self._held: tuple[int, OpenBlock | Buffer | None] = _NO_BLOCK
        """The last block that was used: open on the disk, in memory, or None if it is not kept."""
        self._download: Download | None = None
        self.is_storing = True
        self._delivered = 0
        self._end_reported = False
        self._grown: FileReader | None = None
        """An ordinary reader, which takes over if the file grows."""

    def find_first_block(self) -> bool:
        return not self.version.stat.size or bool(self._find_block(0))

    def fetch_block(self, index: int) -> Buffer:
        buffer = block_buffer(size := self.version.block_size(index))
        if size == self.version.stat.size:
            self._downloading().fetch_start(buffer.view)
        else:
            self._fill_from_store(index * block.SIZE, buffer.view)
        self.take_block(index, buffer)
        return buffer

    def take_block(self, index: int, buffer: Buffer) -> None:
        """Store and hold a block that has just come from the store."""
        self._store(index, buffer.view[: self.version.block_size(index)])
        self._held = (index, buffer) if buffer.reservation else _NO_BLOCK

    def _move_to(self, told: Stat) -> None:
        if self._grown:
            self._grown._move_to(told)
        elif self._reaches_past(told.size):
            raise replaced()

    def _reaches_past(self, size: int) -> bool:
        return self._grown._reaches_past(size) if self._grown else self._stat.size > size

    def _fill(self, offset: int, buffer: memoryview) -> int:
        if self._grown:
            return self._grown.fill(offset, buffer)
        wanted = buffer[: max(0, self.version.stat.size - offset)]
        try:
            self._fill_exactly(offset, wanted)
        except ChangedError:
            # A version that was confirmed long ago may differ anywhere, so it is never taken to have only grown.
            may_have_grown = not self._prefix.is_current(self.version)
            self._prefix.forget(self.version)
            if not may_have_grown or not self._mark[1]:
                raise replaced() from None
            return self._follow_growth().fill(offset, buffer)
        if wanted:
            self._mark = mark_of(offset, wanted)
            self._delivered += len(wanted)
        if len(wanted) < len(buffer):
            if self._has_grown():
                return len(wanted) + self.fill(offset + len(wanted), buffer[len(wanted) :])
            self._end_reported = True
        return len(wanted)

    def cleanup(self) -> None:
        recent_replies.drop()
        self._held = _NO_BLOCK
        if self._delivered >= self.version.stat.size:
            self.version.note_pass()
        if self._download:
            self._download.close()
        if self._grown:
            self._grown.cleanup()

    def _fill_exactly(self, offset: int, buffer: memoryview) -> None:
        count = 0
        while count < len(buffer):
            index, skip = divmod(offset + count, block.SIZE)
            piece = buffer[count : count + block.SIZE - skip]
            held_index, found = self._held
            if held_index != index:
                found = self._find_block(index)
            if isinstance(found, Buffer):
                piece[:] = found.view[skip : skip + len(piece)]
                count += len(piece)
            elif found and found.read_into(skip, piece):
                metrics.record_cache(self._backend.scheme, hit_bytes=len(piece))
                count += len(piece)
            else:
                if found:
                    self.version.distrust_block(index)
                count += self._fetch(offset + count, buffer[count:])

    def _find_block(self, index: int) -> OpenBlock | None:
        if found := self.version.open_block(index):
            metrics.record_cache(self._backend.scheme, hits=1)
            self._held = (index, found) if OpenBlock.count <= _MOST_HELD_OPEN else _NO_BLOCK
        return found

    def _fetch(self, offset: int, buffer: memoryview) -> int:
        """Fill the start of `buffer`, as far as the next block that may be on the disk, and return the count."""
        first, skip = divmod(offset, block.SIZE)
        end, last = offset + len(buffer), first
        while (last + 1) * block.SIZE < end and not self.version.may_have_block(last + 1):
            last += 1
        end = min(end, (last + 1) * block.SIZE)
        try:
            with self._prefix.prefetcher.giving_way():
                if not self.is_storing:
                    self._fill_from_store(offset, buffer[: end - offset])
                    metrics.record_cache(self._backend.scheme, misses=last - first + (self._held[0] != first))
                    self._held = last, None
                    return end - offset
                if end < self.version.stat.size:
                    end -= end % block.SIZE
                if skip or end <= offset:
                    piece = self.fetch_block(first).view[skip : skip + len(buffer)]
                    buffer[: len(piece)] = piece
                    return len(piece)
                self._fill_from_store(offset, blocks := buffer[: end - offset])
            self._store(first, blocks)
            return len(blocks)
        except StatusError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            self._prefix.forget(self.version)
            raise StatusError(Code.ABORTED, "the file was removed while it was being read") from error

    def _fill_from_store(self, offset: int, buffer: memoryview) -> None:
        self._downloading().fill(offset, buffer, is_scan=abs(self._delivered - offset) <= block.SIZE)

    def _store(self, first: int, blocks: memoryview) -> None:
        metrics.record_cache(self._backend.scheme, misses=-(-len(blocks) // block.SIZE))
        self.is_storing = self.version.store_blocks(first, blocks)
        self._prefix.prefetcher.after_fetch(self.is_storing)

    def _downloading(self) -> Download:
        if not (download := self._download):
            download = Download(self._backend, self.version.path, self.version.stat)
            if self._download:  # Another thread was quicker.
                download.close()
            download = self._download = self._download or download
        return download

    def _has_grown(self) -> bool:
        """At the end of the file, ask the store if this process changed it, or if the caller waits for more."""
        version = self.version
        if not (version.was_changed_here or (self._end_reported and not self._prefix.is_current(version))):
            return False
        try:
            if same_version(version.stat, self._backend.stat(version.path)):
                return False
            self._follow_growth()
        except StatusError as error:
            # The caller has had one whole version. Only a read that asks for more must hear that it is gone.
            if error.code not in (Code.ABORTED, Code.NOT_FOUND):
                raise
            if self._end_reported:
                raise replaced() from error
            return False
        return True

    def _follow_growth(self) -> FileReader:
        reader, seen = self._prefix.store.open_reader(self.version.path)
        try:
            check_growth(self.version.stat, seen, reader.fill, self._mark)
        except BaseException:
            reader.cleanup()
            raise
        self._grown = reader
        return reader
