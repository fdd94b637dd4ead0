"""Preventing a crash when an exception leaves a loop over a dataset.

The unwinding frees the iterator, and TensorFlow calls back into Python to release its files. Python code that runs
while an exception is pending clears that exception, and the interpreter then crashes. CPython sets the exception aside
while it runs a `__del__`, so iterators are given one that releases their resources.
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
