"""What the programs under test have at hand. Importing it registers nothing."""

import ctypes
import json
import os
import sys
import threading
import time

import tffs
from tests.host.records import record
from tffs.plugins.local import Local
from tffs.plugins.s3 import S3


def register(plugin=None, **keywords):
    """Bind the scheme of the job's root."""
    scheme = os.environ["JOB_SCHEME"]
    tffs.register(scheme, plugin, **keywords)


def Hooked(hook, **attributes):
    """The job's real plugin, which calls `hook(method, path)` before it moves any bytes."""

    class HookedFile:
        def __init__(self, file, path):
            self._file, self._path = file, path

        def __getattr__(self, name):
            hook({"read_into": "read", "write_at": "write"}.get(name, name), self._path)
            return getattr(self._file, name)

    class HookedLocal(Local):
        def open_reader(self, path):
            return HookedFile(super().open_reader(path), path)

        def open_writer(self, path, append):
            return HookedFile(super().open_writer(path, append), path)

    class HookedS3(S3):
        def read_into(self, path, offset, buffer):
            hook("read", path)
            return super().read_into(path, offset, buffer)

        def put(self, path, data):
            hook("write", path)
            return super().put(path, data)

    return type("Hooked", (HookedS3 if os.environ["JOB_SCHEME"] == "s3" else HookedLocal,), attributes)


def stalling(method, path):
    """Does for `local` what the proxy does for `s3`."""
    if os.environ["JOB_SCHEME"] == "local" and method in ("read", "write"):
        if path.endswith("stalled"):
            threading.Event().wait()
        time.sleep(3 * path.endswith("slow"))


def signal_after(number, seconds, every=0.0):
    """Have the kernel send a signal. A Python thread could send it only at moments when it has the GIL."""
    library, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    event = (ctypes.c_int * 16)(0, 0, number, 0)
    times = (ctypes.c_long * 4)(*divmod(int(every * 1e9), 10**9), *divmod(int(seconds * 1e9) + 1, 10**9))
    assert library.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
    assert library.timer_settime(timer, 0, times, None) == 0
    return lambda: library.timer_delete(timer)


def write_records(uri, count, size=100):
    import tensorflow as tf

    with tf.io.TFRecordWriter(uri) as writer:
        for index in range(count):
            writer.write(record(index, size))


def abandon(*things):
    """Put things in a cycle, so that only the garbage collector can free them."""
    cycle = list(things)
    cycle.append(cycle)


def tell(**facts):
    os.write(1, f"{json.dumps(facts)}\n".encode())


def finish(**facts):
    """End a program whose exit is not the subject, without the second that Python's teardown takes."""
    tell(**facts)
    sys.stderr.flush()
    os._exit(0)
