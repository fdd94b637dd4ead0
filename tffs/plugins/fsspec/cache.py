"""`filecache`, `simplecache` and `blockcache`, which run on tffs's own cache and ask the store at each open.

fsspec's own layers take a download that broke off for the whole file, and serve a replaced file for ever. So tffs only
reads their settings, and builds the plugin for the store that they stand in front of.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable

from tffs.plugins import fsspec as adapters
from tffs.plugins.fsspec.factory import Factory
from tffs.plugins.http import Http, Https


def build(factory: Factory) -> adapters.Plugin:
    plugin = _target(factory)()
    storage = factory.keywords.get("cache_storage", "TMP")
    if isinstance(storage, list | tuple):
        storage = storage[-1]  # fsspec writes to the last of several.
    if storage == "TMP":
        storage = tempfile.mkdtemp(prefix="tffs-cache-")
        weakref.finalize(plugin, _remove, storage, os.getpid())
    vars(plugin)["__tffs_cache__"] = {"directory": storage, "ttl": 0, "prefetch": False}
    return plugin


def _target(factory: Factory) -> Callable[[], adapters.Plugin]:
    keywords = factory.keywords
    protocol, options = keywords.get("target_protocol"), keywords.get("target_options") or {}
    if keywords.get("compression"):
        raise ValueError("tffs does not decompress in a cache; give compression_type= to the dataset")
    if keywords.get("fs") is not None:
        fs = keywords["fs"]
        return adapters.factory_of(Factory(type(fs), fs.storage_args, fs.storage_options, fs, factory.pid))
    if not protocol:
        raise TypeError("a cache needs target_protocol= or fs=, the store that it stands in front of")
    if protocol in ("http", "https"):
        Http.check_options(options)
        return lambda: (Https if protocol == "https" else Http)(**options)
    return adapters.for_protocol(protocol, options)


build.check = _target  # type: ignore[attr-defined]


def _remove(folder: str, owner_pid: int) -> None:
    if owner_pid == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)
