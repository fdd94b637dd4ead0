"""Knowing whether the garbage collector is running on this thread.

The collector frees a file on whichever thread it happens to start: perhaps on a plugin's event loop, or under a lock
that the plugin needs. Waiting there for the plugin would never end, so deferred_calls.py moves such calls to another
thread.
"""

import collections
import functools
import gc
import threading
from typing import Any

# The collector calls `gc.callbacks` with a phase and a new dict. `_phases` keeps each phase's dict, with the latest
# phase last, and `_here` keeps the dicts that were passed on this thread.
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
