"""Presses Ctrl-C during two slow closes, then uses the first file and exits."""

import signal

import tensorflow as tf

from tests.host.job import ROOT, gfile
from tests.host.records import record
from tests.host.stage import Hooked, register, signal_after, stalling, tell

register(Hooked(stalling, remote=True))
for name in ("read-slow", "exit-slow"):
    try:
        with tf.io.TFRecordWriter(f"{ROOT}/{name}") as writer:
            writer.write(record(0))
            signal_after(signal.SIGINT, 0.3)
    except KeyboardInterrupt:
        tell(**{name: name == "exit-slow" or gfile.stat(f"{ROOT}/{name}").length})
