"""Turning one workaround off before a program runs, to show that it is needed."""

from tffs.host import copy_target, workarounds
from tffs.host.exit import dataset_locks, park_threads
from tffs.host.gc import destructors
from tffs.host.signals import error_constructors

# These are turned off by replacing one function. All others are simply not installed.
_FUNCTIONS = {
    "copy_target": (copy_target, "is_copying"),
    "dataset_locks": (dataset_locks, "release"),
    "destructors": (destructors, "_is_unsafe_here"),
    "error_constructors": (error_constructors, "raise_in_caller"),
    "park_threads": (park_threads, "park"),
}


def turn_off(workaround):
    if workaround in _FUNCTIONS:
        module, name = _FUNCTIONS[workaround]
        assert callable(getattr(module, name))
        setattr(module, name, lambda *_: False)
    else:
        workarounds.tried.add(getattr(workarounds, workaround))
