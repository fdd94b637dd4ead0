"""Presses Ctrl-C while the main thread waits for a stalled prefetch thread."""

import signal

import tensorflow as tf

from tests.host.job import ROOT, chance, gfile
from tests.host.stage import Hooked, finish, register, signal_after, stalling

register(Hooked(stalling, remote=True), timeout=2)
tf.io.write_file(f"{ROOT}/source", "text")
gfile.rename(f"{ROOT}/source", f"{ROOT}/stalled")
iterator = iter(tf.data.TextLineDataset(f"{ROOT}/stalled").prefetch(1))
try:
    signal_after(signal.SIGINT, chance.uniform(0.5, 1))
    next(iterator)
except KeyboardInterrupt:
    finish(arrived=True)
