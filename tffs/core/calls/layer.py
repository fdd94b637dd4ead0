"""A layer is a wrapper round a plugin that has exactly the abilities of what it wraps.

What a plugin can do follows from the methods that it defines. A wrapper that forwards everything would seem to define
them all, so the core asks `defines` and `unwrap`, which look through any number of layers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from tffs.base import Filesystem, ObjectStore

Plugin = Filesystem | ObjectStore

_OPENED_BY = {"open_reader": "reader", "open_writer": "writer", "start_upload": "upload"}
_IO_METHODS = {name for base in (Filesystem, ObjectStore) for name in dir(base) if callable(getattr(base, name))}
_IO_METHODS = {name for name in _IO_METHODS if name[0] != "_" or name.startswith("__tffs_")}
_IO_METHODS -= {"translate_error", "check_options", "__tffs_endpoint__"}


class Layer:
    """It passes every call on. A subclass overrides `call` to see them all, or defines single methods of a plugin."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def defines(self, name: str) -> bool:
        return defines(self.inner, name)

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Make one call. `name` is like `put`, or like `reader.read_into` for a method of what the plugin opened."""
        return function(*arguments)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.inner, name)
        if name in _OPENED_BY:
            return lambda *arguments: self._opened(_OPENED_BY[name], self.call(name, found, *arguments))
        return partial(self.call, name, found) if name in _IO_METHODS else found

    def _opened(self, kind: str, handle: Any) -> Any:
        return None if handle is None else _Opened(self, kind, handle)


class _Opened:
    """A reader, writer or upload whose calls pass through a layer."""

    def __init__(self, layer: Layer, kind: str, handle: Any) -> None:
        self._layer, self._kind, self._handle = layer, kind, handle

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._handle, name)
        return partial(self._layer.call, f"{self._kind}.{name}", found) if callable(found) else found


def unwrap(plugin: Any) -> Any:
    """The plugin below all layers."""
    return unwrap(plugin.inner) if isinstance(plugin, Layer) else plugin


def defines(plugin: object, name: str) -> bool:
    """Whether a plugin, or its class, has a method of its own by this name."""
    if isinstance(plugin, Layer):
        return plugin.defines(name)
    method = getattr(plugin, name, None)
    inherited = (getattr(base, name, None) for base in (Filesystem, ObjectStore))
    return method is not None and getattr(method, "__func__", method) not in inherited
