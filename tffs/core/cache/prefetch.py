"""Fetching files onto the disk before the job opens them.

A listing or a glob only makes its files candidates. Nothing is fetched until the job opens one of them and misses, so a
job that only lists, or whose cache is warm, causes no work here. That miss queues the other small files of the same
listing, from the opened one onwards. A miss in a second listing shows that the job reads across directories, as a
shuffled image dataset does, and queues all the listings. Opening a large file queues the start of the next large one.

Reads that somebody waits for go first, in three ways. They never enter the queue. No prefetch begins while one of them
is overdue. And when replies come slower than the fastest one seen, which means that requests are queueing for the link,
a connection or the CPU, fewer prefetches run at once.

Nothing here takes a lock. Whoever pops a path from `_unopened` fetches it, the job or the prefetcher.
"""

import collections
import contextlib
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from tffs.core import fork
from tffs.core.budget import Buffer, Reservation, budget
from tffs.core.cache.download import Download
from tffs.core.cache.version import Version
from tffs.core.calls import cancellation
from tffs.core.calls.backend import PluginCall
from tffs.core.read.versions import ChangedError
from tffs.errors import StatusError

if TYPE_CHECKING:
    from tffs.core.cache.prefix import CachedPrefix

SMALL = 4 << 20
"""The largest file that is fetched whole, and how much is fetched of a larger one."""

_BUDGET_SHARE = 0.5
_FEWEST, _AT_FIRST, _MOST = 4, 16, 32
_SLOW_FACTOR, _SLOW_MARGIN_SECONDS = 3, 0.05
_LONGEST_WAIT_SECONDS = 2.0
_MOST_FAILURES = 8


@dataclass(eq=False)
class _Listing:
    small: list[str]
    """This includes the files whose size is not known."""
    large: collections.deque[str]


class Prefetcher:
    def __init__(self, prefix: "CachedPrefix") -> None:
        self._has_room = True
        self._prefix, self._backend = prefix, prefix.store.backend
        self._origin = fork.Origin()
        self._unopened: dict[str, _Listing] = {}
        self._has_begun = False
        self._has_new_listings = False
        self._queue: collections.deque[str] = collections.deque()
        self._large: dict[str, _Listing] = {}
        """The large files whose start was queued, and which the job has not opened yet."""
        self._running: dict[str, PluginCall[None]] = {}
        self._waiting_since: dict[int, float] = {}
        self._width = _AT_FIRST
        self._fastest = math.inf
        self._failures = 0

    def note_listing(self, small: list[str], large: list[str]) -> None:
        self._unopened.update(dict.fromkeys((*small, *large), _Listing(small, collections.deque(large))))
        self._has_new_listings = True

    def after_hit(self, path: str) -> None:
        self._unopened.pop(path, None)
        if listing := self._large.pop(path, None):
            self._queue_next_large(listing)
            self._start_more()
            self._wait_for(path)  # Its first block is on the disk, but the next ones may still be on their way.

    def after_miss(self, path: str) -> None:
        """Queue what the job will probably open next. If `path` itself is on its way, wait for it."""
        listing = self._unopened.pop(path, None)
        if queued_in := self._large.pop(path, None):
            self._queue_next_large(queued_in)
        elif listing:
            self._queue_after(path, listing)
        self._start_more()
        self._wait_for(path)

    def _wait_for(self, path: str) -> None:
        if call := self._running.get(path):
            until = time.monotonic() + _LONGEST_WAIT_SECONDS
            with call.waiting():
                while not call.wait(cancellation.POLL_SECONDS) and time.monotonic() < until:
                    cancellation.check()

    def after_fetch(self, was_stored: bool) -> None:
        """The job's own fetch has worked, and shows whether the folder has room."""
        self._has_room, self._failures = was_stored, min(self._failures, _MOST_FAILURES - 1)

    @contextlib.contextmanager
    def giving_way(self) -> Iterator[None]:
        """Somebody waits for the requests that are made in this block."""
        self._waiting_since[thread := threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            self._waiting_since.pop(thread, None)
            self._start_more()

    def _queue_after(self, path: str, listing: _Listing) -> None:
        if listing.large and (version := self._prefix.confirmed(path)) and version.stat.size > SMALL:
            with contextlib.suppress(ValueError, RuntimeError):  # Another thread may be taking from it.
                listing.large.rotate(-listing.large.index(path))
            self._queue_next_large(listing)
        elif small := listing.small:
            listing.small = []
            place = small.index(path) if path in small else 0
            self._queue.extendleft(reversed(small[place:] + small[:place]))
            if self._has_begun and self._has_new_listings:
                self._has_new_listings = False
                for other in dict.fromkeys(self._unopened.copy().values()):
                    self._queue.extend(other.small)
                    other.small = []
            self._has_begun = True

    def _queue_next_large(self, listing: _Listing) -> None:
        with contextlib.suppress(IndexError):
            while (path := listing.large.popleft()) not in self._unopened:
                pass
            self._large[path] = listing
            self._queue.appendleft(path)

    def _start_more(self) -> None:
        while self._queue and self._may_start():
            try:
                path = self._queue.popleft()
            except IndexError:
                return
            # Memory is reserved first, so that the job never waits for a prefetch that is itself waiting for memory.
            size = min(version.stat.size, SMALL) if (version := self._prefix.current(path)) else SMALL
            if memory := budget.reserve(size, _BUDGET_SHARE):
                self._start(path, memory)
            elif size <= budget.limit * _BUDGET_SHARE:
                self._queue.appendleft(path)
                return

    def _start(self, path: str, memory: Reservation) -> None:
        call = PluginCall(self._backend, partial(self._run, path, [memory]), SMALL)
        # It is listed as running first, so that a job that finds the path taken also finds the call to wait for.
        if self._running.setdefault(path, call) is call:
            if self._unopened.pop(path, None):
                call.start()
            else:
                del self._running[path]
                call.cancel()

    def _may_start(self) -> bool:
        if len(self._running) >= self._width or not self._has_room or self._failures >= _MOST_FAILURES:
            return False
        waited = time.monotonic() - min(self._waiting_since.copy().values(), default=math.inf)
        return not self._is_slow(waited) and self._origin.is_here and threading.main_thread().is_alive()

    def _is_slow(self, seconds: float) -> bool:
        return seconds > self._fastest * _SLOW_FACTOR + _SLOW_MARGIN_SECONDS

    def _run(self, path: str, reserved: list[Reservation]) -> None:
        try:
            if version := self._prefix.confirmed(path):
                self._fetch(version)
            self._failures = 0
        except (StatusError, ChangedError):
            self._failures += 1  # The job meets the same failure, and reports it, if it opens the file.
        finally:
            reserved.clear()  # The next prefetch may need this memory.
            del self._running[path]
            self._start_more()

    def _fetch(self, version: Version) -> None:
        size = min(version.stat.size, SMALL)
        if not size or (size < version.stat.size and version.path not in self._large) or version.open_block(0):
            return
        buffer = Buffer(size, None)
        began = time.monotonic()
        with contextlib.closing(Download(self._backend, version.path, version.stat)) as download:
            download.fetch_start(buffer.view)
        self._fastest = min(self._fastest, seconds := time.monotonic() - began)
        self._width = max(_FEWEST, self._width - 1) if self._is_slow(seconds) else min(_MOST, self._width + 1)
        self._has_room = version.store_blocks(0, buffer.view)
