"""Every way in which Keras 2, the package tf_keras, saves and loads."""

import h5py
import numpy as np
import pytest
import tensorflow as tf

import tffs
from tests.support.s3_servers import allow

if "dev" in tf.__version__:
    pytest.skip("no release of tf_keras fits a nightly TensorFlow", allow_module_level=True)

import tf_keras

pytestmark = [pytest.mark.every_version, pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")]

X = np.ones((2, 4), "float32")

# The names of weights begin with "w". Those without an extension are in TensorFlow's own formats.
FILES = ["m.h5", "m.keras", "w.h5", "w.weights.h5"]
NAMES = [*FILES, "m", "w"]


def new_model(value=0.0):
    layers = [tf_keras.layers.Dense(size, name=f"dense{size}") for size in (3, 1)]
    model = tf_keras.Sequential([tf_keras.Input((4,)), *layers])
    model.set_weights([np.full_like(weight, value) for weight in model.get_weights()])
    return model


def is_weights(uri):
    return uri.rpartition("/")[2].startswith("w")


def save(value, uri, **keywords):
    model = new_model(value)
    if is_weights(uri):
        model.save_weights(uri, **keywords)
    else:
        model.save(uri, **keywords, **({"save_traces": False} if uri.endswith("/m") else {}))


def load(uri):
    """The one value of all the weights."""
    if is_weights(uri):
        (model := new_model()).load_weights(uri)
    else:
        model = tf_keras.models.load_model(uri, compile=False)
    (value,) = {float(number) for weight in model.get_weights() for number in weight.flat}
    return value


@pytest.mark.parametrize("name", NAMES)
def test_a_model_is_saved_and_replaced_only_if_the_user_agrees(remote, name, monkeypatch):
    save(1, remote / name, overwrite=False)
    for answer, value in [("n", 1), ("y", 2)]:
        monkeypatch.setattr("builtins.input", lambda prompt, answer=answer: answer)
        save(2, remote / name, overwrite=False)
        assert load(remote / name) == value


@pytest.mark.parametrize("name", ["model", "weights"])
def test_an_hdf5_file_may_have_any_name(remote, name):
    save(3, remote / name, save_format="h5")
    assert remote.files() == [name] and load(remote / name) == 3


@pytest.mark.parametrize("name", FILES)
def test_a_save_that_is_cut_short_leaves_the_old_model(remote, name, monkeypatch):
    def terminate(*_, **__):
        raise SystemExit(143)

    save(1, remote / name)
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(h5py.Group, "create_dataset", terminate)
        save(2, remote / name)
    with remote.failing(), pytest.raises(tf.errors.UnavailableError):
        load(remote / name)
    assert load(remote / name) == 1


def test_the_callbacks_write_to_a_uri(remote):
    (model := new_model(0.5)).compile(tf_keras.optimizers.SGD(0.0), "mse", run_eagerly=True)
    callbacks = [tf_keras.callbacks.ModelCheckpoint(remote / name, save_weights_only="w" in name) for name in FILES]
    callbacks += [tf_keras.callbacks.CSVLogger(remote / "log.csv"), tf_keras.callbacks.BackupAndRestore(remote / "b")]
    model.fit(X, X[:, :1], callbacks=callbacks, verbose=0)
    assert [load(remote / name) for name in FILES] == [0.5] * len(FILES)
    assert remote.files() == ["log.csv", *FILES]


def test_an_image_is_saved_and_loaded(remote):
    tf_keras.utils.save_img(remote / "a.png", np.full((4, 6, 3), 7), scale=False)
    assert np.array_equal(tf_keras.utils.load_img(remote / "a.png"), np.full((4, 6, 3), 7))


def test_get_object_is_enough_to_load_a_file_or_a_checkpoint(minio):
    bucket, names = minio.new_bucket(), [*FILES, "w"]
    tffs.register("s3", endpoint_url=minio.url)
    for name in names:
        save(5, f"s3://{bucket}/{name}")
    tffs.register("s3", endpoint_url=minio.url, **minio.new_user(allow("GetObject", f"{bucket}/*")))
    assert [load(f"s3://{bucket}/{name}") for name in names] == [5] * len(names)
