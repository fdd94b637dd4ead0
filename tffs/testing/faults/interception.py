"""Putting a layer between the core and the plugin under test, to watch its calls or to make them fail."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tffs.core.calls.backend import Policy
from tffs.core.calls.closing import Borrowed
from tffs.core.calls.completion import Completion
from tffs.core.calls.layer import Layer
from tffs.core.operations import Operations
from tffs.core.paths import scheme_of
from tffs.schemes import registry
from tffs.testing.run import connect
from tffs.testing.spec.outcomes import UnseenError

Interceptor = Callable[..., Any]
"""It gets the name of a method, the method and its arguments, and returns or raises in the method's place."""

_RETRIES = 3
"""Enough to get past a fault that strikes twice, and few enough that a lasting one costs no time."""

NO_METHODS = "raw tables and native plugins have no methods that the suite could watch or make fail"

_LISTINGS = ("scan", "listdir", "delete_many")
_ENTRIES_AT_ONCE = 3000
"""Enough that a later page of a listing is fetched within the interceptor too."""


class _Intercepting(Layer):
    def __init__(self, inner: Any, interceptor: Interceptor) -> None:
        super().__init__(inner)
        self._interceptor = interceptor

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._interceptor(name, _eager(function) if name in _LISTINGS else function, *arguments)


def _eager(listing: Callable[..., Any]) -> Callable[..., Any]:
    """A generator makes no request until it is iterated, which would be after the interceptor has returned."""

    def started(*arguments: Any) -> Iterator[Any]:
        entries = iter(listing(*arguments) or ())  # A `delete_many` that leaves nothing may return None.
        return itertools.chain(list(itertools.islice(entries, _ENTRIES_AT_ONCE)), entries)

    return started


def passing(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The interceptor that changes nothing."""
    return function(*arguments)


def operations_of(uri: str) -> Operations:
    """The binding of a scheme that has a plugin. For any other, the case ends as skipped."""
    if connect.plugin_of(uri) is None:
        raise UnseenError(NO_METHODS)
    operations = registry.bindings[scheme_of(uri)].operations
    assert isinstance(operations, Operations)
    return operations


def layered(uri: str, interceptor: Interceptor, **changes: Any) -> tuple[Any, Policy]:
    """The scheme's plugin below `interceptor`, and its policy with few retries and any other `changes`."""
    policy = dataclasses.replace(operations_of(uri).policy, **{"retries": _RETRIES, **changes})
    # An async method has finished when `Completion` returns. The scheme goes on using the plugin, so it is not closed.
    return Borrowed(_Intercepting(Completion(connect.plugin_of(uri)), interceptor)), policy


@contextlib.contextmanager
def intercepted(uri: str, interceptor: Interceptor, **changes: Any) -> Iterator[None]:
    """Within the block, the scheme's calls pass through `interceptor`. So do those of files opened in the block."""
    original = operations_of(uri)
    layer, policy = layered(uri, interceptor, **changes)
    tables = registry.tables[original.scheme]
    tables.redirect(Operations(original.scheme, lambda: lambda: layer, policy))
    try:
        yield
    finally:
        tables.redirect(original)
