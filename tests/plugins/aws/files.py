"""Reading and writing whole files through TensorFlow."""

import tensorflow as tf


def read(uri):
    with tf.io.gfile.GFile(uri, "rb") as file:
        return file.read()


def write(uri, data, mode="wb"):
    file = tf.io.gfile.GFile(uri, mode)
    file.write(data)
    file.close()
