"""Destroying the iterators that are filling a file cache, before keep_alive.py keeps the others for ever.

The destructor of such an iterator removes the cache's lock file. If that file stays, the next run refuses to start.
"""

import gc
from typing import Any

from tffs.host.gc import deferred_calls

_SECONDS = 20.0  # Removing the files takes several requests, and only a stalled store needs longer.


def release(iterators: list[Any]) -> None:
    caching = [iterator for iterator in iterators if _caches_to_a_file(vars(iterator).get("_dataset"))]
    if caching:
        gc.collect()  # The traceback of a failed request may hold a frame that shares the iterator's resource.
    for iterator in caching:
        # On another thread, because the destructor waits for reads that may have stalled.
        deferred_calls.DeferredCall("release", "an iterator", vars(iterator).clear).run_for(_SECONDS)


def _caches_to_a_file(pipeline: Any) -> bool:
    unvisited, seen = [pipeline], set()
    while unvisited:
        if id(dataset := unvisited.pop()) not in seen:
            seen.add(id(dataset))
            if type(dataset).__name__ == "CacheDataset" and getattr(dataset._filename, "numpy", bytes)():
                return True
            unvisited += getattr(dataset, "_inputs", list)()
    return False
