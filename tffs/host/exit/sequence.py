"""The order of events at exit, after the last `atexit` handler and before Python ends its other threads.

1. Open writers are flushed, while their plugins are still connected.
2. The handlers of signals that have come meanwhile run, and then the `weakref.finalize` callbacks. They may close those
   connections, or write more.
3. The writers are closed, and then the plugins.
4. Iterators that hold a cache's lock file are destroyed, and the other pipelines are kept for ever.
5. TensorFlow's threads are put to sleep, and tffs lets go of its plugins.

Only step 2 runs the program's own code, and only there can a signal's handler run. Ctrl-C still ends a wait for a
store.
"""

import atexit
import contextlib
import importlib
import sys
import threading
import weakref
from typing import Any

from tffs.host.exit import dataset_locks, finalizers, keep_alive, last_steps, park_threads, publish_writers
from tffs.host.ffi import guard, handles, internals
from tffs.host.signals import deferral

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
        is_interpreter_exiting = sys._getframe().f_back is None
        if self.armed or is_interpreter_exiting:
            # A C program that embeds Python only runs the handlers. Its threads live on, and it may wait for them.
            # `_SHUTTING_DOWN` alone is not enough, since a signal can interrupt the function that sets it.
            _finish(is_finalizing=is_interpreter_exiting or getattr(threading, "_SHUTTING_DOWN", True))


def _finish(is_finalizing: bool) -> None:
    live = keep_alive.LiveObjects()
    with contextlib.ExitStack() as steps:  # They run from the bottom up, even after a failure in one.
        steps.callback(deferral.forget_pending)
        if is_finalizing:
            steps.callback(_stop_threads, live)
        steps.callback(last_steps.run)
        steps.callback(publish_writers.close)
        steps.callback(_run_the_programs_code)
        steps.callback(publish_writers.flush, live.summary_writers)
        if handles.writers:
            live.keep_summary_writers()


def _run_the_programs_code() -> None:
    with contextlib.suppress(SystemExit, KeyboardInterrupt):  # The program is ending already, with its own status.
        deferral.let_through(finalizers.run)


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
    guard.defer_signals_in(_AfterAllHandlers.__del__)
    trigger = _AfterAllHandlers()
    atexit.register(_AfterAllHandlers.arm, trigger)
    last_steps.is_in_sequence = True
    held = weakref.ref(trigger)
    del trigger
    internals.expect(held() and hasattr(threading, "_SHUTTING_DOWN"), "Python shuts down in a new way")
