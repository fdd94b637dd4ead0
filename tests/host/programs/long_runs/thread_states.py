"""Reads a file in many datasets, each on a new thread of TensorFlow's, and counts Python's thread states."""

import ctypes
import threading

import tensorflow as tf

from tests.host.job import ROOT
from tests.host.stage import register, tell
from tffs import abi

own, longest_run = threading.local(), 0
data_is_moving = abi.switch_interval.data_is_moving


def count_read():
    global longest_run
    if threading.get_ident() != threading.main_thread().ident:
        own.reads = getattr(own, "reads", 0) + 1
        longest_run = max(longest_run, own.reads)
    data_is_moving()


def thread_states():
    def api(name, *arguments):
        return ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))((name, ctypes.pythonapi))(
            *arguments
        )

    count, state = 0, api("PyInterpreterState_ThreadHead", api("PyInterpreterState_Main"))
    while state:
        count, state = count + 1, api("PyThreadState_Next", state)
    return count - threading.active_count()


register()
tf.io.write_file(f"{ROOT}/records", bytes(20 * 1000))
abi.switch_interval.data_is_moving = count_read
for _ in range(40):
    # On `s3://`, the TFRecordDataset of some releases ignores so small a buffer size, and reads the file in one call.
    records = tf.data.FixedLengthRecordDataset(f"{ROOT}/records", record_bytes=1000, buffer_size=1000)
    assert len(list(records.prefetch(1))) == 20
tell(longest_run=longest_run, states=thread_states())
