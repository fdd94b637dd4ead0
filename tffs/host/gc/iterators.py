"""Keeping an exception that unwinds through a dataset loop.

Unwinding frees the iterator, whose files are released by a callback. Python code that runs with an exception pending
clears it, and the interpreter crashes. CPython sets the exception aside around `__del__`, so the iterator is emptied
there.
"""

from tffs.host.ffi import internals
from tffs.host.gc import destructors


def classes() -> tuple[type, ...]:
    return (
        internals.of_tensorflow("data.ops.iterator_ops", "OwnedIterator"),
        internals.of_tensorflow("data.ops.multi_device_iterator_ops", "OwnedMultiDeviceIterator"),
    )


def install() -> None:
    for kind in classes():
        internals.expect(not hasattr(kind, "__del__"), f"{kind.__name__} has a __del__ of its own")
        internals.expect(kind.__dictoffset__, f"{kind.__name__} has no __dict__")
        kind.__del__ = destructors.finalizer(lambda iterator: iterator.__dict__.clear())  # type: ignore[attr-defined]
