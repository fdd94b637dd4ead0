"""Binds `s3://` to memory, and then imports what would bind it to S3."""

# ruff: noqa: E402 - the order of the imports is what is tested.

import tffs

tffs.register("s3", "memory")
import tensorflow as tf

import tffs.auto

tf.io.write_file("s3://a/b", "x")
assert "local" in tf.io.gfile.get_registered_schemes()
print(tf.io.gfile.listdir("s3://a"))
