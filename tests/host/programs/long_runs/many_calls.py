"""Measures the process after a fifth of its calls and at the end. The argument is the number of calls."""

import contextlib
import gc
import os
import sys

import tensorflow as tf

from tests.host.job import ROOT, GFile, gfile
from tests.host.stage import finish, register
from tffs.core.calls import changes
from tffs.host.ffi import handles

CALLS = int(sys.argv[1])

register()
tf.io.write_file(f"{ROOT}/folder/data", "text")
for number in range(changes._recent.maxlen):  # The log of changes grows until it is full, which is no leak.
    changes.note(object, f"earlier/{number}")


def measure(calls):
    for index in range(calls // 4):
        assert GFile(f"{ROOT}/folder/data").read(4) == "text"
        assert gfile.listdir(f"{ROOT}/folder") == ["data"]
        with contextlib.suppress(tf.errors.NotFoundError):
            GFile(f"{ROOT}/missing{index}").read()
        GFile(f"{ROOT}/dropped", "w").write("text")
    gc.collect()
    with open("/proc/self/statm") as pages:
        resident = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return {
        "bytes": resident,
        "blocks": sys.getallocatedblocks(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        "handles": sum(map(len, (handles.readers, handles.writers, handles.fast_writers, handles.regions))),
    }


if sys.version_info < (3, 11):  # It allocates a cache for each function at its 1,024th call, which is no leak.
    measure(2000)
finish(warm=measure(CALLS // 5), end=measure(CALLS - CALLS // 5))
