"""Ends with files open, and gets SIGTERM at the moment of the exit that the argument names."""

import gc
import os
import signal
import sys
import threading
import weakref

import tensorflow as tf

from tests.host.job import ROOT, GFile, gfile
from tests.host.records import record
from tests.host.stage import Hooked, register, signal_after, tell

moments = set()


def reach(moment):
    if moment in moments:
        moments.clear()
        os.kill(os.getpid(), signal.SIGTERM)


def terminated(*_):
    tell(handled=True)
    sys.exit(143)


def wait_for_ever():
    if "finalizer" in moments:
        reach("finalizer")
        threading.Event().wait()


register(Hooked(lambda *_: reach("upload")))
text, zipped = GFile(f"{ROOT}/text", "w"), tf.io.TFRecordWriter(f"{ROOT}/zipped", "GZIP")
text.write("text")
zipped.write(record(0))
summaries = tf.summary.create_file_writer(f"{ROOT}/logs", max_queue=100)
with summaries.as_default():
    tf.summary.write("loss", 1.0, step=0)
tell(events=gfile.glob(f"{ROOT}/logs/*")[0].removeprefix(f"{ROOT}/"))

weakref.finalize(reach, wait_for_ever)
gc.unfreeze = lambda: reach("heap")  # The exit calls this just before it looks for summary writers.
signal.signal(signal.SIGTERM, terminated)
moments.add(sys.argv[1])
if sys.argv[1] == "always":
    signal_after(signal.SIGTERM, 0, every=0.0005)
