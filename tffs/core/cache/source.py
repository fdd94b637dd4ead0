"""One version of a file as a source for the core's reader: blocks from the disk, or else from the store."""

from tffs.core.budget import AHEAD_SHARE, Buffer
from tffs.core.cache.catalog import Catalog
from tffs.core.cache.disk import block
from tffs.core.cache.disk.block import OpenBlock
from tffs.core.cache.prefetch import Prefetcher
from tffs.core.cache.version import Version
from tffs.core.calls import changes, metrics
from tffs.core.read.ahead import PlannedRange
from tffs.core.read.pinned import Source, StoreSource, source_of
from tffs.core.read.versions import ChangedError
from tffs.errors import Code, StatusError

_NO_BLOCK = -1, None
_MOST_HELD_OPEN = 128
"""Further readers open their block again for each read, so that the process does not run out of descriptors."""


def block_buffer(size: int) -> Buffer:
    """A read that somebody waits for goes on when the budget is spent, but then keeps nothing in memory afterwards."""
    return Buffer.within_budget(size, AHEAD_SHARE) or Buffer(size, None)


class CachedSource(Source):
    """Each thread works on the block that it found in `_held`, and none is ever reused.

    A miss fetches whole blocks and stores them. If the folder has no room, it fetches only what it would with no cache.
    """

    _held: tuple[int, OpenBlock | Buffer | None] = _NO_BLOCK
    """The last block that was used: open on the disk, in memory, or None if it is not kept."""
    _origin: StoreSource | None = None
    _is_storing = True
    _delivered = 0

    def __init__(self, catalog: Catalog, prefetcher: Prefetcher, version: Version) -> None:
        super().__init__(catalog.store.backend, version.path, version.stat)
        self._catalog, self._prefetcher, self._version = catalog, prefetcher, version

    def find_first_block(self) -> bool:
        return not self.stat.size or bool(self._find_block(0))

    def fetch_first_block(self, first: PlannedRange | None = None) -> None:
        """Fetch it if there is room. `first` is what came with the reply that gave the version."""
        if first and first.buffer and first.end == self._version.block_size(0) and self.has_room(0):
            self._take_block(0, first.buffer)
            return
        if first:
            self._origin = source_of(self.backend, self.path, self.stat, first)
        if self.has_room(0):
            self._fetch_block(0)

    def has_room(self, index: int) -> bool:
        if self._is_storing and not self._version.has_room_for_block(index):
            self._is_storing = False
        return self._is_storing

    def fill(self, offset: int, buffer: memoryview) -> None:
        count, rechecked = 0, -1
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
                metrics.record_cache(self.backend.scheme, hit_bytes=len(piece))
                count += len(piece)
            elif found and index != rechecked:  # Perhaps only its time was set, and its bytes are sound.
                self._version.distrust_block(index)
                self._held, rechecked = _NO_BLOCK, index
            else:
                with self._prefetcher.giving_way():
                    count += self._fetch(offset + count, buffer[count:])
        self._delivered += count

    def may_be_outdated(self, end_reported: bool) -> bool:
        """It may, if this process has changed the file, or if the caller waits for more and `ttl` has passed."""
        if end_reported:
            return not self._catalog.is_current(self.path, self._version.asked_at)
        return changes.has_changed(self.path, self._version.asked_at)

    def may_only_have_grown(self) -> bool:
        """A version that is trusted without asking may be long out of date, and differ anywhere."""
        return self.may_be_outdated(end_reported=True)

    def close(self) -> None:
        origin, self._origin, self._held = self._origin, None, _NO_BLOCK
        if not self._is_storing and self._delivered >= self.stat.size:
            self._version.note_pass()
        if origin:
            origin.close()

    def _find_block(self, index: int) -> OpenBlock | None:
        if found := self._version.open_block(index):
            metrics.record_cache(self.backend.scheme, hits=1)
            self._held = (index, found) if OpenBlock.count <= _MOST_HELD_OPEN else _NO_BLOCK
        return found

    def _fetch(self, offset: int, buffer: memoryview) -> int:
        """Fill the start of `buffer`, as far as the next block that may be on the disk, and return the count."""
        first, skip = divmod(offset, block.SIZE)
        end, last = offset + len(buffer), first
        while (last + 1) * block.SIZE < end and not self._version.may_have_block(last + 1):
            last += 1
        end = min(end, (last + 1) * block.SIZE)
        if not self.has_room(first):
            self._fill_from_store(offset, buffer[: end - offset])
            metrics.record_cache(self.backend.scheme, misses=last - first + (self._held[0] != first))
            self._held = last, None
            return end - offset
        if end < self.stat.size:
            end -= end % block.SIZE
        if skip or end <= offset:
            piece = self._fetch_block(first).view[skip : skip + len(buffer)]
            buffer[: len(piece)] = piece
            return len(piece)
        self._fill_from_store(offset, blocks := buffer[: end - offset])
        self._store(first, blocks)
        return len(blocks)

    def _fetch_block(self, index: int) -> Buffer:
        buffer = block_buffer(size := self._version.block_size(index))
        self._fill_from_store(index * block.SIZE, buffer.view, at_once=size == self.stat.size and not self._origin)
        self._take_block(index, buffer)
        return buffer

    def _take_block(self, index: int, buffer: Buffer) -> None:
        """Store and hold a block that has just come from the store."""
        self._store(index, buffer.view[: self._version.block_size(index)])
        self._held = (index, buffer) if buffer.reservation else _NO_BLOCK

    def _store(self, first: int, blocks: memoryview) -> None:
        metrics.record_cache(self.backend.scheme, misses=-(-len(blocks) // block.SIZE))
        self._is_storing = self._version.store_blocks(first, blocks)
        self._prefetcher.after_fetch(self._is_storing)

    def _fill_from_store(self, offset: int, buffer: memoryview, at_once: bool = False) -> None:
        """`at_once` makes one request, straight into `buffer`, which therefore must not be the caller's."""
        try:
            if at_once:
                self._open_origin().fetch(offset, buffer)
            else:
                self._open_origin().fill(offset, buffer, is_scan=abs(self._delivered - offset) <= block.SIZE)
        except (ChangedError, StatusError) as error:
            if is_outdated(error):
                self._catalog.forget(self._version)
            raise

    def _open_origin(self) -> StoreSource:
        if not (origin := self._origin):
            origin = source_of(self.backend, self.path, self.stat)
            if self._origin:  # Another thread was quicker.
                origin.close()
            origin = self._origin = self._origin or origin
        return origin


def is_outdated(error: BaseException) -> bool:
    """Whether a fetch has failed because the store no longer has the version."""
    return isinstance(error, ChangedError) or (isinstance(error, StatusError) and error.code is Code.NOT_FOUND)
