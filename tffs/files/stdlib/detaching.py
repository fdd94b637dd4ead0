"""Calling the core without keeping the caller's variables alive.

An exception that the core has handled often stays in a reference cycle, and its frames lead back to the caller's. A
file that the program then drops would not be stored until the next garbage collection. A suspended generator's frame
leads nowhere, so the call is made inside one.
"""

from collections.abc import Callable, Iterator
from typing import Any


def detached(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    results: list[Any] = []
    errors: list[BaseException] = []

    def call() -> Iterator[None]:
        try:
            results.append(function(*arguments, **keywords))
        except BaseException as error:
            errors.append(error)
        yield

    next(call())
    if errors:
        raise errors.pop()
    return results.pop()
