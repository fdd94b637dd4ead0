"""Shortening Python's switch interval while tffs moves data.

Each read needs the GIL a few times, and beside a busy Python thread it waits one switch interval for it every time,
which is 5 ms by default. A shorter interval costs other threads almost nothing. It is put back about a second after the
last read or write. An interval that the program has set is left alone. `TFFS_SWITCH_INTERVAL=off` turns this off.
"""

import _thread
import math
import os
import sys
import time

from tffs.core import fork
from tffs.core.calls import tasks
from tffs.core.truth import truth_of

_DEFAULT, _SHORT = 0.005, 0.0001
_IDLE_SECONDS = 1.0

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
    _replace(_DEFAULT, _SHORT)
    try:
        _thread.start_new_thread(_restore_when_idle, ())
    except RuntimeError:  # No thread can start, as during Python 3.12's exit.
        _replace(_SHORT, _DEFAULT)


def _restore_when_idle() -> None:
    global _is_moving
    while _is_moving or any(task.token.seconds_left > 0 for task in tasks.running.copy()):
        _is_moving = False
        time.sleep(_IDLE_SECONDS)
    _restore()


def _restore() -> None:
    if _watching.locked():
        _replace(_SHORT, _DEFAULT)
        _watching.release()


def _replace(expected: float, seconds: float) -> None:
    if math.isclose(sys.getswitchinterval(), expected, rel_tol=0.01):
        sys.setswitchinterval(seconds)


fork.in_child(_restore)
