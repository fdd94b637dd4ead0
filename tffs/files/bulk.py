"""Doing one thing to many files at once, where a failure for one must not keep the others from being done."""

import errno
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from tffs.core.calls import tasks
from tffs.core.calls.cancellation import POLL_SECONDS
from tffs.errors import TRANSIENT, code_of

T = TypeVar("T")
U = TypeVar("U")

WIDTH = 2 * tasks.WIDTH
"""How many files are worked on at once. Each spends only a part of its time in a request."""

_CLEAN_UP_SECONDS = 10


def attempt_each(function: Callable[[T], U], items: Iterable[T]) -> tuple[dict[T, U], dict[T, OSError]]:
    """The results and the failures, each by its item and in the items' order.

    In an outage every item would spend a whole retry budget, so the rest fail untried once a full round has failed.
    After Ctrl-C, this waits for the items that were begun to clean up after themselves.
    """
    results: dict[T, U] = {}
    failures: dict[T, OSError] = {}
    begun: set[T] = set()
    outage: list[OSError] = []

    def attempt(item: T) -> None:
        if len(outage) >= WIDTH:
            failures[item] = OSError(outage[0].errno, "it was not tried, because the store is failing", str(item))
            return
        try:
            begun.add(item)
            results[item] = function(item)
            if len(outage) < WIDTH:
                outage.clear()
        except OSError as error:
            if error.errno == errno.ECANCELED:
                raise
            failures[item] = error
            outage.extend([error] if code_of(error) in TRANSIENT else [])
        finally:
            begun.discard(item)

    items = list(dict.fromkeys(items))
    try:
        tasks.each(attempt, items, WIDTH)
    except BaseException:
        until = time.monotonic() + _CLEAN_UP_SECONDS
        while begun and time.monotonic() < until:
            time.sleep(POLL_SECONDS / 10)
        raise
    return (
        {item: results[item] for item in items if item in results},
        {item: failures[item] for item in items if item in failures},
    )
