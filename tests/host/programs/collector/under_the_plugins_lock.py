"""Collects open files while the plugin's own lock is held."""

import gc
import threading

import tensorflow as tf

from tests.host.job import ROOT, SEED, GFile, chance
from tests.host.records import record
from tests.host.stage import Hooked, abandon, register, tell

gc.disable()
lock = threading.Lock()


def locked(method, path):
    with lock:
        if path.endswith("trigger") and method == "read":
            gc.collect()


register(Hooked(locked), timeout=600)
tf.io.write_file(f"{ROOT}/trigger", "text")
text, zipped = GFile(f"{ROOT}/text", "w"), tf.io.TFRecordWriter(f"{ROOT}/zipped", "GZIP")
noise, reader = tf.io.TFRecordWriter(f"{ROOT}/noise", "GZIP"), GFile(f"{ROOT}/trigger")
text.write("text")
zipped.write(record(0))
noise.write(chance.randbytes(200_000))
reader.read(1)
abandon(text, zipped, noise, reader)
del text, zipped, noise, reader
if SEED % 2:
    with lock:
        gc.collect()
else:
    GFile(f"{ROOT}/trigger").read()
tell(text=GFile(f"{ROOT}/text").read())
