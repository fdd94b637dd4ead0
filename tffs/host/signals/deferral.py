"""Keeping Python's signal handlers out of callbacks.

Python runs a signal handler wherever the main thread happens to be, which may be inside a callback from TensorFlow to
tffs. There the handler's exception would be lost, or would fail one of the three appends that make a record. A handler
that saves an iterator would wait for a lock that its own thread holds. So every handler is wrapped, and one that
falls inside a callback is put off until TensorFlow has returned to Python, which is when it runs on native files.

States. Every signal is first entered in `pending`, and `_dispatch` then looks at the main thread's stack:

1. Deferred: a callback is on the stack. `_dispatch` gives the class of the callbacks' results a `__del__`.
2. Scheduled: the callback has returned and ctypes has dropped its result, whose `__del__` has asked CPython for a
   pending call. CPython makes that call when the main thread next runs Python code, and it runs `_dispatch` again.
   If that code is another callback, the signal is deferred once more.
3. Running: no callback is on the stack. `_dispatch` takes the signals out of `pending` and calls their handlers.

Invariants:

- A program's handler never runs with a callback on the stack, and all of this happens on the main thread.
- A signal is never dropped. While `pending` holds one, it is deferred or scheduled, or a `_dispatch` is under way
  that will schedule it. As in Python itself, repeats of a signal that is still pending run its handler once.
- The `__del__` consists of C functions only. Python code there would set off the pending call at once, while
  TensorFlow is still on the C stack.

Example. A program calls `writer.write(record)`, for which TensorFlow makes three `append` callbacks, and Ctrl-C comes
during the first. The signal is deferred, and that append ends normally. The pending call then runs at the start of the
second append, finds a callback, and defers the signal again, as it does in the third. When `write` has returned, the
pending call finds no callback and runs the handler. The program gets `KeyboardInterrupt`, and the record is whole.

The exit counts as one long callback, since a handler that raised there would drop the files that are being published.
It lets handlers run only inside `let_through`.

If the callback is stalled, ctrl_c.py sees the signal in `pending` and cancels the wait, so that the callback returns.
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

_MAX_NESTING = 4
_RAISED_AT = "_tffs_raised_at"
_interrupt_main: Callable[..., None] = _thread.interrupt_main
_set_handler, _get_handler = _signal.signal, _signal.getsignal


@dataclass
class PendingSignal:
    handler: Handler
    first_seen: float
    count: int = 0


pending: dict[int, PendingSignal] = guard.pending_signals

last_ctrl_c = 0.0
"""The time, by `time.monotonic`, at which a handler last raised `KeyboardInterrupt`."""

_is_inspecting_stack = False
_depth = 0
_in_pending_call = False
_wrapped = False


class _DeferringHandler:
    def __init__(self, handler: Handler) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        entry = pending.setdefault(number, PendingSignal(self.handler, time.monotonic()))
        if not (_in_pending_call and entry.count):  # Otherwise it may be `_dispatch` that sent it again.
            entry.count += 1
        _dispatch(frame)


class _PendingCall:
    """CPython's pending call is `PyObject_IsTrue` of this object. Unlike a ctypes callback, that can raise."""

    def __bool__(self) -> bool:
        if not _wrapped:
            _wrap_existing()
        _dispatch(sys._getframe().f_back, from_pending_call=True)
        return False


_pending_call = _PendingCall()
_schedule_dispatch: Callable[[], object]


