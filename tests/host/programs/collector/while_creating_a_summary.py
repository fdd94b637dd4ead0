"""Makes a collection due while TensorFlow creates a summary file, with a dataset among the garbage."""

import gc

import tensorflow as tf

from tests.host.job import ROOT
from tests.host.stage import Hooked, abandon, finish, register

gc.disable()


def allocate(method, path):
    gc.set_threshold(1)
    [[] for _ in range(100)]
    gc.set_threshold(10**9)


register(Hooked(allocate), timeout=600)
gc.collect()
gc.set_threshold(10**9)
gc.enable()
abandon(tf.data.Dataset.range(5).shuffle(5).cache())
tf.summary.create_file_writer(f"{ROOT}/logs").close()
finish(enabled=gc.isenabled())
