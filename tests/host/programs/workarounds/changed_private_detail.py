"""Registers after changing a detail of TensorFlow that a workaround relies on."""

import tensorflow as tf
from tensorflow.python.data.ops import iterator_ops

import tffs
from tests.host.job import ROOT
from tests.host.stage import finish, register

iterator_ops.OwnedIterator.__del__ = lambda self: None
register()
tffs.register("second", "memory")
tf.io.write_file(f"{ROOT}/text", "text")
finish()
