"""Making the process fail when the exit has lost a file, so that a scheduler sees the loss.

Python has chosen the status before the exit begins, and offers no way to read or change it. So the code that the
program passes to `sys.exit` is noted, and a handler of the C library exits again once Python has closed its own files.
"""

import ctypes
import functools
import sys
from typing import NoReturn

_LOSS = 120
"""The status that Python itself gives when it cannot flush standard output at exit."""

_own_status = 0


def fail() -> None:
    """End with the program's own status if that is known to be a failure, and otherwise with `_LOSS`."""
    if not ended_by_exception():
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc.exit, ctypes.c_void_p(_own_status or _LOSS), None)


def ended_by_exception() -> bool:
    # Interactive shells and test runners also leave their last exception here.
    traceback = getattr(sys, "last_traceback", None)
    if traceback is None or hasattr(sys, "ps1"):
        return False
    return traceback.tb_frame.f_globals.get("__name__") in ("__main__", "runpy")


def install() -> None:
    original = sys.exit

    @functools.wraps(original)
    def exit_and_note(code: str | int | None = None, /) -> NoReturn:
        global _own_status
        _own_status = code % 256 if isinstance(code, int) else int(code is not None)
        original(code)

    sys.exit = exit_and_note
