"""Calling a plugin's `__tffs_close__`: when nothing can reach the plugin any more, and at the latest at exit.

Open files and running operations outlive their scheme's binding, and all of them hold its `Backend`. So it is the
garbage collector that knows when the plugin is no longer needed.
"""

import _thread
import contextlib
import gc
import logging
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tffs.core import fork
from tffs.core.calls import cancellation
from tffs.core.calls.backend import Backend
from tffs.core.calls.layer import Layer
from tffs.errors import Code, StatusError

log = logging.getLogger("tffs")

HOOK = "__tffs_close__"

_SECONDS = 5.0


class Closable(Layer):
    """It lets the calls that are running end before the plugin is closed, and refuses any later one."""

    def __init__(self, inner: Any) -> None:
        super().__init__(inner)
        self._running, self._is_closed = 0, False

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._running += 1
        try:
            if self._is_closed:
                raise StatusError(Code.CANCELLED, "the plugin was closed, because the process is ending")
            return function(*arguments)
        finally:
            self._running -= 1

    def __tffs_close__(self) -> None:
        self._is_closed, until = True, time.monotonic() + _SECONDS / 2
        while self._running:
            if time.monotonic() > until:
                raise StatusError(Code.DEADLINE_EXCEEDED, "one of its methods is still running")
            cancellation.sleep(0.01)
        self.inner.__tffs_close__()


class Borrowed(Layer):
    """A plugin that the program built itself. It may serve other schemes too, so tffs does not close it."""

    def defines(self, name: str) -> bool:
        return name != HOOK and super().defines(name)


class _Closer:
    def __init__(self, backend: Backend, plugin: Closable) -> None:
        self._own_backend = Backend(backend.scheme, plugin, replace(backend.policy, timeout=_SECONDS, retries=0))
        self.scheme, self._lock = backend.scheme, threading.Lock()
        self.user = weakref.ref(backend, self._close_in_background)

    def _close_in_background(self, _: object) -> None:
        # The collector may have interrupted the holder of any lock, those of `threading.Thread` included.
        with contextlib.suppress(RuntimeError):
            _thread.start_new_thread(self.close, ())

    def close(self) -> None:
        """Whoever comes second waits for the first."""
        backend = self._own_backend
        with self._lock:
            try:
                if self in _open:
                    backend.request("disconnect", "", backend.plugin.__tffs_close__)
            except StatusError as error:
                log.warning("tffs: the plugin for %s:// did not close: %s", backend.scheme, error)
            finally:
                _open.pop(self, None)


_open: dict[_Closer, None] = {}
fork.in_child(_open.clear)  # A child leaves its parent's connections alone.


def close_after(backend: Backend, plugin: Closable) -> None:
    """Close `plugin` when `backend` is gone."""
    _open[_Closer(backend, plugin)] = None


def close_unused(scheme: str) -> None:
    """The scheme has lost a binding. Close its plugin now, unless something still uses it."""
    if closers := [closer for closer in list(_open) if closer.scheme == scheme]:
        gc.collect()
    for closer in closers:
        if not closer.user():
            closer.close()


def close_all() -> None:
    for closer in reversed(list(_open)):
        closer.close()
