"""Ends while a prefetch thread waits for a read that never returns."""

import tensorflow as tf

from tests.host.job import ROOT, gfile
from tests.host.stage import Hooked, register, stalling

register(Hooked(stalling, remote=True), timeout=600)
tf.io.write_file(f"{ROOT}/fine", "line")
gfile.copy(f"{ROOT}/fine", f"{ROOT}/stalled")
iterator = iter(tf.data.TextLineDataset([f"{ROOT}/fine", f"{ROOT}/stalled"]).prefetch(5))
next(iterator)
