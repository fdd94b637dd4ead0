"""Stopping TensorFlow's threads before Python ends them.

Once finalization has begun, CPython ends any other thread that asks for the GIL. Ending one of TensorFlow's unwinds
through C++, which aborts the process. So they are put to sleep for good while that is still possible. The
latest versions of Python, such as 3.14, do the same themselves.
"""

import contextlib
import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tffs.core.calls import cancellation
from tffs.host.ffi import guard, handles

_LONGEST_WAIT = 2.0
_POLL_SECONDS = 0.01
_IDLE_POLLS = 3

parked: set[int] = set()
"""The threads that have been put to sleep."""


def stop_other_threads(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that any thread but this one sleeps for ever instead. The wrapper works during teardown."""
    own_thread, get_ident, asleep, pause = threading.get_ident(), threading.get_ident, parked, ctypes.CDLL(None).pause

    def call_or_sleep(*arguments: Any, **keywords: Any) -> Any:
        while get_ident() != own_thread:
            asleep.add(get_ident())
            pause()
        return function(*arguments, **keywords)

    return call_or_sleep


def park(pipelines_are_live: bool) -> None:
    """Put to sleep every other thread that enters a callback or waits in one, and wait until none is still busy."""
    handles.fast_writers.clear()
    guard.switch_to_teardown(stop_other_threads)
    cancellation.watchers.insert(0, stop_other_threads(lambda: False))
    until, idle = time.monotonic() + _LONGEST_WAIT, 0
    while idle < _IDLE_POLLS and time.monotonic() < until:
        time.sleep(_POLL_SECONDS)
        # A thread that is computing, such as one that decodes an image, may be on its way to the next file.
        idle = 0 if _is_any_in_a_callback() or (pipelines_are_live and _is_any_computing()) else idle + 1


def _is_any_in_a_callback() -> bool:
    ignored = parked | {threading.get_ident()}
    return any(guard.innermost_callback(top) for thread, top in sys._current_frames().items() if thread not in ignored)


def _is_any_computing() -> bool:
    """Return whether a thread that Python did not start is running. Outside Linux the answer is always False."""
    python_threads = {thread.native_id for thread in threading.enumerate() if not thread.name.startswith("Dummy-")}
    with contextlib.suppress(OSError):
        for name in os.listdir("/proc/self/task"):
            with contextlib.suppress(OSError):
                state = Path(f"/proc/self/task/{name}/stat").read_bytes().rpartition(b") ")[2][:1]
                if state == b"R" and int(name) not in python_threads and int(name) != threading.get_native_id():
                    return True
    return False
