"""Presses Ctrl-C during a call that never returns. The seed picks the call."""

import signal
import sys
import time

import tensorflow as tf

from tests.host.job import ROOT, SEED, GFile, chance, gfile
from tests.host.stage import Hooked, finish, register, signal_after, stalling
from tffs.host.signals import deferral

register(Hooked(stalling, remote=True), timeout=600)
uri = f"{ROOT}/stalled"
gfile.makedirs(ROOT)
tf.io.write_file(f"{ROOT}/source", "text")
gfile.rename(f"{ROOT}/source", uri)


def write(file, then):
    with file:
        file.write(b"text")
        then(file)


def idle(file):
    """One long sleep would miss a signal that comes just before it, or that the kernel gives to another thread."""
    while True:
        assert not deferral.pending, "tffs still holds a signal after TensorFlow has returned"
        time.sleep(0.05)


cases = [
    lambda: GFile(uri).read(),
    lambda: tf.io.read_file(uri),
    lambda: write(GFile(uri, "wb"), GFile.flush),
    lambda: write(tf.io.TFRecordWriter(uri), lambda file: None),
    lambda: write(GFile(uri, "wb"), idle),
    lambda: write(tf.io.TFRecordWriter(uri), idle),
    lambda: tf.io.write_file(uri, "text"),
]
tf.io.read_file(sys.argv[0])
moment = chance.uniform(0.2, 0.6)
sent = time.monotonic() + moment
try:
    signal_after(signal.SIGINT, moment)
    cases[SEED % len(cases)]()
except KeyboardInterrupt:
    finish(seconds=time.monotonic() - sent)
