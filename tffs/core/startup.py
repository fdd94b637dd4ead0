"""Building a plugin on first use, and again in a forked child."""

import importlib
import logging
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from tffs.base import Filesystem, ObjectStore
from tffs.core import fork, green_threads
from tffs.core.cache.access import Cache
from tffs.core.calls import closing
from tffs.core.calls.backend import Backend, PluginCall, Policy, translated_by
from tffs.core.calls.completion import Completion, completed
from tffs.core.calls.layer import Layer, Plugin, unwrap
from tffs.core.dirs.flat import FlatDirectories
from tffs.core.dirs.real import RealDirectories
from tffs.core.dirs.store import Store
from tffs.errors import TRANSIENT, Code, StatusError, cause_of, code_of

log = logging.getLogger("tffs")

Factory = Callable[[], Plugin | Layer]

_KEPT_CODES = TRANSIENT | {Code.CANCELLED, Code.INVALID_ARGUMENT, Code.PERMISSION_DENIED, Code.UNAUTHENTICATED}


class _Inheritable(Backend):
    """A file that was opened before a fork goes on through the child's plugin, not the parent's connections."""

    def __init__(self, scheme: str, plugin: object, policy: Policy, current: Callable[[], Store]) -> None:
        self._origin, self._current = fork.Origin(), current
        super().__init__(scheme, plugin, policy)

    @property
    def plugin(self) -> Any:
        return self._plugin if self._origin.is_here else self._current().plugin

    @plugin.setter
    def plugin(self, plugin: Any) -> None:
        self._plugin = plugin


class LazyStore:
    """A failure is not remembered: the next use tries again."""

    def __init__(self, scheme: str, find_factory: Callable[[], Factory], policy: Policy) -> None:
        self._scheme, self._find_factory, self._policy = scheme, find_factory, policy
        # By process. A child keeps the parent's, because freeing it could close the parent's connections.
        self._stores: dict[int, Store] = {}
        self._builds: dict[int, PluginCall[Store]] = {}
        self._logged = ""

    def get(self) -> Store:
        pid = fork.this_process()
        if store := self._stores.get(pid):
            return store
        try:
            store = self._stores.setdefault(pid, self._build(pid).result())
        except BaseException as error:
            self._builds.pop(pid, None)
            if not isinstance(error, Exception):
                raise
            # A key file that is missing must not make the user's data look missing.
            code = code_of(error) if code_of(error) in _KEPT_CODES else Code.FAILED_PRECONDITION
            message = f"the plugin for {self._scheme}:// cannot start: {cause_of(error)}"
            if code is Code.FAILED_PRECONDITION and message != self._logged and "tensorflow" in sys.modules:
                self._logged = message
                log.error("tffs: %s", message)  # TensorFlow's `isdir` and `listdir` would hide it.
            raise StatusError(code, message) from error
        return store

    def _build(self, pid: int) -> PluginCall[Store]:
        """One build serves all the threads that arrive at once."""
        # Imports run on this thread, which may itself be in the middle of importing the plugin's module.
        factory = self._find_factory()
        starter = Backend(self._scheme, Filesystem(), self._policy)
        mine = PluginCall(
            starter, lambda: self._wrap(starter.request("start", "", _call_factory, factory)), 0, (), "start"
        )
        if (build := self._builds.setdefault(pid, mine)) is mine:
            build.start()
        return build

    def _wrap(self, plugin: Any) -> Store:
        if not isinstance(unwrap(plugin), Plugin):
            raise TypeError(f"a plugin must be a tffs.Filesystem or tffs.ObjectStore, not {type(plugin).__name__}")
        if unwrap(plugin).remote and (obstacle := green_threads.obstacle()):
            raise StatusError(Code.FAILED_PRECONDITION, obstacle)
        plugin = Completion(plugin)
        if plugin.defines(closing.HOOK):
            plugin = closing.KeptOpen(self._scheme, plugin)
        backend = _Inheritable(self._scheme, plugin, self._policy, self.get)
        store = FlatDirectories(backend) if isinstance(unwrap(plugin), ObjectStore) else RealDirectories(backend)
        if backend.remote:
            backend.observer = Cache(store)
        return store


def _call_factory(factory: Factory) -> object:
    try:
        return completed("factory", factory())
    except Exception as error:
        if (translated := _translated_by_unfinished_plugin(error)) is not error:
            raise translated from error
        raise


def _translated_by_unfinished_plugin(error: Exception) -> Exception:
    """A plugin whose constructor failed was never returned, but the traceback has it, whatever factory made it."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if isinstance(plugin := frame.f_locals.get("self"), Plugin):
            return translated_by(plugin, error)
    return error


def _forget_orphaned_imports() -> None:
    """Let a forked child import anew what other threads were importing, as they do for most of a first use.

    Those threads do not exist in the child, so it would wait for ever for their locks on the modules.
    """
    locks = getattr(importlib._bootstrap, "_module_locks", {})
    for name, reference in list(locks.items()):
        if (lock := reference()) and lock.owner != threading.get_ident():
            del locks[name]
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                # A submodule that stayed would not become an attribute of the new package.
                for module in [module for module in sys.modules if f"{module}.".startswith(f"{name}.")]:
                    del sys.modules[module]


fork.in_child(_forget_orphaned_imports)
