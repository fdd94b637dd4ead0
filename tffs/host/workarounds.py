"""Installing the workarounds, which happens when the first scheme is handed to TensorFlow.

Each workaround is a module with an `install` function, which raises if a private detail that it relies on has changed.
"""

import warnings
from types import ModuleType

from tffs.host import copy_target, fork, profiler
from tffs.host.exit import compressed_records, exit_status, finalizers, keep_alive, sequence
from tffs.host.ffi import internals
from tffs.host.gc import destructors, detect, iterators, summary_creation
from tffs.host.signals import ctrl_c, deferral, numpy_warmup

# The text is what the workaround guarantees, for the warning that is given if it cannot be installed.
_FOR_PYTHON: dict[ModuleType, str] = {
    sequence: "files left open are published at exit, and the exit is clean",
    exit_status: "a job that loses a file at exit keeps a failing status of its own",
    finalizers: "a backend is still connected when the last files are published",
    deferral: "a signal during a read or write reaches the program and tears no record",
    ctrl_c: "Ctrl-C arrives promptly when a backend stalls",
    detect: "a file that the garbage collector frees cannot cause a deadlock",
    fork: "a forked child leaves the parent's open files alone",
}
_FOR_TENSORFLOW: dict[ModuleType, str] = {
    iterators: "an exception in a dataset loop arrives without a crash",
    destructors: "a Session that the garbage collector frees cannot cause a deadlock",
    numpy_warmup: "a signal handler can save a checkpoint at any moment",
    summary_creation: "garbage collection cannot stall the creation of a summary writer",
    keep_alive: "exit is clean with live iterators, sessions or summary writers",
    compressed_records: "a compressed TFRecord file left open is complete at exit",
    copy_target: "a failed gfile.copy leaves its target as it was",
    profiler: "waits on storage show in the profiler's trace",
}

tried: set[ModuleType] = set()


def install() -> None:
    for module, guarantee in (_FOR_PYTHON | (_FOR_TENSORFLOW if internals.has_tensorflow() else {})).items():
        if module not in tried:
            tried.add(module)
            try:
                module.install()
            except Exception as error:
                message = f"tffs can no longer guarantee that {guarantee}: {error}; try a newer tffs"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
