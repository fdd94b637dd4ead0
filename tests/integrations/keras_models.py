"""Small Keras models whose weights tell which save they are from, and the forms in which they are saved."""

import inspect

import keras
import numpy as np
import pytest
from keras.models import load_model

SHARD_SIZE = 1100 / 2**30

shards = pytest.mark.skipif(
    "max_shard_size" not in inspect.signature(keras.Model.save_weights).parameters, reason="this Keras has no shards"
)

# For each form: its name, and the keywords that save it.
FORMS = [
    pytest.param("m.keras", {}, id="zipped"),
    pytest.param("m.h5", {}, id="legacy"),
    pytest.param("m", {"zipped": False}, id="unzipped"),
    pytest.param("m.weights.h5", {}, id="weights"),
    pytest.param("m.weights.json", {"max_shard_size": SHARD_SIZE}, id="sharded", marks=shards),
]


def new_model(value=0.0):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(16), keras.layers.Dense(16), keras.layers.Dense(1)])
    model.set_weights([np.full_like(weight, value) for weight in model.get_weights()])
    return model


def value_of(model):
    """The one value of all the weights. A mix of two saves has two."""
    (value,) = {float(number) for weight in model.get_weights() for number in weight.flat}
    return value


def save(model, uri, keywords):
    (model.save_weights if ".weights." in uri else model.save)(uri, **keywords)


def load(uri):
    if ".weights." not in uri:
        return load_model(uri, compile=False)
    (model := new_model()).load_weights(uri)
    return model


def vocabulary_model():
    lookup = keras.layers.IntegerLookup()
    lookup.adapt([5, 5, 9])
    return keras.Sequential([keras.Input((1,), dtype="int64"), lookup])
