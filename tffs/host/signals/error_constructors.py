"""Raising a signal handler's exception in place of an error that TensorFlow is just constructing.

When a call into TensorFlow fails, the first Python code to run is the constructor of its exception, so a deferred
handler runs there. Before Python 3.12, pybind11 turns an exception from that constructor into a RuntimeError. In 3.12
a debugger's trace function runs even earlier, and an exception from there detaches the debugger. So the handler's
exception is raised one step later, in the frame that made the call, by a trace function that lasts for one event.
"""

import sys
from types import FrameType
from typing import Any, NoReturn

_MODULES = ("tensorflow.python.framework.errors_impl", "tensorflow.python.eager.core")


def raise_in_caller(frame: FrameType | None, error: BaseException) -> bool:
    """If `frame` is inside such a constructor, arrange for its caller to raise `error`, and return True."""
    if sys.version_info >= ((3, 13) if sys.gettrace() else (3, 12)):
        return False
    caller = None
    while frame:
        if frame.f_code.co_name == "__init__" and frame.f_globals.get("__name__") in _MODULES:
            caller = frame.f_back
        frame = frame.f_back
    if caller is None:
        return False
    target, tracer, frame_tracer = caller, sys.gettrace(), caller.f_trace

    class RaiseOnce:
        @staticmethod
        def __call__(*_: Any) -> NoReturn:
            raise error

        def __del__(self) -> None:
            # Python drops a trace function that raises, and turns tracing off. A debugger must get it back.
            sys.settrace(tracer)
            target.f_trace = frame_tracer

    target.f_trace = RaiseOnce()
    sys.settrace(lambda *_: None)
    return True
