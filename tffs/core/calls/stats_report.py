"""The report that `TFFS_STATS=SECONDS` prints on standard error: one for each interval, and one for the whole run."""

import _thread
import contextlib
import itertools
import math
import os
import time

from tffs.core import fork
from tffs.core.calls import metrics
from tffs.core.truth import truth_of
from tffs.errors import Code, RegistrationError

_VARIABLE = "TFFS_STATS"
_SHORTEST, _LONGEST = 0.1, 1e6
# To keep the report short, an operation gets a line only if it has held the job up, or has one of these.
_NOTABLE_SHARE, _NOTABLE = 0.005, ("bytes", "retries", "failures", "hit_bytes")


class _Moment:
    def __init__(self) -> None:
        self.totals, self.waited, self.time = metrics.snapshot(), metrics.seconds_waited(), time.perf_counter()


_interval: float | None = None
_start = _Moment()


def read_environment() -> None:
    """Begin to report, if the variable asks for it."""
    global _interval
    text = os.environ.get(_VARIABLE, "").strip()
    if _interval or not text or truth_of(text) is False:
        return
    seconds = math.nan
    with contextlib.suppress(ValueError):
        seconds = float(text)
    if not _SHORTEST <= seconds <= _LONGEST:
        raise RegistrationError(f"{_VARIABLE} must be from {_SHORTEST} to {_LONGEST:.0f} seconds, and is {text!r}")
    _interval = seconds
    _begin()


def _begin() -> None:
    global _start
    if _interval:
        _start = _Moment()
        with contextlib.suppress(RuntimeError):  # No thread can start during Python 3.12's exit.
            _thread.start_new_thread(_report_regularly, (_interval, _start))


fork.in_child(_begin)


def _report_regularly(interval: float, before: _Moment) -> None:
    while True:
        time.sleep(interval)
        if not _interval:
            return
        _print("the last", before, before := _Moment())


def finish() -> None:
    global _interval
    if _interval:
        _interval = None
        _print("all", _start, _Moment())


def _print(which: str, before: _Moment, after: _Moment) -> None:
    if not after.totals:
        return  # The variable also reaches helper processes that never use a scheme.
    seconds = after.time - before.time
    share = (after.waited - before.waited) / seconds
    lines = [f"tffs: process {os.getpid()} waited on storage for {share:.0%} of {which} {seconds:.1f} s"]
    for (scheme, operation), totals in after.totals.items():
        change = totals - before.totals.get((scheme, operation), metrics.Totals())
        running = metrics.in_flight(scheme, operation)
        if running or change["waited"] > seconds * _NOTABLE_SHARE or any(change[name] for name in _NOTABLE):
            lines.append(f"  {scheme}:// {operation}: {_describe(change, running, seconds)}")
    # Not through `sys.stderr`'s buffer, whose lock this thread must not hold when Python ends it.
    with contextlib.suppress(OSError):
        os.write(2, "".join(f"{line}\n" for line in lines).encode())


def _describe(totals: metrics.Totals, in_flight: int, seconds: float) -> str:
    parts = [f"waited {totals['waited'] / seconds:.0%}", f"requests {totals['requests']}"]
    if in_flight:
        parts.append(f"in flight {in_flight}")
    if totals["bytes"]:
        parts.append(f"{totals['bytes'] / seconds / 1e6:,.2f} MB/s")
    if steps := sorted((key[1], count) for key, count in totals.items() if isinstance(key, tuple)):
        reached = list(itertools.accumulate(count for _, count in steps))
        median = next(step for (step, _), count in zip(steps, reached, strict=True) if 2 * count >= reached[-1])
        parts.append(f"median {_latency(median)}, worst {_latency(steps[-1][0])}")
    if totals["retries"]:
        parts.append(f"retries {totals['retries']}")
    if failures := [f"{totals[code]} {code.name}" for code in Code if totals[code]]:
        parts.append(f"failures {' + '.join(failures)}")
    if blocks := totals["hits"] + totals["misses"]:
        parts.append(f"cache hits {totals['hits'] / blocks:.0%}")
    return ", ".join(parts)


def _latency(step: int) -> str:
    seconds = math.exp(step / metrics.STEPS_PER_LOG)
    return f"{seconds:.1f} s" if seconds > 0.99 else f"{seconds * 1e3:.3g} ms"
