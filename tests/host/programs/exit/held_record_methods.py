"""Ends while daemon threads call methods of compressing writers that they looked up before the exit began."""

import threading
import time

import tensorflow as tf

from tests.host.job import ROOT, end_as_the_seed_says
from tests.host.records import record
from tests.host.stage import register

register()
started = threading.Barrier(4)


class Locking(tf.io.TFRecordWriter):
    """A thread that is stopped while it writes keeps this lock for ever."""

    lock = threading.Lock()

    def write(self, data):
        with self.lock:
            super().write(data)

    def close(self):
        with self.lock:
            super().close()


def work(writer, flushes):
    write, flush = writer.write, writer.flush
    write(record(0))
    started.wait()
    for index in range(1, 10**9):
        time.sleep(0.001)
        if flushes:
            flush()
        else:
            write(record(index))


for name, kind in {"written": tf.io.TFRecordWriter, "flushed": tf.io.TFRecordWriter, "locked": Locking}.items():
    threading.Thread(target=work, args=(kind(f"{ROOT}/{name}", "GZIP"), name == "flushed"), daemon=True).start()
started.wait()
end_as_the_seed_says()
