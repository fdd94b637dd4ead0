"""The wrappers around every callback, which let no exception into C."""

import ctypes
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from tffs.host.ffi import memory

Body = Callable[..., Any]
Failure = Callable[[BaseException, tuple[Any, ...]], Any]

waiting: dict[int, Any] = {}
"""The signals whose handlers wait for a callback to end, by number. `signals` keeps it."""

_codes: set[CodeType] = set()
_retirements: list[Callable[[Callable[[Body], Body]], None]] = []


class Receipt:
    """What a callback returns. ctypes drops it after our last frame has gone, which `signals` makes use of."""

    __slots__ = ()


class _Number(int, Receipt):
    __slots__ = ()


def guard(prototype: Any, body: Body, failed: Failure, late: Body) -> Any:
    """A C function pointer that runs `body`. If that raises, the result is `failed(error, arguments)`.

    `late` takes the place of `body` while Python tears itself down, so it must use no global name.
    """
    # Held in the closure for the same reason.
    number, anything = _Number, BaseException

    def guarded(*arguments: Any) -> object:
        try:
            result = body(*arguments)
        except anything as error:
            result = failed(error, arguments)
        return number(result or 0)

    def retire(wrap: Callable[[Body], Body]) -> None:
        nonlocal body
        body = wrap(late)

    _retirements.append(retire)
    return _callback(prototype, guarded)


def guard_append(prototype: Any, checked: Any, gatherers: dict[int, Any]) -> Any:
    """A way round the guarded `append` slot `checked`, for bytes that fit in a writer's buffer.

    One TFRecord is three appends, so this single frame sets the speed of writing small records.
    """
    slow = checked.function
    everything, due, receipt, misses = memory.EVERYTHING, waiting, Receipt, (KeyError, MemoryError)

    def guarded(handle: int, address: int, size: int, status: int) -> object:
        try:
            writer = gatherers[handle]
            gathered = writer.gathered
            if len(gathered) + size <= writer.room:
                gathered += everything[address : address + size]
                return due and receipt()  # No handler can run between this test and the return.
        except misses:
            pass
        return slow(handle, address, size, status)

    # Plain integers convert faster than pointers.
    return ctypes.cast(_callback(ctypes.CFUNCTYPE(None, *[ctypes.c_ssize_t] * 4), guarded), prototype)


def _callback(prototype: Any, function: Body) -> Any:
    count_as_callback(function)
    callback = prototype(function)
    callback.function = function
    # TensorFlow may call it after Python has begun to clear its modules.
    memory.keep_forever(callback)
    return callback


def count_as_callback(function: Body) -> None:
    """Signal handlers wait while `function` runs. It must return a `Receipt`."""
    _codes.add(function.__code__)


def retire_all(wrap: Callable[[Body], Body]) -> None:
    """Give every callback the body `wrap(late)`. This also lets go of the plugins, so that Python can free them."""
    for retire in _retirements:
        retire(wrap)


def innermost(frame: FrameType | None) -> FrameType | None:
    """The nearest callback on the stack that ends at `frame`."""
    while frame and frame.f_code not in _codes:
        frame = frame.f_back
    return frame


def caller() -> FrameType | None:
    """The Python frame whose call into TensorFlow led to this callback. TensorFlow's own threads have none."""
    frame = innermost(sys._getframe())
    return frame and frame.f_back