def _dispatch(frame: FrameType | None, from_pending_call: bool = False) -> None:
    global _is_inspecting_stack, _depth, _in_pending_call, last_ctrl_c
    # A flood of signals would otherwise recurse without end. The outer call deals with whatever is still pending.
    if _is_inspecting_stack or _depth >= _MAX_NESTING or not pending:
        return
    _is_inspecting_stack = True
    try:
        if not (inside := _must_wait(frame)):
            _remove_destructor()
            # Take them all now. A Ctrl-C that stayed in `pending` would cancel the I/O of an earlier signal's handler.
            due = [(number, pending.pop(number)) for number in sorted(pending)]
    finally:
        _is_inspecting_stack = False
    if inside:
        # Python does not run a pending call while another is running. So if this callback was made by a handler
        # that a pending call is running, the signal is sent again instead.
        then = functools.partial(_interrupt_main, next(iter(pending))) if _in_pending_call else _schedule_dispatch
        guard.CallbackResult.__del__ = staticmethod(then)  # type: ignore[attr-defined]
        return
    was_in_pending_call, depth = _in_pending_call, _depth
    try:
        _in_pending_call, _depth = was_in_pending_call or from_pending_call, depth + 1
        while due:
            number, entry = due.pop(0)
            entry.handler(number, frame)
    except BaseException as error:
        vars(error).setdefault(_RAISED_AT, time.monotonic())
        if isinstance(error, KeyboardInterrupt):
            last_ctrl_c = time.monotonic()
        if not error_constructors.raise_in_caller(frame, error):
            raise
    finally:
        pending.update(due)
        _in_pending_call, _depth = was_in_pending_call, depth
        if pending:
            _schedule_dispatch()


def _must_wait(frame: FrameType | None) -> bool:
    callback = guard.innermost_callback(frame)
    while callback and frame and frame is not callback:
        if frame.f_code is let_through.__code__:
            return False
        frame = frame.f_back
    return callback is not None


def let_through(function: Callable[[], object]) -> None:
    """Run the handlers that are pending, and then `function`, which a signal may interrupt as it does any code."""
    try:
        if threading.current_thread() is threading.main_thread():
            _dispatch(sys._getframe())
    finally:
        function()


def _remove_destructor() -> None:
    if "__del__" in vars(guard.CallbackResult):
        del guard.CallbackResult.__del__  # type: ignore[attr-defined]


def raised_at(error: BaseException | None) -> float | None:
    """Return the time at which a signal handler raised `error`, or None if no handler did."""
    return getattr(error, _RAISED_AT, None)


def raise_on_return(error: BaseException) -> None:
    """Raise `error` as soon as TensorFlow has returned to Python. Call this in a callback on the main thread."""

    def handler(number: int, frame: FrameType | None) -> None:
        raise error

    pending.setdefault(signal.SIGINT, PendingSignal(handler, time.monotonic()))
    _dispatch(sys._getframe())


def _unwrapped(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _DeferringHandler) else handler


@functools.wraps(_set_handler)
def _set_wrapped(number: int, handler: Any, /) -> Any:
    return _unwrapped(_set_handler(number, _DeferringHandler(handler) if callable(handler) else handler))


@functools.wraps(_get_handler)
def _get_unwrapped(number: int, /) -> Any:
    return _unwrapped(_get_handler(number))


def _wrap_existing() -> None:
    global _wrapped
    _wrapped = True
    sigaction, action = ctypes.PyDLL(None).sigaction, ctypes.create_string_buffer(512)
    for number in signal.valid_signals():
        handler = _get_handler(number)
        if callable(handler) and not isinstance(handler, _DeferringHandler):
            # Save and restore the C-level action, which may be faulthandler's or have `siginterrupt` set.
            sigaction(number, None, action)
            _set_wrapped(number, handler)
            sigaction(number, action, None)


def forget_pending() -> None:
    pending.clear()
    _remove_destructor()


def install() -> None:
    global _schedule_dispatch
    internals.expect(vars(signal).get("_signal") is _signal, "signal does not call _signal")
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    add_pending_call = prototype(("Py_AddPendingCall", ctypes.pythonapi))
    is_true = ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p).value
    memory.keep_forever(_pending_call)
    _schedule_dispatch = functools.partial(add_pending_call, is_true, id(_pending_call))
    _check_results_are_dropped()
    _signal.signal, _signal.getsignal = _set_wrapped, _get_unwrapped
    fork.in_child(forget_pending)
    if threading.current_thread() is threading.main_thread():
        _wrap_existing()
    else:
        _schedule_dispatch()  # Only the main thread may set handlers, so the pending call wraps them.


def _check_results_are_dropped() -> None:
    dropped: list[None] = []
    probe = type("Probe", (), {"__del__": staticmethod(functools.partial(dropped.append, None))})
    ctypes.CFUNCTYPE(None)(lambda: probe())()
    internals.expect(dropped, "ctypes keeps the result of a callback")
