"""Listing directories in the background for a job that lists nothing, because its names come from a manifest.

One page of a listing confirms a thousand versions, and tells the prefetcher what else there is. So once the job has
opened a few files that no listing named, the deepest directory above them is listed, with all that lies below it.

The directory may hold millions of files that the job does not want. So the job earns its listings: a few pages at
first, and one more for every 16 files that it opens. A directory that was too large is tried again when four times as
much can be listed. After a refusal nothing more is listed, and each file costs its one request.
"""

import collections
from functools import partial

from tffs.core import paths
from tffs.core.cache.listings import Listings
from tffs.core.calls.backend import PluginCall
from tffs.core.dirs.flat import FlatDirectories
from tffs.core.dirs.listing import PAGE, is_marker, list_keys
from tffs.core.dirs.store import Store
from tffs.errors import TRANSIENT, StatusError

_OPENS = 4
_NAMES_AT_FIRST, _NAMES_PER_OPEN = 4 * PAGE, 64
_FEWEST_NAMES, _MOST_NAMES = 2 * PAGE, 200 * PAGE
_BYTES_PER_NAME = 300
_GROWTH = 4
_MOST_DIRECTORIES = 50_000


class Survey:
    """Threads may race on its counts, which only steer."""

    def __init__(self, store: Store, top: str, listings: Listings) -> None:
        self._store, self._listings = store, listings
        # The listing of a real directory cannot be stopped partway, so it has no bound.
        self._is_possible = isinstance(store, FlatDirectories) and not store.plugin.raw_paths
        self._least_depth = max(paths.depth(top), store.plugin.bucket_depth) if self._is_possible else 0
        self._opens: collections.Counter[str] = collections.Counter()
        self._needed: dict[str, int] = {}
        """For each directory that was listed, how many names the job must have earned to list it again."""
        self._spent = 0
        self.running: dict[None, PluginCall[None]] = {}
        """It holds one call at most."""

    def after_unlisted_open(self, path: str, all_opens: int) -> None:
        if not self._is_possible or self.running:
            return
        if len(self._opens) + len(self._needed) > _MOST_DIRECTORIES:
            self._opens.clear()
            self._needed.clear()
        above = [each for each in (*paths.ancestors(path), "") if paths.depth(each) >= self._least_depth]
        self._opens.update(above)
        directory = next((each for each in above if self._opens[each] >= _OPENS), None)
        earned = min(_NAMES_AT_FIRST + all_opens * _NAMES_PER_OPEN - self._spent, _MOST_NAMES)
        if directory is not None and earned >= self._needed.get(directory, _FEWEST_NAMES):
            call = PluginCall(
                self._store.backend, partial(self._list, directory, earned // PAGE * PAGE), earned * _BYTES_PER_NAME
            )
            if self.running.setdefault(None, call) is call:
                for each in above:
                    self._opens.pop(each, None)
                call.start()

    def _list(self, directory: str, limit: int) -> None:
        count = limit
        try:
            keys, is_whole = list_keys(self._store.backend, paths.as_prefix(directory), limit=limit)
            self._listings.add([key for key, stat in keys if not is_marker(key, stat)])
            count = len(keys)
            if is_whole and directory:  # A job that goes on to a neighbour will probably read the others too.
                self._opens[paths.parent(directory)] = _OPENS // 2
        except StatusError as error:
            self._is_possible = error.code in TRANSIENT
        finally:
            self._spent += max(count, _OPENS * _NAMES_PER_OPEN)
            self._needed[directory] = max(count * _GROWTH, _FEWEST_NAMES)
            self.running.clear()
