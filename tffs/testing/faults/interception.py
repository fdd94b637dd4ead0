"""Putting a layer between the core and the plugin under test, to watch its calls or to make them fail."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tffs.core.calls.completion import Completion
from tffs.core.calls.layer import Layer
from tffs.core.operations import Operations
from tffs.schemes import registry
from tffs.testing.run import connect
from tffs.testing.spec.outcomes import UnseenError

Interceptor = Callable[..., Any]
"""It gets the name of a method, the method and its arguments, and returns or raises in the method's place."""

_RETRIES = 3
"""Enough to get past a fault that strikes twice, and few enough that a lasting one costs no time."""

NO_METHODS = "raw tables and native plugins have no methods that the suite could watch or make fail"

_LISTINGS = ("scan", "listdir")
_ENTRIES_AT_ONCE = 100


class _Intercepting(Layer):
    def __init__(self, inner: Any, interceptor: Interceptor) -> None:
        super().__init__(inner)
        self._interceptor = interceptor

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._interceptor(name, _eager(function) if name in _LISTINGS else function, *arguments)


def _eager(listing: Callable[..., Any]) -> Callable[..., Any]:
    """A generator makes no request until it is iterated, which would be after the interceptor has returned."""

    def started(*arguments: Any) -> Iterator[Any]:
        entries = iter(listing(*arguments))
        return itertools.chain(list(itertools.islice(entries, _ENTRIES_AT_ONCE)), entries)

    return started


@contextlib.contextmanager
def intercepted(uri: str, interceptor: Interceptor) -> Iterator[None]:
    """Within the block, the scheme's calls pass through `interceptor`. So do those of files opened in the block."""
    if (plugin := connect.plugin_of(uri)) is None:
        raise UnseenError(NO_METHODS)
    original = registry.bindings[connect.scheme_of(uri)]
    assert isinstance(original.operations, Operations)
    layer: Any = _Intercepting(Completion(plugin), interceptor)  # An async method has then finished when it returns.
    policy = dataclasses.replace(original.operations.policy, retries=_RETRIES)
    tables = registry.tables[original.scheme]
    tables.redirect(Operations(original.scheme, lambda: lambda: layer, policy))
    try:
        yield
    finally:
        tables.redirect(original.operations)
