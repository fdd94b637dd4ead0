"""Moving TensorFlow's own finalizers off the threads that it is waiting for.

The garbage collector may start inside a callback, or on a thread that serves one. An iterator or a Session that is
destroyed there waits for its prefetch thread, which may be this one. So it is destroyed on another thread, once the
collection is over.
"""

import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from tffs.host.ffi import guard, internals
from tffs.host.gc import deferred_calls, detect


def finalizer(destroy: Callable[[Any], object]) -> Callable[[Any], object]:
    """A `__del__` that calls `destroy`. It counts as a callback, so that it swallows no Ctrl-C."""
    # In the closure, because objects are still freed when Python has cleared this module.
    is_finalizing, receipt = sys.is_finalizing, guard.Receipt

    def finalize(self: Any) -> object:
        if is_finalizing() or not _is_unsafe_here():
            destroy(self)
        else:
            deferred_calls.DeferredCall(
                "release", type(self).__name__, lambda: _after_collection(destroy, self)
            ).run_for(0)
        return receipt()

    guard.count_as_callback(finalize)
    return finalize


def _is_unsafe_here() -> bool:
    if not detect.is_running_here():
        return False
    return threading.get_ident() != threading.main_thread().ident or bool(guard.innermost(sys._getframe(1).f_back))


def _after_collection(destroy: Callable[[Any], object], victim: Any) -> None:
    # Other garbage, such as a traced function, may share the handle, and must not be the last to let go of it.
    while detect.is_running():
        time.sleep(0.001)
    destroy(victim)


def install() -> None:
    session = internals.of_tensorflow("client.session", "BaseSession")
    internals.expect("__del__" in vars(session), "BaseSession has no __del__")
    session.__del__ = finalizer(session.__del__)
