"""Counts the threads that end during a slow teardown, while a pipeline is still reading."""

import os
import time

import tensorflow as tf

from tests.host.job import ROOT
from tests.host.stage import register, write_records


class Slow:
    def __del__(self, sleep=time.sleep, listdir=os.listdir, write=os.write):
        sleep(1)
        write(1, b'{"ended": %d}' % len(self.threads - set(listdir("/proc/self/task"))))


# The thread that puts the switch interval back is no reader, and may end at any time.
os.environ["TFFS_SWITCH_INTERVAL"] = "off"
register()
write_records(f"{ROOT}/data", 10)
names = tf.data.Dataset.from_tensors(f"{ROOT}/data").repeat()
iterator, slow = iter(names.map(tf.io.read_file, num_parallel_calls=8).prefetch(10**5)), Slow()
next(iterator)
slow.threads = set(os.listdir("/proc/self/task"))
