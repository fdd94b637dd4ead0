"""Calling a plugin's `__tffs_close__`: when nothing can reach the plugin any more, and at the latest at exit.

Open files and running operations outlive their scheme's binding, and all of them hold the plugin's layers. So it is
the garbage collector that knows when the plugin is no longer needed.
"""

import _thread
import contextlib
import gc
import logging
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from tffs.core import fork
from tffs.core.calls import cancellation
from tffs.core.calls.backend import Backend, Policy
from tffs.core.calls.layer import Layer, unwrap
from tffs.errors import Code, StatusError

log = logging.getLogger("tffs")

HOOK = "__tffs_close__"

_SECONDS = 5.0


class Borrowed(Layer):
    """A plugin that the program built itself. It may be registered again later, so tffs does not close it."""

    def defines(self, name: str) -> bool:
        return name != HOOK and super().defines(name)


class _Closer:
    """It closes one plugin, which a factory may have given to several bindings."""

    def __init__(self, scheme: str, plugin: Layer) -> None:
        self.backend = Backend(scheme, plugin, Policy(timeout=_SECONDS, retries=0))
        self.users: list[weakref.ref[Layer]] = []
        self.running, self.is_closed = 0, False
        self._lock = threading.Lock()

    @property
    def is_unused(self) -> bool:
        return not any(user() for user in self.users)

    def lose_user(self, _: object) -> None:
        if self.is_unused and _open.get(id(unwrap(self.backend.plugin))) is self:
            # The collector may have interrupted the holder of any lock, those of `threading.Thread` included.
            with contextlib.suppress(RuntimeError):
                _thread.start_new_thread(self.close, ())

    def close(self) -> None:
        """Whoever comes second waits for the first."""
        with self._lock:
            if self.is_closed:
                return
            self.is_closed = True
            try:
                self.backend.request("disconnect", "", self._close_when_idle)
            except StatusError as error:
                log.warning("tffs: the plugin for %s:// did not close: %s", self.backend.scheme, error)
            finally:
                _open.pop(id(unwrap(self.backend.plugin)), None)

    def _close_when_idle(self) -> None:
        until = time.monotonic() + _SECONDS / 2
        while self.running:
            if time.monotonic() > until:
                raise StatusError(Code.DEADLINE_EXCEEDED, "one of its methods is still running")
            cancellation.sleep(0.01)
        self.backend.plugin.__tffs_close__()


_open: dict[int, _Closer] = {}
"""By the identity of the plugin."""
fork.in_child(_open.clear)  # A child leaves its parent's connections alone.


class KeptOpen(Layer):
    """The plugin stays open while this layer lives, up to the exit. A call that comes after that is refused."""

    def __init__(self, scheme: str, inner: Layer) -> None:
        super().__init__(inner)
        self._closer = _open.setdefault(id(unwrap(inner)), _Closer(scheme, inner))
        self._closer.users.append(weakref.ref(self, self._closer.lose_user))

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self._closer.running += 1
        try:
            if self._closer.is_closed:
                raise StatusError(Code.CANCELLED, "the plugin was closed, because the process is ending")
            return function(*arguments)
        finally:
            self._closer.running -= 1


def close_unused(scheme: str) -> None:
    """The scheme has lost a binding. Close its plugin now, unless something still uses it."""
    if closers := [closer for closer in list(_open.values()) if closer.backend.scheme == scheme]:
        gc.collect()
    for closer in closers:
        if closer.is_unused:
            closer.close()


def close_all() -> None:
    for closer in reversed(list(_open.values())):
        closer.close()
