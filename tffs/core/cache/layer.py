"""The layer that stands before every remote plugin, and through which the cache learns what happens in the store.

It is there whether or not anything is cached, so `tffs.cache` may be called at any time. It passes every call on, and
watches two things: replies that give a file's version, such as listings, and calls that change a file.

The layer itself answers nothing, because whatever reaches it has already cost a worker thread and counts as a request.
Hits are served above it, on the caller's thread:

    operations -> access.py -> prefix.py     which version of each file this process has confirmed
                                 reader.py     a block from the disk, or else from download.py and then onto the disk
                                 prefetch.py   the same, in the background, for files that a listing named
                                 version.py    the names and tags of a file's blocks, which disk/ keeps

Only reading goes that way. Whatever changes the store asks the store, so an append never builds on a cached length.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tffs.base import Page, Stat
from tffs.core import paths
from tffs.core.cache import changes, settings
from tffs.core.cache.prefix import CachedPrefix
from tffs.core.cache.settings import CacheSettings
from tffs.core.calls.layer import Layer
from tffs.core.dirs.store import Store

log = logging.getLogger("tffs")

_CHANGE_FIRST_ARGUMENT = frozenset({"put", "write", "delete", "delete_tree"})


class CacheLayer(Layer):
    store: Store
    """What the core built on this layer."""

    def __init__(self, scheme: str, inner: Any) -> None:
        super().__init__(inner)
        self.raw_paths = inner.raw_paths
        self._scheme = scheme
        self._secret = os.urandom(16)
        self._resolved: tuple[tuple[CacheSettings, ...] | None, list[CachedPrefix]] = None, []
        self._prefixes: dict[tuple[CacheSettings, int], CachedPrefix] = {}
        keywords = inner.__tffs_cache__
        self._asked_by_plugin = [] if keywords is None else [settings.checked(f"{scheme}://", **keywords)]

    def covering(self, path: str) -> CachedPrefix | None:
        """The longest cached prefix that `path` lies at or below."""
        for prefix in self.prefixes():
            if prefix.covers(path):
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
        path = paths.resolve(wanted.prefix, self.store.root, self.raw_paths).rstrip("/")
        new = CachedPrefix(self.store, wanted, path, self._secret)
        prefix = self._prefixes.setdefault(key, new)
        if prefix is new and not new.is_shared and wanted not in self._asked_by_plugin:
            log.warning(
                "tffs: the plugin for %s:// does not say which endpoint it reaches, so only this process uses what it "
                "caches; to share that, give the plugin a method __tffs_endpoint__",
                self._scheme,
            )
        return prefix

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        if name in _CHANGE_FIRST_ARGUMENT:
            return _changing(arguments[:1], function, *arguments)
        if name in ("copy", "rename"):
            return _changing(arguments if name == "rename" else arguments[1:], function, *arguments)
        return function(*arguments)

    def delete_many(self, keys: Sequence[str]) -> Any:
        return _changing(keys, lambda: list(self.inner.delete_many(keys)))

    def open_writer(self, path: str, append: bool) -> Any:
        return _Writing(self.inner, path).open_writer(path, append)

    def start_upload(self, key: str) -> Any:
        return _Writing(self.inner, key).start_upload(key)

    def stat(self, path: str) -> Any:
        as_of = self._latest_change()
        self._learn(path, stat := self.inner.stat(path), as_of)
        return stat

    def list_page(self, *arguments: Any) -> Any:
        as_of = self._latest_change()
        page = self.inner.list_page(*arguments)
        if self.prefixes() and isinstance(page, Page) and isinstance(page.entries, Sequence):
            for key, stat in page.entries:
                self._learn(key, stat, as_of)
        return page

    def scan(self, prefix: str) -> Any:
        as_of = self._latest_change()
        entries = self.inner.scan(prefix)
        return self._learning("", entries, as_of) if self.prefixes() else entries

    def listdir(self, path: str) -> Any:
        as_of = self._latest_change()
        entries = self.inner.listdir(path)
        return self._learning(path.rstrip("/"), entries, as_of) if self.prefixes() else entries

    def _latest_change(self) -> int:
        self.prefixes()  # Changes are only recorded below prefixes that have been resolved.
        return changes.latest

    def _learning(self, directory: str, entries: Iterable[Any], as_of: int) -> Iterator[Any]:
        for entry in entries:
            if not isinstance(entry, str):
                self._learn(paths.join(directory, entry[0]), entry[1], as_of)
            yield entry

    def _learn(self, path: Any, stat: Any, as_of: int) -> None:
        # An empty key may stand for a directory, and a size alone does not tell one version from another.
        is_telling = isinstance(stat, Stat) and not stat.is_dir and stat.size and (stat.version or stat.mtime)
        if is_telling and isinstance(path, str) and (prefix := self.covering(path)) and prefix.settings.ttl != 0:
            prefix.learn(path, stat, as_of)


class _Writing(Layer):
    """Each call to a writer or an upload counts as a change to its file."""

    def __init__(self, inner: Any, path: str) -> None:
        super().__init__(inner)
        self._path = path

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return _changing([self._path], function, *arguments)


def _changing(changed: Sequence[str], function: Callable[..., Any], *arguments: Any) -> Any:
    """A call that fails may still have made its change, and so may one whose caller has left."""
    try:
        return function(*arguments)
    finally:
        for path in changed:
            changes.note(path)
