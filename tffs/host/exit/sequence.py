"""The order of events at exit, after the last `atexit` handler and before Python ends its other threads."""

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
"""Emptied last. A plugin leads to its module, whose own files Python must be able to close in its usual order."""


class _Last:
    """`atexit` lets go of its handlers' arguments when all the handlers have run, whatever their order."""

    armed = False

    def arm(self) -> None:
        self.armed = True

    def __del__(self) -> None:
        # `multiprocessing` clears the handlers of a new child without running them. A handler that is added during
        # exit is not run either, but then no Python frame lies below this one.
        if self.armed or sys._getframe().f_back is None:
            _finish()


def _finish() -> None:
    # A C program that embeds Python only runs the handlers. Its threads live on, and it may wait for them.
    is_finalizing = getattr(threading, "_SHUTTING_DOWN", True)
    live = keep_alive.Live()
    with contextlib.ExitStack() as steps:  # Last first. Each runs, even if Ctrl-C ends the one before it.
        if is_finalizing:
            steps.callback(_stop_threads, live)
        steps.callback(publish_writers.close)
        steps.callback(finalizers.run)
        steps.callback(publish_writers.flush, live.summary_writers)
        if handles.writers:
            live.pin_summary_writers()


def _stop_threads(live: keep_alive.Live) -> None:
    try:
        dataset_locks.release(live.iterators)
    finally:
        live.pin_pipelines()
        park_threads.park(bool(live.iterators or live.owners))
        for table in plugin_holders:
            table.clear()


def install() -> None:
    # asyncio looks up host names on this module's threads, and it refuses to be imported during exit.
    with contextlib.suppress(RuntimeError):
        importlib.import_module("concurrent.futures.thread")
    last = _Last()
    atexit.register(_Last.arm, last)
    held = weakref.ref(last)
    del last
    internals.expect(held() and hasattr(threading, "_SHUTTING_DOWN"), "Python shuts down in a new way")
