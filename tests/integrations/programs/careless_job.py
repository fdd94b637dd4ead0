"""Takes URIs for local paths, and prints what `isdir` and Keras do in an outage. Keras is imported first."""

import os
import pathlib

from keras.models import load_model  # isort: skip

import tensorflow as tf

import tffs


class Down(tffs.ObjectStore):
    def stat(self, key):
        raise ConnectionError("down")

    scan = stat


tffs.register("custom", Down, retries=0)
tffs.register("s3")
tffs.register("stale", "memory")
for call in (tf.io.gfile.isdir, load_model):
    try:
        print(call("custom://a"))
    except Exception as error:
        print(type(error).__name__)

# TensorFlow makes the empty local folder `careful:`, although the checkpoint is in the store.
tffs.register("careful", "memory")
tf.train.Checkpoint(step=tf.Variable(1)).write("careful://checkpoint")

for uri in ("s3://bucket/a", "s3://bucket/b", "custom://a"):
    pathlib.Path(uri).mkdir(parents=True)
    os.makedirs("elsewhere", exist_ok=True)
os.chdir("elsewhere")
