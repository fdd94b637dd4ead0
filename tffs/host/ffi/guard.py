"""The wrappers around every callback from TensorFlow, which keep exceptions from escaping into C."""

import ctypes
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from tffs.host.ffi import memory

Body = Callable[..., Any]
Failure = Callable[[BaseException, tuple[Any, ...]], Any]

pending_signals: dict[int, Any] = {}
"""The signals whose handlers wait for a callback to end, by number. signals/deferral.py maintains it."""

_callback_code: set[CodeType] = set()
_teardown_switches: list[Callable[[Callable[[Body], Body]], None]] = []


class CallbackResult:
    """What a callback returns. ctypes drops it just after the callback, which is how signal deferral sees the end."""

    __slots__ = ()


class _IntResult(int, CallbackResult):
    __slots__ = ()


def guard(prototype: Any, body: Body, failed: Failure, teardown_body: Body) -> Any:
    """Make a C function pointer that runs `body`. If that raises, the result is `failed(error, arguments)`.

    `teardown_body` takes the place of `body` while Python tears itself down, so it must use no global name.
    """
    # The wrapper also runs during teardown, so it keeps these names in its closure.
    int_result, any_exception = _IntResult, BaseException

    def guarded(*arguments: Any) -> object:
        try:
            result = body(*arguments)
        except any_exception as error:
            result = failed(error, arguments)
        return int_result(result or 0)

    def switch(wrap: Callable[[Body], Body]) -> None:
        nonlocal body
        body = wrap(teardown_body)

    _teardown_switches.append(switch)
    return _callback(prototype, guarded)


def guard_append(prototype: Any, guarded_slot: Any, fast_writers: dict[int, Any]) -> Any:
    """Make an `append` slot that copies small writes straight into the buffer, and leaves others to `guarded_slot`.

    One TFRecord is three appends, so this single frame sets the speed of writing small records.
    """
    slow = guarded_slot.function
    space, pending, result, misses = memory.ADDRESS_SPACE, pending_signals, CallbackResult, (KeyError, MemoryError)

    def guarded(handle: int, address: int, size: int, status: int) -> object:
        try:
            writer = fast_writers[handle]
            gathered = writer.gathered
            if len(gathered) + size <= writer.room:
                gathered += space[address : address + size]
                # Only a pending signal needs a result. Python runs no handler between this test and the return.
                return pending and result()
        except misses:
            pass
        return slow(handle, address, size, status)

    # Plain integers convert faster than pointers.
    return ctypes.cast(_callback(ctypes.CFUNCTYPE(None, *[ctypes.c_ssize_t] * 4), guarded), prototype)


def _callback(prototype: Any, function: Body) -> Any:
    defer_signals_in(function)
    callback = prototype(function)
    callback.function = function
    # TensorFlow may call it after Python has begun to clear its modules.
    memory.keep_forever(callback)
    return callback


def defer_signals_in(function: Body) -> None:
    """Treat `function` as a callback, so that signal handlers wait for it. It must return a `CallbackResult`."""
    _callback_code.add(function.__code__)


def switch_to_teardown(wrap: Callable[[Body], Body]) -> None:
    """Make every callback run `wrap(teardown_body)`. This also lets go of the plugins, so Python can free them."""
    for switch in _teardown_switches:
        switch(wrap)


def innermost_callback(frame: FrameType | None) -> FrameType | None:
    """Return the frame of the callback that `frame` is running inside, or None if there is none."""
    while frame and frame.f_code not in _callback_code:
        frame = frame.f_back
    return frame


def caller() -> FrameType | None:
    """Return the Python frame whose call into TensorFlow led to this callback. TensorFlow's threads have none."""
    frame = innermost_callback(sys._getframe())
    return frame and frame.f_back
