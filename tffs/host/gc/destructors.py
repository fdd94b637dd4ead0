"""Destroying iterators and Sessions on another thread when it is not safe on this one.

The garbage collector may start inside a callback, or on a thread that does a callback's work. An iterator or a Session
that is destroyed there waits for its prefetch thread, which may be this thread or be waiting for it. So it is
destroyed on another thread, once the collection is over.
"""

import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from tffs.host.ffi import guard, internals
from tffs.host.gc import deferred_calls, detect


def finalizer(destroy: Callable[[Any], object]) -> Callable[[Any], object]:
    """Make a `__del__` that calls `destroy`. Signals wait for it, since Python ignores exceptions in a `__del__`."""
    # These names are kept in the closure, because objects are still freed after Python has cleared this module.
    is_finalizing, result = sys.is_finalizing, guard.CallbackResult

    def finalize(self: Any) -> object:
        if is_finalizing() or not _is_unsafe_here():
            destroy(self)
        else:
            deferred_calls.DeferredCall(
                "release", type(self).__name__, lambda: _after_collection(destroy, self)
            ).run_for(0)
        return result()

    guard.defer_signals_in(finalize)
    return finalize


def _is_unsafe_here() -> bool:
    if not detect.is_running_here():
        return False
    on_main_thread = threading.get_ident() == threading.main_thread().ident
    return not on_main_thread or bool(guard.innermost_callback(sys._getframe(1).f_back))


def _after_collection(destroy: Callable[[Any], object], garbage: Any) -> None:
    # Other garbage, such as a traced function, may share the handle. The last reference must be dropped here.
    while detect.is_running():
        time.sleep(0.001)
    destroy(garbage)


def install() -> None:
    session = internals.of_tensorflow("client.session", "BaseSession")
    internals.expect("__del__" in vars(session), "BaseSession has no __del__")
    session.__del__ = finalizer(session.__del__)
