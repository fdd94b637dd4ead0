"""Letting a coroutine run on its caller's thread until it needs the event loop.

A trip to the loop's thread and back costs more than a small request on libcurl, and all trips share that one thread.
"""

import asyncio
import functools
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")


def begins_inline(method: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
    """For an `async def` method that awaits `move_to_loop` before anything that can suspend it.

    Called on another thread, it returns its result, or else the rest of its work, which tffs then awaits on the loop.
    """

    @functools.wraps(method)
    def begin(*arguments: Any) -> Any:
        coroutine = method(*arguments)
        if runs_on_loop():
            return coroutine
        try:
            coroutine.send(None)
        except StopIteration as end:
            return end.value
        return _resume(coroutine)

    return begin


@types.coroutine
def _resume(coroutine: Any) -> Generator[Any, Any, Any]:
    return (yield from coroutine)  # `await` refuses a coroutine that has begun.


def runs_on_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


async def move_to_loop() -> None:
    if not runs_on_loop():
        await asyncio.sleep(0)  # It suspends the coroutine, and needs no loop for that.


async def on_thread(function: Callable[..., T], *arguments: Any) -> T:
    """As `asyncio.to_thread`. Even if it is cancelled it waits for the function, which may be using a buffer."""
    work = asyncio.ensure_future(asyncio.to_thread(function, *arguments))
    try:
        return await asyncio.shield(work)
    finally:
        if not work.done():
            await asyncio.gather(work, return_exceptions=True)
