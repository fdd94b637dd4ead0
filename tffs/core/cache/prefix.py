"""One cached prefix of one store, and opening the files below it."""

import itertools
import time

from tffs.base import Stat
from tffs.core import paths
from tffs.core.cache.catalog import Catalog
from tffs.core.cache.disk import block
from tffs.core.cache.prefetch import Prefetcher
from tffs.core.cache.settings import CacheSettings
from tffs.core.cache.source import CachedSource, block_buffer, is_outdated
from tffs.core.calls import changes
from tffs.core.dirs.store import Store
from tffs.core.read.ahead import FIRST_REQUEST, PlannedRange
from tffs.core.read.ranged import RangeReader
from tffs.core.read.reader import FileReader

_ATTEMPTS = 2


class CachedPrefix:
    def __init__(self, store: Store, settings: CacheSettings, path: str, secret: bytes) -> None:
        changes.watched.add(path)
        self.store, self.settings, self.path, self.below = store, settings, path, paths.as_prefix(path)
        self.catalog = Catalog(store, settings, secret)
        self.folder = self.catalog.folder
        self.prefetcher = Prefetcher(self.catalog, path)

    @property
    def is_shared(self) -> bool:
        """Whether other processes can use what this one caches. A plugin may start its client to find out."""
        return self.store.backend.run(lambda: self.catalog.endpoint(self.path)) is not None

    def open_reader(self, path: str) -> tuple[FileReader, Stat]:
        if (source := self._known(path)) and source.find_first_block():
            self.prefetcher.after_hit(path)
        else:
            with self.prefetcher.missing(path, is_known=bool(source)):
                source = self._open_from_store(path)
        # A file that changes all the time is read without the cache.
        return (RangeReader(source), source.stat) if source else self.store.open_reader(path)

    def read_range(self, path: str, offset: int, size: int) -> tuple[bytes, Stat | None] | None:
        """As the store's, but only for a range that the disk neither has nor has room for."""
        if not self.folder.has_refused:
            return None
        end = min(offset + size, known.size) if (known := self.catalog.current_stat(path)) else offset + size
        blocks = itertools.chain([0], range(offset // block.SIZE, -(-end // block.SIZE)))  # An open needs the first.
        names = (self.catalog.block_name(path, index) for index in blocks)
        missing = next(itertools.filterfalse(self.folder.has, names), None)
        if not missing or self.folder.has_room(missing, block.SIZE, self.settings.max_size, self.settings.began_ns):
            return None
        asked_at = time.monotonic()
        if (reply := self.store.read_range(path, offset, size)) and reply[1]:
            self.catalog.learn(path, reply[1], asked_at)
        return reply

    def _known(self, path: str) -> CachedSource | None:
        version = self.catalog.current(path)
        return CachedSource(self.catalog, self.prefetcher, version) if version else None

    def _open_from_store(self, path: str) -> CachedSource | None:
        """The store is always asked now, so that a replaced version is noticed before the caller sees its size."""
        for _ in range(_ATTEMPTS):
            if (source := self._known(path)) and source.find_first_block():
                return source  # It was being prefetched.
            first = None
            if not (source and source.has_room(0)):
                source, first = self._look_up(path)
                if not first and source.find_first_block():
                    return source
            try:
                source.fetch_first_block(first)
                return source
            except BaseException as error:
                source.close()
                if not is_outdated(error):
                    raise
        return None

    def _look_up(self, path: str) -> tuple[CachedSource, PlannedRange | None]:
        """Ask for the version. The same request fetches the start of the file, unless that may be on the disk."""
        buffer = None
        if self.store.opens_by_reading(path) and not self.folder.has(self.catalog.block_name(path, 0)):
            buffer = block_buffer(FIRST_REQUEST if self.folder.has_refused else block.SIZE)
        self.catalog.index.remove(path)
        asked_at = time.monotonic()
        stat, first = self.store.look_up(path, buffer)
        return CachedSource(self.catalog, self.prefetcher, self.catalog.learn(path, stat, asked_at)), first
