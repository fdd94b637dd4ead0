"""The order of events at exit, after the last `atexit` handler and before Python ends its other threads.

1. Open writers are flushed, while their plugins are still connected.
2. The `weakref.finalize` callbacks run. They may close those connections, or write more.
3. The writers are closed.
4. Iterators that hold a cache's lock file are destroyed, and the other pipelines are kept for ever.
5. TensorFlow's threads are put to sleep, and tffs lets go of its plugins.
"""

import atexit
import contextlib
import importlib
import sys
import threading
import weakref
from typing import Any

from tffs.host.exit import dataset_locks, finalizers, keep_alive, park_threads, publish_writers
from tffs.host.ffi import handles, internals

plugin_holders: list[dict[Any, Any]] = [handles.readers, handles.writers]
"""The tables that refer to plugins. They are emptied, or a plugin would keep its module's files from being closed."""


class _AfterAllHandlers:
    """Starts the sequence when it is freed. `atexit` frees its handlers' arguments only after all handlers have run."""

    armed = False

    def arm(self) -> None:
        self.armed = True

    def __del__(self) -> None:
        # If `arm` never ran, either `multiprocessing` has cleared the handlers of a new child, which is no exit, or
        # tffs was set up during the exit. Only in the second case is there no Python frame below this one.
        if self.armed or sys._getframe().f_back is None:
            _finish()


def _finish() -> None:
    # A C program that embeds Python only runs the handlers. Its threads live on, and it may wait for them.
    is_finalizing = getattr(threading, "_SHUTTING_DOWN", True)
    live = keep_alive.LiveObjects()
    with contextlib.ExitStack() as steps:  # They run from the bottom up, even after Ctrl-C in one.
        if is_finalizing:
            steps.callback(_stop_threads, live)
        steps.callback(publish_writers.close)
        steps.callback(finalizers.run)
        steps.callback(publish_writers.flush, live.summary_writers)
        if handles.writers:
            live.keep_summary_writers()


def _stop_threads(live: keep_alive.LiveObjects) -> None:
    try:
        dataset_locks.release(live.iterators)
    finally:
        live.keep_pipelines()
        park_threads.park(bool(live.iterators or live.owners))
        for table in plugin_holders:
            table.clear()


def install() -> None:
    # asyncio needs this module to look up host names, and it cannot be imported once the exit has begun.
    with contextlib.suppress(RuntimeError):
        importlib.import_module("concurrent.futures.thread")
    trigger = _AfterAllHandlers()
    atexit.register(_AfterAllHandlers.arm, trigger)
    held = weakref.ref(trigger)
    del trigger
    internals.expect(held() and hasattr(threading, "_SHUTTING_DOWN"), "Python shuts down in a new way")
