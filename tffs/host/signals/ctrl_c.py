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
"""How long a call may go on after Ctrl-C. A healthy call ends within this time, and so leaves nothing half done."""


def _on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def should_cancel() -> bool:
    """Return whether this thread should stop waiting for a plugin, so that Ctrl-C can reach the program."""
    if not _on_main_thread():
        return False
    # When Ctrl-C leaves a `with` block, `__exit__` opens a GFile that is not open yet, and that can stall too.
    if (interrupt := leaving_with_block()) and time.monotonic() - deferral.last_ctrl_c > GRACE_SECONDS:
        deferral.raise_on_return(interrupt)
        return True
    if not (entry := deferral.pending.get(signal.SIGINT)):
        return False
    # A program's own handler may just set a flag and expect the call to succeed. It takes a second Ctrl-C to cancel.
    wants_to_stop = entry.handler is signal.default_int_handler or entry.count > 1
    return wants_to_stop and time.monotonic() - entry.first_seen > GRACE_SECONDS


def being_handled(file: OpenFile) -> BaseException | None:
    """Return the exception that this thread is handling, if a signal handler raised it after `file` was opened."""
    error = sys.exc_info()[1]
    raised_at = deferral.raised_at(error)
    return error if raised_at and raised_at >= file.opened_at and _on_main_thread() else None


def leaving_with_block() -> KeyboardInterrupt | None:
    """Return the `KeyboardInterrupt` that is leaving a `with` block, if that block's `__exit__` made this callback."""
    error = sys.exc_info()[1]
    if not isinstance(error, KeyboardInterrupt) or not deferral.raised_at(error) or not _on_main_thread():
        return None
    frame = guard.caller()
    while frame and frame.f_globals.get("__name__") == "tensorflow.python.lib.io.file_io":
        frame = frame.f_back
    return error if frame and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "WITH_EXCEPT_START" else None


def install() -> None:
    cancellation.watchers.append(should_cancel)
    internals.expect("WITH_EXCEPT_START" in dis.opmap, "Python leaves a with block in a new way")
