"""Prints what `isdir` and Keras do in an outage, and takes a URI for a local path. Keras is imported first."""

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
for call in (tf.io.gfile.isdir, load_model):
    try:
        print(call("custom://a"))
    except Exception as error:
        print(type(error).__name__)

os.makedirs("custom://a")
try:
    pathlib.Path("custom://a/b").write_text("")
    print("written")
except OSError:
    print("refused")
