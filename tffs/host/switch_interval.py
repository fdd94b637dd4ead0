"""Shortening Python's switch interval while tffs moves data.

Each read needs the GIL a few times, and beside a busy Python thread it waits one switch interval for it every time,
which is 5 ms by default. The interval is put back about a second after the last read or write. One that the program has
set is left alone. `TFFS_SWITCH_INTERVAL=off` turns this off.

Every thread that waits for the GIL wakes once in each interval. With dozens of them, waking would take the processor
from the thread that holds the GIL, so the interval grows again for as long as the process wakes that often.
"""

import _thread
import math
import os
import resource
import sys
import time

from tffs.core import fork
from tffs.core.calls import tasks
from tffs.core.truth import truth_of

_DEFAULT, _SHORT = 0.005, 0.0001
_IDLE_SECONDS, _TICK_SECONDS = 1.0, 0.05
_MOST_WAKINGS = 25_000
"""For each second of processor time. One waking costs 5 to 10 microseconds."""

_interval = _DEFAULT
"""What tffs last set. Any other value is the program's own."""
_is_moving = False
_watching = _thread.allocate_lock()
"""Taken by the thread that starts the watcher, and released when that ends. Nobody waits for it."""


def data_is_moving() -> None:
    global _is_moving
    _is_moving = True
    if _watching.locked() or not _watching.acquire(blocking=False):  # Every read comes here, and `locked` is cheaper.
        return
    if truth_of(os.environ.get("TFFS_SWITCH_INTERVAL", "")) is False:
        return
    _set(_SHORT)
    try:
        _thread.start_new_thread(_watch, ())
    except RuntimeError:  # No thread can start, as during Python 3.12's exit.
        _set(_DEFAULT)


def _watch() -> None:
    """Fit the interval to the number of waiting threads, and put it back when tffs is idle."""
    global _is_moving
    moved_at = time.monotonic()
    while time.monotonic() - moved_at < _IDLE_SECONDS:
        _is_moving = False
        wakings, seconds = _usage()
        time.sleep(_TICK_SECONDS)
        if _is_moving or any(task.token.seconds_left > 0 for task in tasks.running.copy()):
            moved_at = time.monotonic()
        wakings_now, seconds_now = _usage()
        _set(_fitted(_interval, wakings_now - wakings, seconds_now - seconds))
    _restore()


def _usage() -> tuple[int, float]:
    """How often the threads of this process have gone to sleep, and the processor time that they have used."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw, time.process_time()


def _fitted(interval: float, wakings: int, processor_seconds: float) -> float:
    """The next interval. It falls by half at most, since a crowd of threads that has paused soon comes back."""
    excess = wakings / (_MOST_WAKINGS * max(processor_seconds, _TICK_SECONDS / 10))
    return min(max(interval * max(excess, 0.5), _SHORT), _DEFAULT)


def _restore() -> None:
    if _watching.locked():
        _set(_DEFAULT)
        _watching.release()


def _set(seconds: float) -> None:
    global _interval
    if math.isclose(sys.getswitchinterval(), _interval, rel_tol=0.02):
        sys.setswitchinterval(seconds)
        _interval = seconds


fork.in_child(_restore)
