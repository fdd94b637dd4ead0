"""Calling the core without keeping the caller's variables alive.

An exception that the core has handled often stays in a reference cycle, and its frames lead back to the caller's. A
file that the program then drops would not be stored until the next garbage collection. A suspended generator's frame
leads nowhere, so the call is made inside one. That generator is kept for later calls, because Python 3.12 links the
frame of a generator that ends to the caller's again.
"""

from collections.abc import Callable, Generator
from typing import Any

_Runner = Generator[None, Callable[[], None], None]

_idle_runners: list[_Runner] = []


def detached(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    results: list[Any] = []
    errors: list[BaseException] = []

    def call() -> None:
        try:
            results.append(function(*arguments, **keywords))
        except BaseException as error:
            errors.append(error)

    try:
        runner = _idle_runners.pop()
    except IndexError:
        next(runner := _run_each())
    runner.send(call)
    _idle_runners.append(runner)
    if errors:
        raise errors.pop()
    return results.pop()


def _run_each() -> _Runner:
    while True:
        (yield)()
