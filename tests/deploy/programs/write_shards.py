"""Writes 40 TFRecord shards of 50 records each into the directory that the argument names."""

import sys

import tensorflow as tf

import tffs.auto  # noqa: F401

for shard in range(40):
    with tf.io.TFRecordWriter(f"{sys.argv[1]}/{shard}.tfrecord") as writer:
        for number in range(50):
            writer.write(f"{shard}-{number}")
