"""Letting Ctrl-C through when a backend stalls, and keeping a failed close from hiding it."""

import dis
import signal
import sys
import threading
import time

from tffs.core.calls import cancellation
from tffs.host.ffi import guard, internals
from tffs.host.ffi.handles import OpenFile
from tffs.host.signals import deferral

GRACE_SECONDS = 0.5
"""How long a call may go on after Ctrl-C. A healthy one ends by itself, and leaves nothing half done."""


def _on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def is_overdue() -> bool:
    """Whether this thread should give up its wait, so that Ctrl-C can arrive."""
    if not _on_main_thread():
        return False
    # Leaving a `with` block opens a GFile that was never written, and that can stall too.
    if (interrupt := leaving_with_block()) and time.monotonic() - deferral.last_ctrl_c > GRACE_SECONDS:
        deferral.raise_on_return(interrupt)
        return True
    if not (arrival := deferral.waiting.get(signal.SIGINT)):
        return False
    # A program's own handler may only set a flag and expect the call to succeed, so that takes a second Ctrl-C.
    insists = arrival.handler is signal.default_int_handler or arrival.count > 1
    return insists and time.monotonic() - arrival.at > GRACE_SECONDS


def in_flight(file: OpenFile) -> BaseException | None:
    """The exception of a signal handler that this thread is handling, if it came while `file` was open."""
    error = sys.exc_info()[1]
    raised_at = deferral.raised_at(error)
    return error if raised_at and raised_at >= file.opened_at and _on_main_thread() else None


def leaving_with_block() -> KeyboardInterrupt | None:
    """The Ctrl-C, if this callback comes from the `__exit__` that it set off in one of TensorFlow's file objects."""
    error = sys.exc_info()[1]
    if not isinstance(error, KeyboardInterrupt) or not deferral.raised_at(error) or not _on_main_thread():
        return None
    frame = guard.caller()
    while frame and frame.f_globals.get("__name__") == "tensorflow.python.lib.io.file_io":
        frame = frame.f_back
    return error if frame and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "WITH_EXCEPT_START" else None


def install() -> None:
    cancellation.watchers.append(is_overdue)
    internals.expect("WITH_EXCEPT_START" in dis.opmap, "Python leaves a with block in a new way")
