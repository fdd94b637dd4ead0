"""One cached prefix of one store: the versions that this process has confirmed, and opening files through them."""

import time

from tffs.base import Stat
from tffs.core import paths
from tffs.core.cache import changes
from tffs.core.cache.disk import block
from tffs.core.cache.disk.folder import folder_at
from tffs.core.cache.prefetch import Prefetcher
from tffs.core.cache.reader import CachedReader, block_buffer
from tffs.core.cache.settings import CacheSettings
from tffs.core.cache.version import Version, digest, tag_for
from tffs.core.dirs.store import Store, unless
from tffs.core.read.reader import FileReader
from tffs.core.read.versions import ChangedError, same_version
from tffs.errors import Code, StatusError

_ATTEMPTS = 2


class CachedPrefix:
    def __init__(self, store: Store, settings: CacheSettings, path: str, secret: bytes) -> None:
        self.store, self.settings, self.path = store, settings, path
        self.folder = folder_at(settings.directory)
        self.prefetcher = Prefetcher(self)
        self._below, self._secret = paths.as_prefix(path), secret
        self._plugin = store.plugin
        self._kind = f"{store.backend.kind.__module__}.{store.backend.kind.__qualname__}"
        self._versions: dict[str, Version] = {}
        changes.watched.add(path)

    def covers(self, path: str) -> bool:
        return path.startswith(self._below) or path == self.path

    @property
    def is_shared(self) -> bool:
        """Whether other processes can use what this one caches. A plugin may start its client to find out."""
        return self.store.backend.run(lambda: self._endpoint(self.path)) is not None

    def _endpoint(self, path: str) -> str | None:
        try:
            endpoint = self._plugin.__tffs_endpoint__(path)
        except Exception:  # The plugin's next request reports what is wrong with its settings or the path.
            return None
        return endpoint if isinstance(endpoint, str) else None

    def _identify(self, path: str) -> tuple[str, bytes]:
        """The name of a file's blocks, and what must go into their tag besides the version.

        A plugin that does not name its endpoint could reach any store, so its tags hold a secret of this process. The
        names stay the same from run to run, so that each run's blocks replace those of the last.
        """
        if (endpoint := self._endpoint(path)) is None:
            return digest(self._kind, None, self.settings.scheme, path).hex(), self._secret
        return digest(self._kind, endpoint, path).hex(), b""

    def is_current(self, version: Version) -> bool:
        ttl = self.settings.ttl
        is_young = ttl is None or time.monotonic() - version.confirmed_at < ttl
        return is_young and not version.was_changed_here

    def current(self, path: str) -> Version | None:
        version = self._versions.get(path)
        return version if version and self.is_current(version) else None

    def learn(self, path: str, stat: Stat, as_of: int) -> Version:
        """Record what the store has said. `as_of` is the value of `changes.latest` from before the request."""
        version = self._versions.get(path)
        if not (version and self.is_current(version) and same_version(version.stat, stat)):
            name, secret = self._identify(path)
            tag = tag_for(path, stat, secret)
            if not version or version.tag != tag:
                version = Version(self.settings, self.folder, path, name, stat, tag)
                self.folder.eviction.files_of_this_job.add(name)
        version.as_of, version.confirmed_at = max(as_of, version.as_of), time.monotonic()
        self._versions[path] = version
        return version

    def forget(self, version: Version) -> None:
        if self._versions.get(version.path) is version:
            self._versions.pop(version.path, None)

    def confirmed(self, path: str) -> Version | None:
        """The version of a file that has content, for which the store is asked if need be."""
        if version := self.current(path):
            return version
        as_of = changes.latest
        return self._learn_if_file(path, self.store.find(path), as_of)

    def _learn_if_file(self, path: str, stat: Stat | None, as_of: int) -> Version | None:
        return self.learn(path, stat, as_of) if stat and stat.size and not stat.is_dir else None

    def stat(self, path: str) -> Stat:
        if version := self.current(path):
            return version.stat
        as_of = changes.latest
        if not (stat := self.store.stat(path)).is_dir:
            self.learn(path, stat, as_of)
        return stat

    def open_reader(self, path: str) -> tuple[FileReader, Stat]:
        return self._open_from_disk(path) or self._open_from_store(path)

    def _open_from_disk(self, path: str) -> tuple[FileReader, Stat] | None:
        if (version := self.current(path)) and (reader := CachedReader(self, version)).find_first_block():
            self.prefetcher.after_hit(path)
            return reader, version.stat
        return None

    def _open_from_store(self, path: str) -> tuple[FileReader, Stat]:
        """The first block is fetched now, so that a replaced version is noticed before the caller sees its size."""
        self.prefetcher.after_miss(path)
        with self.prefetcher.giving_way():
            reader = self._open_unknown(path) if self._is_new(path) else self._open_known(path)
        if reader:
            return reader, reader.version.stat
        # It is missing, empty, a directory, or changing all the time. The store knows what to do in each case.
        as_of = changes.latest
        uncached, stat = self.store.open_reader(path)
        self.learn(path, stat, as_of)
        return uncached, stat

    def _is_new(self, path: str) -> bool:
        """Whether one request should fetch the version and the first block together, since no block can be here."""
        backend = self.store.backend
        if not backend.reports_version or backend.defines("open_reader") or self.store.is_top(path):
            return False
        return not self.current(path) and not self.folder.has(f"{self._identify(path)[0]}-0")

    def _open_unknown(self, path: str) -> CachedReader | None:
        as_of, buffer = changes.latest, block_buffer(block.SIZE)
        count, stat = unless(Code.NOT_FOUND, self.store.backend.read, path, 0, buffer.view) or (0, None)
        if not (version := self._learn_if_file(path, stat, as_of)):
            return None
        reader = CachedReader(self, version)
        if count == version.block_size(0):
            reader.take_block(0, buffer)
        return reader

    def _open_known(self, path: str) -> CachedReader | None:
        version = self.confirmed(path)
        for _ in range(_ATTEMPTS):
            if not version:
                break
            reader, as_of = CachedReader(self, version), changes.latest
            try:
                if not reader.find_first_block():
                    reader.fetch_block(0)
                return reader
            except (ChangedError, StatusError) as error:
                reader.cleanup()
                if isinstance(error, StatusError) and error.code is not Code.NOT_FOUND:
                    raise
                self.forget(version)
                version = self._learn_if_file(path, error.stat if isinstance(error, ChangedError) else None, as_of)
        return None
