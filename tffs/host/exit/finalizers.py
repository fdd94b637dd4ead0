"""Running `weakref.finalize` callbacks after the last files are published.

Client libraries close their connections that way, from an `atexit` handler that may come before the program's own.
"""

import atexit
import weakref
from collections.abc import Callable
from typing import Any

from tffs.host.ffi import internals

_postponed: Callable[[], object] = lambda: None  # noqa: E731


def run() -> None:
    _postponed()


def install() -> None:
    global _postponed
    finalize: Any = weakref.finalize
    internals.expect(hasattr(finalize, "_exitfunc"), "weakref.finalize has no _exitfunc")
    internals.expect(hasattr(finalize, "_registered_with_atexit"), "weakref.finalize has no _registered_with_atexit")
    atexit.unregister(finalize._exitfunc)
    finalize._registered_with_atexit = True
    _postponed = finalize._exitfunc
