"""Loads a packed library twice in an environment without tffs, and then uses the tffs that came with it."""

# ruff: noqa: E402 - the order of the imports is what is tested.

import importlib.util
import sys

import tensorflow as tf

assert not importlib.util.find_spec("tffs") and not importlib.util.find_spec("fsspec")
for _ in range(2):
    tf.experimental.register_filesystem_plugin(sys.argv[1])
with tf.io.TFRecordWriter("demo://data/a.tfrecord") as writer:
    for record in (b"one", b"two"):
        writer.write(record)
assert list(tf.data.TFRecordDataset(tf.io.gfile.glob("demo://data/*")).as_numpy_iterator()) == [b"one", b"two"]

import tffs

tffs.register("memory")
tf.io.gfile.copy("demo://data/a.tfrecord", "memory://data/copy")
