"""Counting and logging the requests made to plugins, and the time that the program spends waiting for them.

The totals only grow. Whoever wants the figures of a period, as `stats(reset=True)` and the report do, subtracts an
earlier `snapshot`, so neither disturbs the other. Nothing here takes a lock, since the garbage collector may close a
file at any moment: Python does not switch threads within a run of plain assignments.
"""

import collections
import logging
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from tffs.core import fork
from tffs.errors import Code, StatusError, redact_uri

log = logging.getLogger("tffs.requests")

Totals = collections.Counter[Any]
"""The figures of one operation by name, its failures by `Code`, and its latencies by `("latency", step)`."""

STEPS_PER_LOG = 50
"""Latencies are counted by the step `round(log(seconds) * STEPS_PER_LOG)`, which keeps them to 1%."""

_FIGURES = ("requests", "bytes", "retries", "errors", "failures", "seconds", "waited", "hits", "hit_bytes", "misses")
_ANSWERS = frozenset({Code.NOT_FOUND, Code.ALREADY_EXISTS, Code.UNIMPLEMENTED})
"""A healthy job meets these: it looks for a file, races to make a directory, or has a shortcut declined."""

start_trace: Callable[[str, str, str], AbstractContextManager[Any] | None] = lambda *_: None  # noqa: E731
"""Given a scheme, an operation and a path, it opens an event in a profiler that is running. The host sets it."""


class _Stopwatch:
    """The time during which at least one thread was waiting."""

    __slots__ = ("_seconds", "_updated_at", "_waiters")

    def __init__(self) -> None:
        self._seconds, self._updated_at, self._waiters = 0.0, 0.0, 0

    def update(self, now: float, new_waiters: int = 0) -> float:
        passed = (now - self._updated_at) * (now > self._updated_at)  # Another thread may have brought a later time.
        self._seconds += passed * (self._waiters > 0)
        self._updated_at += passed
        self._waiters += new_waiters
        return self._seconds


class _Counters:
    """Those of one operation of one scheme."""

    def __init__(self) -> None:
        self.requests = self.bytes = self.retries = self.errors = self.hits = self.hit_bytes = self.misses = 0
        self.in_flight = self.most_in_flight = 0
        self.seconds = 0.0
        self.waiting = _Stopwatch()
        self.failures: collections.defaultdict[Code, int] = collections.defaultdict(int)
        self.latencies: collections.defaultdict[int, int] = collections.defaultdict(int)

    def totals(self) -> Totals:
        failures, waited = self.failures.copy(), self.waiting.update(time.perf_counter())
        figures = vars(self) | {"failures": sum(failures.values()), "waited": waited}
        totals: Totals = collections.Counter({name: figures[name] for name in _FIGURES})
        totals.update(failures)
        totals.update({("latency", step): count for step, count in self.latencies.copy().items()})
        return totals


_counters: dict[tuple[str, str], _Counters] = {}
_at_reset: dict[tuple[str, str], Totals] = {}
_any_waiting = _Stopwatch()


def _clear() -> None:
    global _any_waiting
    _counters.clear()
    _at_reset.clear()
    _any_waiting = _Stopwatch()


fork.in_child(_clear)


def _counters_of(scheme: str, operation: str) -> _Counters:
    return _counters.get((scheme, operation)) or _counters.setdefault((scheme, operation), _Counters())


class Wait:
    """A block in which one of the program's threads, or of TensorFlow's, is held up by storage."""

    __slots__ = ("_event", "_of_any", "_of_operation")

    def __init__(self, scheme: str, operation: str, path: str) -> None:
        self._of_operation, self._of_any = _counters_of(scheme, operation).waiting, _any_waiting
        self._event = start_trace(scheme, operation, path)

    def __enter__(self) -> None:
        self._of_operation.update(now := time.perf_counter(), 1)
        self._of_any.update(now, 1)

    def __exit__(self, *exception: Any) -> None:
        self._of_operation.update(now := time.perf_counter(), -1)
        self._of_any.update(now, -1)
        if self._event:
            self._event.__exit__(*exception)


class Request:
    """One attempt at a plugin's method. It is in flight from now until `end`."""

    __slots__ = ("_counters", "_subject", "began")

    def __init__(self, scheme: str, operation: str, path: str, attempt: int) -> None:
        self._counters = counters = _counters_of(scheme, operation)
        self._subject = scheme, operation, path, attempt
        self.began = time.perf_counter()
        counters.in_flight += 1
        if counters.in_flight > counters.most_in_flight:
            counters.most_in_flight = counters.in_flight

    def end(self, size: int, error: StatusError | None = None) -> None:
        counters, seconds = self._counters, time.perf_counter() - self.began
        scheme, operation, path, attempt = self._subject
        counters.in_flight -= 1
        counters.requests += 1
        counters.bytes += size
        counters.retries += attempt > 0
        counters.errors += error is not None
        counters.seconds += seconds
        counters.latencies[round(math.log(seconds + 1e-9) * STEPS_PER_LOG)] += 1
        if log.isEnabledFor(logging.DEBUG):
            outcome = f"{error.code.name} {error}" if error else "OK"
            uri = redact_uri(f"{scheme}://{path}")
            line = f"{operation} {uri} {size} B {seconds * 1e3:.1f} ms try {attempt + 1} {outcome}"
            log.debug("%s", line.replace("\n", "\\n").replace("\r", "\\r"))


def record_failure(scheme: str, operation: str, code: Code) -> None:
    if code not in _ANSWERS:
        _counters_of(scheme, operation).failures[code] += 1


def record_cache(scheme: str, hits: int = 0, hit_bytes: int = 0, misses: int = 0) -> None:
    """Count blocks that a reader found on the disk, the bytes that it took from them, and blocks that it fetched."""
    counters = _counters_of(scheme, "read")
    counters.hits += hits
    counters.hit_bytes += hit_bytes
    counters.misses += misses


def snapshot() -> dict[tuple[str, str], Totals]:
    """The totals since the process began, by scheme and operation."""
    return {key: counters.totals() for key, counters in sorted(_counters.copy().items())}


def in_flight(scheme: str, operation: str) -> int:
    return _counters_of(scheme, operation).in_flight


def seconds_waited() -> float:
    """The time during which at least one thread was waiting, for any scheme or operation."""
    return _any_waiting.update(time.perf_counter())


def stats(*, reset: bool = False) -> dict[str, dict[str, dict[str, float]]]:
    """What this process has asked of its plugins, by scheme and then by operation.

    Each has `requests`, `bytes`, `retries`, `errors`, `failures`, `seconds`, `waited`, `in_flight` and
    `most_in_flight`. The cache's `hits`, `hit_bytes` and `misses` count under `read`.
    """
    result: dict[str, dict[str, dict[str, float]]] = {}
    for (scheme, operation), totals in snapshot().items():
        counters, before = _counters_of(scheme, operation), _at_reset.get((scheme, operation), Totals())
        figures: dict[str, float] = {name: totals[name] - before[name] for name in _FIGURES}
        figures["in_flight"] = counters.in_flight
        if any(figures.values()):
            result.setdefault(scheme, {})[operation] = figures | {"most_in_flight": counters.most_in_flight}
        if reset:
            _at_reset[scheme, operation], counters.most_in_flight = totals, counters.in_flight
    return result
