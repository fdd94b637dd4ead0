"""Keeping the Python thread state of each of TensorFlow's threads from one callback to the next.

On a thread that Python did not start, ctypes makes a thread state for each callback and destroys it afterwards, which
costs more than a read from the page cache. One `PyGILState_Ensure` with no release keeps it.

Nothing may free it when its thread ends, because that takes the GIL, and whoever joins the thread may hold the GIL. So
the states of threads that have ended are freed later, when another thread's is kept.
"""

import ctypes
import os
import sys
import threading
import weakref
from ctypes import c_int, c_ulong, c_void_p

from tffs.core import fork
from tffs.host.ffi import guard, memory

_ensure = ctypes.PYFUNCTYPE(c_int)(("PyGILState_Ensure", ctypes.pythonapi))
_current = ctypes.PYFUNCTYPE(c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_clear = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThreadState_Clear", ctypes.pythonapi))
_DELETE = ctypes.cast(ctypes.pythonapi.PyThreadState_Delete, c_void_p)


class _Kept:
    """It lives in its thread's state, so it goes away if somebody else destroys that."""

    def __init__(self) -> None:
        self.thread, self.state = threading.get_native_id(), _current()


class _ThisThread(threading.local):
    is_settled = False
    kept: _Kept


_this_thread = _ThisThread()
_kept: dict[int, weakref.ref[_Kept]] = {}
fork.in_child(_kept.clear)  # Python has destroyed the other threads' states, and this thread has a new id.


def keep() -> None:
    """Call this in a callback."""
    if _this_thread.is_settled:
        return
    _this_thread.is_settled = True
    if sys.platform == "linux" and not guard.caller() and not _has_ended(threading.get_native_id()):
        _this_thread.kept = kept = _Kept()
        _ensure()
        _kept[kept.state] = weakref.ref(kept)
        _free_those_of_ended_threads()


def _has_ended(thread: int) -> bool:
    try:
        os.getpriority(os.PRIO_PROCESS, thread)  # Linux takes a thread's id here.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _free_those_of_ended_threads() -> None:
    for state, reference in _kept.copy().items():
        if not (kept := reference()) or _has_ended(kept.thread):
            # Another thread may have freed it meanwhile, and its address may be in use again.
            is_ours = state in _kept and _kept[state] is reference
            if is_ours:
                del _kept[state]
            if is_ours and kept:
                _clear(state)
                _delete(state)


def _delete(state: int) -> None:
    """From Python 3.12 on, the thread that deletes a state loses track of its own. So a new thread does only that."""
    create = memory.function("pthread_create", c_int, c_void_p, c_void_p, c_void_p, c_void_p)
    if create(ctypes.byref(thread := c_ulong()), None, _DELETE, state) == 0:
        memory.function("pthread_join", c_int, c_ulong, c_void_p)(thread, None)
