"""Keeping Python's signal handlers out of callbacks.

Python runs a handler wherever the main thread happens to be. Inside a callback its exception would be lost, or would
fail one of a record's three appends, and a handler that saves an iterator would wait for a lock that its own thread
holds. So every handler is wrapped, and one that falls in a callback waits until TensorFlow has returned to Python,
which is when it would run on native files.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import ctypes
import functools
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from tffs.core import fork
from tffs.host.ffi import guard, internals, memory
from tffs.host.signals import error_constructors

Handler = Callable[[int, FrameType | None], object]

_DEEPEST = 4
_RAISED_AT = "_tffs_raised_at"
_interrupt_main: Callable[..., None] = _thread.interrupt_main
_set_handler, _get_handler = _signal.signal, _signal.getsignal


@dataclass
class Arrival:
    handler: Handler
    at: float
    count: int = 0


waiting: dict[int, Arrival] = guard.waiting

last_ctrl_c = 0.0
"""When a handler last raised `KeyboardInterrupt`."""

_deciding = False
_depth = 0
_in_bell = False
_wrapped = False


class _Deferred:
    def __init__(self, handler: Handler) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        arrival = waiting.setdefault(number, Arrival(self.handler, time.monotonic()))
        if not (_in_bell and arrival.count):  # There tffs itself repeats the signal.
            arrival.count += 1
        _dispatch(frame)


class _Bell:
    """CPython asks for its truth on the main thread, at the first safe point after `_ring()`."""

    def __bool__(self) -> bool:
        if not _wrapped:
            _wrap_existing()
        _dispatch(sys._getframe().f_back, by_bell=True)
        return False


_bell = _Bell()
_ring: Callable[[], object]


def _dispatch(frame: FrameType | None, by_bell: bool = False) -> None:
    global _deciding, _depth, _in_bell, last_ctrl_c
    # Otherwise a storm of signals would recurse without end. The call that is under way sees to what is waiting.
    if _deciding or _depth >= _DEEPEST or not waiting:
        return
    _deciding = True
    try:
        if not (inside := guard.innermost(frame)):
            _disarm()
            # All are taken out at once, so that one that waits its turn does not cancel the calls of another's handler.
            due = [(number, waiting.pop(number)) for number in sorted(waiting)]
    finally:
        _deciding = False
    if inside:
        # No Python frame may run between the callback's end and the ring, or the bell would sound too early.
        # One bell cannot sound inside another, so a handler that the bell runs gets its signals raised again instead.
        again = functools.partial(_interrupt_main, next(iter(waiting)))
        guard.Receipt.__del__ = staticmethod(again if _in_bell else _ring)  # type: ignore[attr-defined]
        return
    was_in_bell, depth = _in_bell, _depth
    try:
        _in_bell, _depth = was_in_bell or by_bell, depth + 1
        while due:
            number, arrival = due.pop(0)
            arrival.handler(number, frame)
    except BaseException as error:
        vars(error).setdefault(_RAISED_AT, time.monotonic())
        if isinstance(error, KeyboardInterrupt):
            last_ctrl_c = time.monotonic()
        if not error_constructors.raise_in_caller(frame, error):
            raise
    finally:
        waiting.update(due)
        _in_bell, _depth = was_in_bell, depth
        if waiting:
            _ring()


def _disarm() -> None:
    if "__del__" in vars(guard.Receipt):
        del guard.Receipt.__del__  # type: ignore[attr-defined]


def raised_at(error: BaseException | None) -> float | None:
    """When a signal handler raised `error`, or None if none did."""
    return getattr(error, _RAISED_AT, None)


def raise_on_return(error: BaseException) -> None:
    """From a callback on the main thread: raise `error` as soon as TensorFlow has returned to Python."""

    def handler(number: int, frame: FrameType | None) -> None:
        raise error

    waiting.setdefault(signal.SIGINT, Arrival(handler, time.monotonic()))
    _dispatch(sys._getframe())


def _unwrapped(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Deferred) else handler


@functools.wraps(_set_handler)
def _set_deferred(number: int, handler: Any, /) -> Any:
    return _unwrapped(_set_handler(number, _Deferred(handler) if callable(handler) else handler))


@functools.wraps(_get_handler)
def _get_unwrapped(number: int, /) -> Any:
    return _unwrapped(_get_handler(number))


def _wrap_existing() -> None:
    global _wrapped
    _wrapped = True
    sigaction, action = ctypes.PyDLL(None).sigaction, ctypes.create_string_buffer(512)
    for number in signal.valid_signals():
        handler = _get_handler(number)
        if callable(handler) and not isinstance(handler, _Deferred):
            # Setting a handler would undo `siginterrupt`, and displace a C handler such as faulthandler's.
            sigaction(number, None, action)
            _set_deferred(number, handler)
            sigaction(number, action, None)


def _forget() -> None:
    waiting.clear()
    _disarm()


def install() -> None:
    global _ring
    internals.expect(vars(signal).get("_signal") is _signal, "signal does not call _signal")
    add_pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    is_true = ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p).value
    memory.keep_forever(_bell)
    _ring = functools.partial(add_pending_call(("Py_AddPendingCall", ctypes.pythonapi)), is_true, id(_bell))
    _check_receipts()
    _signal.signal, _signal.getsignal = _set_deferred, _get_unwrapped
    fork.in_child(_forget)
    if threading.current_thread() is threading.main_thread():
        _wrap_existing()
    else:
        _ring()  # Only the main thread may set a handler.


def _check_receipts() -> None:
    dropped: list[None] = []
    probe = type("Probe", (), {"__del__": staticmethod(functools.partial(dropped.append, None))})
    ctypes.CFUNCTYPE(None)(lambda: probe())()
    internals.expect(dropped, "ctypes keeps the result of a callback")
