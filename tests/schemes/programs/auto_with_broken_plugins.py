"""Imports `tffs.auto` beside plugins that cannot start, and prints CONNECTED if anything opens a connection."""

# ruff: noqa: E402 - the order of the imports is what is tested.

import sys

import tensorflow as tf

import tffs

sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print("CONNECTED"))
tffs.register("local", "memory")
tffs.register("lake", "s3", endpoint_url="http://127.0.0.1:9")
import tffs.auto

tf.io.write_file("local://kept/explicit", "x")
print(tf.io.gfile.glob("memory://kept/*"))
sys.modules["adlfs"] = sys.modules["tffs.plugins.azure"] = None
for uri in ("broken://a", "az://a/b/c"):
    try:
        tf.io.gfile.exists(uri)
    except tf.errors.FailedPreconditionError as error:
        print(error.message)
