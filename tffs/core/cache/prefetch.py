"""Fetching files onto the disk before the job opens them.

A listing or a glob only makes its files candidates. Nothing is fetched until the job opens one of them and misses, so a
job that only lists, or whose cache is warm, causes no work here. From then on, each small file that the job opens
queues a few more from its share of the listing, and each large one queues the start of one more. So what is fetched in
vain is bounded by what the job reads, however long the listing is.

Reads that somebody waits for go first, in three ways. They never enter the queue. No prefetch begins while one of them
is overdue. And when replies come slower than the fastest one seen, which means that requests are queueing for the link,
a connection or the CPU, fewer prefetches run at once.

Nothing here takes a lock. The job and a prefetch each say that they are fetching a file before they look whether the
other is, so they do not both fetch it.
"""

import collections
import contextlib
import math
import threading
import time
from collections.abc import Iterator
from functools import partial

from tffs.core import fork
from tffs.core.budget import Buffer, Reservation, budget
from tffs.core.cache.catalog import Catalog
from tffs.core.cache.listings import Listings
from tffs.core.cache.survey import Survey
from tffs.core.cache.version import Version
from tffs.core.calls import cancellation
from tffs.core.calls.backend import PluginCall
from tffs.core.read.pinned import source_of
from tffs.core.read.versions import ChangedError
from tffs.errors import StatusError

SMALL = 4 << 20
"""The largest file that is fetched whole, and how much is fetched of a larger one."""

_BUDGET_SHARE = 0.5
_FEWEST, _AT_FIRST, _MOST = 4, 16, 32
_SLOW_FACTOR, _SLOW_MARGIN_SECONDS = 3, 0.05
_LONGEST_WAIT_SECONDS = 2.0
_MOST_FAILURES = 8
_QUEUED_PER_OPEN, _MOST_QUEUED = 16, 1024
_MOST_AHEAD, _OPENS_PER_STEP_AHEAD = 64, 3
"""For a job that reads in order, which may stop at any file."""


class Prefetcher:
    def __init__(self, catalog: Catalog, top: str) -> None:
        self._catalog, self._backend = catalog, catalog.store.backend
        self.is_on = catalog.settings.prefetch and catalog.settings.ttl != 0
        self.listings = Listings(self._is_large)
        self._survey = Survey(catalog.store, top, self.listings)
        self._origin = fork.Origin()
        self._opens = 0
        self._hits_to_follow = 0
        """Hits show where the job is too, but are only looked at while files are being fetched for it."""
        self._queue: collections.deque[tuple[str, bool]] = collections.deque()
        """Each path, and whether it is wanted even if it is large."""
        self._running: dict[str, PluginCall[None]] = {}
        self._opening: set[str] = set()
        self._waiting_since: dict[int, float] = {}
        self._has_room = True
        self._width = _AT_FIRST
        self._fastest = math.inf
        self._failures = 0

    def after_hit(self, path: str) -> None:
        self._opens += 1
        if self._hits_to_follow > 0:
            self._hits_to_follow -= 1
            self._queue_after(path)
            self._wait_for(path)  # Its first block is on the disk, but the next ones may still be on their way.

    @contextlib.contextmanager
    def missing(self, path: str, *, is_known: bool) -> Iterator[None]:
        """The job opens `path` from the store in this block, unless it was on its way, which is waited for first."""
        self._opens += 1
        self._opening.add(path)
        try:
            if self.is_on and not self._queue_after(path) and not is_known and self._is_welcome():
                self._survey.after_unlisted_open(path, self._opens)
            self._wait_for(path)
            with self.giving_way():
                yield
        finally:
            self._opening.discard(path)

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

    def _is_large(self, path: str) -> bool:
        return bool((stat := self._catalog.current_stat(path)) and stat.size > SMALL)

    def _queue_after(self, path: str) -> bool:
        """Queue what the job will probably open next. False means that no listing named `path`."""
        if found := self.listings.find(path):
            is_large = self._is_large(path)
            count = min(1 if is_large else _QUEUED_PER_OPEN, _MOST_QUEUED - len(self._queue))
            ahead = min(1 + self._opens // _OPENS_PER_STEP_AHEAD, _MOST_AHEAD)
            self._queue.extend((each, is_large) for each in found[0].expect_after(found[1], is_large, count, ahead))
            self._start_more()
        return bool(found)

    def _start_more(self) -> None:
        while self._queue and self._may_start():
            try:
                path, is_large = self._queue.popleft()
            except IndexError:
                return
            # Memory is reserved first, so that the job never waits for a prefetch that is itself waiting for memory.
            size = min(stat.size, SMALL) if (stat := self._catalog.current_stat(path)) else SMALL
            if memory := budget.reserve(size, _BUDGET_SHARE):
                call = PluginCall(self._backend, partial(self._run, path, is_large, [memory]), SMALL)
                if self._running.setdefault(path, call) is call:
                    call.start()
                del memory, call  # The next one may need the memory of this one, which may have ended.
            elif size <= budget.limit * _BUDGET_SHARE:
                self._queue.appendleft((path, is_large))
                return

    def _may_start(self) -> bool:
        if len(self._running) >= self._width or not self._has_room or self._failures >= _MOST_FAILURES:
            return False
        waited = time.monotonic() - min(self._waiting_since.copy().values(), default=math.inf)
        return not self._is_slow(waited) and self._is_welcome()

    def _is_welcome(self) -> bool:
        """Background work ends with the program, and stays behind in a fork."""
        return self._origin.is_here and threading.main_thread().is_alive()

    def _is_slow(self, seconds: float) -> bool:
        return seconds > self._fastest * _SLOW_FACTOR + _SLOW_MARGIN_SECONDS

    def _run(self, path: str, may_be_large: bool, reserved: list[Reservation]) -> None:
        try:
            if path not in self._opening and (version := self._catalog.confirmed(path)):
                if may_be_large or version.stat.size <= SMALL:
                    self._fetch(version)
                self._failures = 0
        except (StatusError, ChangedError):
            self._failures += 1  # The job meets the same failure, and reports it, if it opens the file.
        finally:
            reserved.clear()  # The next prefetch may need this memory.
            del self._running[path]
            self._start_more()

    def _fetch(self, version: Version) -> None:
        if not version.stat.size or version.open_block(0):
            return
        if not version.has_room_for_block(0):
            self._has_room = False
            return
        self._hits_to_follow = 2 * _MOST_AHEAD
        buffer = Buffer(min(version.stat.size, SMALL), None)
        began = time.monotonic()
        with contextlib.closing(source_of(self._backend, version.path, version.stat)) as source:
            source.fetch(0, buffer.view)
        self._fastest = min(self._fastest, seconds := time.monotonic() - began)
        self._width = max(_FEWEST, self._width - 1) if self._is_slow(seconds) else min(_MOST, self._width + 1)
        self._has_room = version.store_blocks(0, buffer.view)
