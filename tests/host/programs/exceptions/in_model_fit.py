"""Raises from a Keras callback while `fit` reads a dataset."""

import keras
import tensorflow as tf

from tests.host.job import ROOT, chance
from tests.host.stage import register, write_records

register()
write_records(f"{ROOT}/data", 500)
data = tf.data.TFRecordDataset(f"{ROOT}/data").map(lambda _: ([1.0], [2.0])).batch(4).prefetch(2)
model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
model.compile("sgd", "mse")
stop = chance.randrange(1, 20)


def after_batch(batch, logs):
    if batch == stop:
        raise ValueError("planted")


model.fit(data, verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=after_batch)])
