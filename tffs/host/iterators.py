"""Keeping an exception that unwinds through a dataset loop.

Unwinding frees the iterator, whose files are released by a callback. Python code that runs with an exception pending
clears it, and the interpreter crashes. CPython sets the exception aside around `__del__`, so the iterator is emptied
there.
"""

import operator

from tffs.host import private

# A descriptor that yields a C function. A Python `__del__` would swallow a Ctrl-C that arrived in it.
_EMPTY_ITSELF = property(operator.attrgetter("__dict__.clear"))


def classes() -> tuple[type, ...]:
    return (
        private.of_tensorflow("data.ops.iterator_ops", "OwnedIterator"),
        private.of_tensorflow("data.ops.multi_device_iterator_ops", "OwnedMultiDeviceIterator"),
    )


def install() -> None:
    probe = type("Probe", (), {"__del__": _EMPTY_ITSELF})()
    probe.resource = None
    attributes = vars(probe)
    del probe
    private.expect(not attributes, "a descriptor does not work as __del__")
    for kind in classes():
        private.expect(not hasattr(kind, "__del__"), f"{kind.__name__} has a __del__ of its own")
        private.expect(kind.__dictoffset__, f"{kind.__name__} has no __dict__")
        kind.__del__ = _EMPTY_ITSELF  # type: ignore[attr-defined]
