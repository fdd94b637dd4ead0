"""The questions that the cache may answer. Each goes straight to the store for a path that is not cached."""

from collections.abc import Iterable

from tffs.base import Stat
from tffs.core.cache.hint import slow_files
from tffs.core.cache.layer import CacheLayer
from tffs.core.cache.prefetch import SMALL
from tffs.core.cache.prefix import CachedPrefix
from tffs.core.dirs.store import Store
from tffs.core.read.reader import FileReader


def covering(store: Store, path: str) -> CachedPrefix | None:
    return store.plugin.covering(path) if isinstance(store.plugin, CacheLayer) else None


def open_reader(store: Store, path: str, uri: str) -> tuple[FileReader, Stat]:
    if prefix := covering(store, path):
        return prefix.open_reader(path)
    return slow_files.open_reader(store, path, uri) if store.backend.remote else store.open_reader(path)


def stat(store: Store, path: str) -> Stat:
    return (covering(store, path) or store).stat(path)


def is_known_file(store: Store, path: str) -> bool:
    return bool((prefix := covering(store, path)) and prefix.current(path))


def note_listing(store: Store, files: Iterable[str]) -> None:
    """The job has been given the names of these files, in this order, and may go on to read them."""
    if not isinstance(store.plugin, CacheLayer) or not store.plugin.prefixes():
        return
    found: dict[CachedPrefix, tuple[list[str], list[str]]] = {}
    for path in files:
        if (prefix := store.plugin.covering(path)) and prefix.settings.prefetch and prefix.settings.ttl != 0:
            small, large = found.setdefault(prefix, ([], []))
            version = prefix.current(path)
            (large if version and version.stat.size > SMALL else small).append(path)
    for prefix, (small, large) in found.items():
        prefix.prefetcher.note_listing(small, large)
