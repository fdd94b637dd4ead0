"""The version of each file below one cached prefix, as this process has confirmed it.

A file's record is its size, its time, its version, and the moment before the request that gave them. Once the file has
been opened, it also holds the name and the tag of its blocks.
"""

import math
import time

from tffs.base import Stat
from tffs.core.cache.disk.folder import folder_at
from tffs.core.cache.index import Index
from tffs.core.cache.settings import CacheSettings
from tffs.core.cache.version import Version, digest, tag_for
from tffs.core.calls import changes
from tffs.core.dirs.store import Store
from tffs.core.read.versions import same_version


class Catalog:
    def __init__(self, store: Store, settings: CacheSettings, secret: bytes) -> None:
        self.store, self.settings = store, settings
        self.folder = folder_at(settings.directory)
        self.index = Index()
        self._plugin, self._secret = store.plugin, secret
        self._ttl = math.inf if settings.ttl is None else settings.ttl
        self._kind = f"{store.backend.kind.__module__}.{store.backend.kind.__qualname__}"
        self._made_at = time.monotonic()

    def endpoint(self, path: str) -> str | None:
        try:
            endpoint = self._plugin.__tffs_endpoint__(path)
        except Exception:  # The plugin's next request reports what is wrong with its settings or the path.
            return None
        return endpoint if isinstance(endpoint, str) else None

    def _identify(self, path: str) -> tuple[bytes, bytes]:
        """The name of a file's blocks, and what must go into their tag besides the version.

        A plugin that does not name its endpoint could reach any store, so its tags hold a secret of this process. The
        names stay the same from run to run, so that each run's blocks replace those of the last.
        """
        if (endpoint := self.endpoint(path)) is None:
            return digest(self._kind, None, self.settings.scheme, path), self._secret
        return digest(self._kind, endpoint, path), b""

    def block_name(self, path: str, index: int) -> str:
        return f"{self._identify(path)[0].hex()}-{index}"

    def is_current(self, path: str, asked_at: float) -> bool:
        """Whether what the store said about `path`, when it was asked at that moment, still counts."""
        return time.monotonic() - asked_at < self._ttl and not changes.has_changed(path, asked_at)

    def current_stat(self, path: str) -> Stat | None:
        if (record := self.index.get(path)) and self.is_current(path, record[3]):
            return Stat(size=record[0], mtime=record[1], version=record[2])
        return None

    def current(self, path: str) -> Version | None:
        if not (record := self.index.get(path)) or not self.is_current(path, asked_at := record[3]):
            return None
        stat = Stat(size=record[0], mtime=record[1], version=record[2])
        if len(record) == 4:
            return self.learn(path, stat, asked_at)
        return Version(self.settings, self.folder, path, stat, asked_at, record[4], record[5])

    def confirmed(self, path: str) -> Version | None:
        """The version of a file that has content, for which the store is asked if need be."""
        if version := self.current(path):
            return version
        asked_at = time.monotonic()
        stat = self.store.find(path)
        return self.learn(path, stat, asked_at) if stat and stat.size and not stat.is_dir else None

    def stat(self, path: str) -> Stat:
        if known := self.current_stat(path):
            return known
        asked_at = time.monotonic()
        if not (stat := self.store.stat(path)).is_dir:
            self._record(path, stat, asked_at)
        return stat

    def learn(self, path: str, stat: Stat, asked_at: float) -> Version:
        """Record what the store has said about a file that is being opened."""
        name, secret = self._identify(path)
        name, tag = self._record(path, stat, asked_at, (name, tag_for(path, stat, asked_at, secret)))
        self.folder.eviction.note_own_file(name)
        return Version(self.settings, self.folder, path, stat, asked_at, name, tag)

    def learn_from_listing(self, path: str, stat: Stat, asked_at: float) -> None:
        # An empty key may stand for a directory, and a size alone does not tell one version from another.
        is_telling = stat.size and not stat.is_dir and (stat.version or stat.mtime)
        if is_telling and self._ttl and asked_at >= self._made_at:
            if not self._record(path, stat, asked_at):
                self.folder.eviction.note_own_file(self._identify(path)[0])
        elif (record := self.index.get(path)) and (is_telling or stat.is_dir or stat.size != record[0]):
            self.index.remove(path)

    def forget(self, version: Version) -> None:
        if (stat := self.current_stat(version.path)) and same_version(stat, version.stat):
            self.index.remove(version.path)

    def _record(self, path: str, stat: Stat, asked_at: float, identity: tuple[bytes, ...] = ()) -> tuple[bytes, ...]:
        """Return the name and the tag that count, if they are known. A tag may be random, so it is kept."""
        if old := self.index.get(path):
            is_same = same_version(Stat(size=old[0], mtime=old[1], version=old[2]), stat)
            if is_same and self.is_current(path, old[3]):
                identity, asked_at = old[4:] or identity, max(asked_at, old[3])
            elif old[3] > asked_at:
                self.index.remove(path)  # Two replies have crossed, so neither is trusted.
                return identity
        self.index.put(path, (int(stat.size), float(stat.mtime or 0), stat.version, asked_at, *identity))
        return identity
