"""The questions that the cache may answer. Each goes straight to the store for a path that is not cached.

Every remote store has a `Cache`, whether or not anything is cached, so `tffs.cache` may be called at any time. Hits are
served on the caller's thread, and count as no request:

    operations -> access.py -> prefix.py    opening a file below one cached prefix
                               source.py    what the core's reader reads: blocks from the disk, or else from the store
                               prefetch.py  fetching in the background what listings.py expects the job to open
                               survey.py    listing a directory for a job that lists nothing
                               catalog.py   the version of each file that this process has confirmed, kept in index.py
                               version.py   the names and tags of a file's blocks, which disk/ keeps

Only reading goes that way. Whatever changes the store asks the store, so an append never builds on a cached length.
"""

import logging
import os
import time
from collections.abc import Iterable, Sequence

from tffs.base import Stat
from tffs.core import paths
from tffs.core.cache import settings
from tffs.core.cache.hint import slow_files
from tffs.core.cache.prefix import CachedPrefix
from tffs.core.cache.settings import CacheSettings
from tffs.core.calls.observer import ListingObserver
from tffs.core.dirs.store import Store
from tffs.core.read.reader import FileReader

log = logging.getLogger("tffs")


class Cache(ListingObserver):
    """The cached prefixes of one store."""

    def __init__(self, store: Store) -> None:
        self._store, self._scheme = store, store.backend.scheme
        self._secret = os.urandom(16)
        self._resolved: tuple[tuple[CacheSettings, ...] | None, list[CachedPrefix]] = None, []
        self._prefixes: dict[tuple[CacheSettings, int], CachedPrefix] = {}
        keywords = store.plugin.__tffs_cache__
        self._asked_by_plugin = [] if keywords is None else [settings.checked(f"{self._scheme}://", **keywords)]

    def covering(self, path: str) -> CachedPrefix | None:
        """The longest cached prefix that `path` lies at or below."""
        for prefix in self.prefixes():
            if path.startswith(prefix.below) or path == prefix.path:
                return prefix
        return None

    def prefixes(self) -> list[CachedPrefix]:
        known, found = self._resolved
        if (in_force := settings.in_force) is not known:
            own = [each for each in (*self._asked_by_plugin, *in_force) if each.scheme == self._scheme]
            found = sorted(map(self._prefix_for, reversed(own)), key=lambda prefix: -len(prefix.path))
            self._resolved = in_force, found
        return found

    def _prefix_for(self, wanted: CacheSettings) -> CachedPrefix:
        if prefix := self._prefixes.get(key := (wanted, wanted.began_ns)):
            return prefix
        path = paths.resolve(wanted.prefix, self._store.root, self._store.plugin.raw_paths).rstrip("/")
        new = CachedPrefix(self._store, wanted, path, self._secret)
        prefix = self._prefixes.setdefault(key, new)
        if prefix is new and not new.is_shared and wanted not in self._asked_by_plugin:
            log.warning(
                "tffs: the plugin for %s:// does not say which endpoint it reaches, so only this process uses what it "
                "caches; to share that, give the plugin a method __tffs_endpoint__",
                self._scheme,
            )
        return prefix

    def before_listing(self) -> float:
        self.prefixes()  # Changes are only timed below prefixes that have been resolved.
        return time.monotonic()

    def after_listing(
        self, began: float, start: str, entries: Sequence[tuple[str, Stat | None]], *, is_whole: bool, is_deep: bool
    ) -> None:
        if not (prefixes := self.prefixes()):
            return
        for path, stat in entries:
            if stat and (prefix := self.covering(path)):
                prefix.catalog.learn_from_listing(path, stat, began)
        if is_whole:
            listed = {path for path, _ in entries}
            for prefix in prefixes:
                prefix.catalog.index.keep_only(start, listed, is_deep)


def covering(store: Store, path: str) -> CachedPrefix | None:
    cache = store.backend.observer
    return cache.covering(path) if isinstance(cache, Cache) else None


def open_reader(store: Store, path: str, uri: str) -> tuple[FileReader, Stat]:
    if prefix := covering(store, path):
        return prefix.open_reader(path)
    return slow_files.open_reader(store, path, uri) if store.backend.remote else store.open_reader(path)


def read_range(store: Store, path: str, offset: int, size: int) -> tuple[bytes, Stat | None] | None:
    """A range by one request, or None if it is to be read through a reader."""
    return (covering(store, path) or store).read_range(path, offset, size)


def stat(store: Store, path: str) -> Stat:
    prefix = covering(store, path)
    return prefix.catalog.stat(path) if prefix else store.stat(path)


def is_known_file(store: Store, path: str) -> bool:
    return bool((prefix := covering(store, path)) and prefix.catalog.current_stat(path))


def note_listing(store: Store, files: Iterable[str]) -> None:
    """The job has been given the names of these files, and may go on to read them."""
    if not isinstance(cache := store.backend.observer, Cache) or not cache.prefixes():
        return
    found: dict[CachedPrefix, list[str]] = {}
    for path in files:
        if (prefix := cache.covering(path)) and prefix.prefetcher.is_on:
            found.setdefault(prefix, []).append(path)
    for prefix, listed in found.items():
        prefix.prefetcher.listings.add(listed)
