"""The innermost layer, which makes sure that a plugin's method has done its work when it returns."""

import inspect
from collections.abc import Callable
from concurrent.futures import Future
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from tffs.base import Stat
from tffs.core.calls.layer import Layer, unwrap
from tffs.errors import Code, StatusError

_PLAIN = frozenset({int, bytes, tuple, list, Stat, type(None)})
_LISTINGS = frozenset({"scan", "listdir", "delete_many", "__tffs_links__"})
_CHANGES = frozenset({"put", "write", "delete", "mkdir", "rmdir", "rename", "copy", "delete_tree", "upload.put_part"})


class Completion(Layer):
    """It awaits the result of an `async def` method, and refuses one that shows that nothing was done."""

    def __init__(self, inner: Any) -> None:
        super().__init__(inner)
        self.raw_paths = inner.raw_paths  # Every open asks, and `__getattr__` is slow.
        members = [inspect.getattr_static(unwrap(inner), name, None) for name in _LISTINGS | _CHANGES]
        if any(map(inspect.iscoroutinefunction, members)):
            _event_loop().running_loop()  # The first write may come at exit, when Python 3.12 starts no thread.

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        return result if type(result) in _PLAIN else completed(name, result)

    def __tffs_endpoint__(self, path: str) -> Any:
        """It makes no request, so other layers do not see it as a call. It may be an `async def` all the same."""
        return self.call("__tffs_endpoint__", self.inner.__tffs_endpoint__, path)


def completed(name: str, result: Any) -> Any:
    while inspect.isawaitable(result):  # An `async def` may return what another one began.
        result = _event_loop().wait_for(result)
    if name in _LISTINGS:
        if hasattr(result, "__aiter__"):
            return _event_loop().iterate(result)
        is_wrong = isinstance(result, str | Future)
    else:
        is_undone = isinstance(result, GeneratorType | AsyncGeneratorType | Future | BaseException)
        is_wrong = is_undone or (result is False and name in _CHANGES)
    if is_wrong:
        what = "False" if result is False else f"a {type(result).__name__}"
        advice = "a method does its work before it returns, and raises to fail"
        raise StatusError(Code.INTERNAL, f"the plugin's {name}() returned {what}; {advice}")
    return result


def _event_loop() -> Any:
    from tffs.core.calls import event_loop  # asyncio is slow to import, and most plugins never need it.

    return event_loop
