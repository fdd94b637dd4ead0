"""Keeping a plugin's `async def` methods callable as plain ones.

tffs itself needs none of this. But programs call the built-in plugins' methods, and subclasses call them through
`super()`, and a `put` that only returned a coroutine would store nothing.
"""

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from tffs.core.calls import event_loop

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Coroutine[Any, Any, Any]])

_inline: set[object] = set()


def blocks_off_loop(plugin: type[T]) -> type[T]:
    """On the core's loop, a public `async def` method is awaited as usual. Anywhere else it returns its result."""
    for name, method in list(vars(plugin).items()):
        if inspect.iscoroutinefunction(method) and not name.startswith("_"):
            setattr(plugin, name, _blocking(method, _run_here if method in _inline else event_loop.wait_for))
    return plugin


def inline(method: Method) -> Method:
    """Mark a method that suspends only inside `on_loop`, so that the rest of it can run on its caller's thread.

    A trip to the loop's thread and back costs more than a small request, and all trips share that one thread.
    """
    _inline.add(method)
    return method


async def on_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    return await coroutine if event_loop.is_current() else event_loop.wait_for(coroutine)


def _blocking(method: Callable[..., Any], run: Callable[[Any], Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        coroutine = method(*arguments, **keywords)
        return coroutine if event_loop.is_current() else run(coroutine)

    return call


def _run_here(coroutine: Coroutine[Any, Any, T]) -> Any:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("an inline method suspended outside on_loop")
