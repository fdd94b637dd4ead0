"""Knowing whether the garbage collector is running on this thread.

It frees a file wherever it happens to start: on a plugin's event loop, or under a lock that the plugin needs. Waiting
there for the plugin would never end, so such calls become `errands`.
"""

import collections
import functools
import gc
import threading
from typing import Any

# What the collector passed to its callbacks, by phase with the latest last, and on each thread.
_phases: collections.OrderedDict[str, Any] = collections.OrderedDict(start=None, stop=None)
_here = threading.local()


def is_running() -> bool:
    return _phases["start"] is not None and list(_phases)[-1] == "start"


def is_running_here() -> bool:
    return "start" in _here.__dict__ and _here.start is _phases["start"] and is_running()


def install() -> None:
    # C functions only: a Python callback would swallow every Ctrl-C that arrived during a collection.
    recorders: list[Any] = [_phases.__setitem__, _phases.move_to_end, functools.partial(setattr, _here)]
    gc.callbacks.extend(recorders)
