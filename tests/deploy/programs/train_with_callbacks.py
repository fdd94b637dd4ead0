"""Trains examples/keras_callbacks.py for five epochs, and kills itself at the epoch that KILL_AT names."""

import os
import signal
import sys

import keras
import tensorflow as tf
from keras_callbacks import callbacks, train


class Watch(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        print("EPOCH", epoch, float(self.model.weights[0][0, 0]), flush=True)
        if str(epoch) == os.environ.get("KILL_AT"):
            os.kill(os.getpid(), signal.SIGKILL)


directory = sys.argv[1]
model = train(5, [*callbacks(directory), Watch()])
assert keras.models.load_model(f"{directory}/models/5.keras").get_weights() == model.get_weights()
keras.models.load_model(f"{directory}/models/3.keras")
events = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{directory}/events/train/*"), buffer_size=1 << 20)
parsed = [tf.compat.v1.Event.FromString(record) for record in events.as_numpy_iterator()]
print("STEPS", *sorted(event.step for event in parsed for value in event.summary.value if value.tag == "epoch_loss"))
