"""Every way in which Keras saves and loads."""

import json
import os
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.models import load_model
from keras.src.saving import saving_api

import tffs
from tests.integrations.keras_models import FORMS, load, new_model, save, shards, value_of, vocabulary_model
from tests.support.s3_servers import allow
from tffs.integrations import patching

pytestmark = pytest.mark.every_version

X = np.ones((2, 4), "float32")


@pytest.mark.parametrize(("name", "keywords"), FORMS)
def test_a_model_is_saved_replaced_and_loaded(place, name, keywords):
    tf.io.gfile.makedirs(place / "new")
    listings = []
    # On a local disk, Keras refuses to replace an unzipped model.
    for value in (1,) if name == "m" and "://" not in place.uri else (1, 2):
        save(new_model(value), place / f"new/{name}", keywords)
        assert value_of(load(place / f"new/{name}")) == value
        listings.append(place.files())
    assert listings[0] == listings[-1]
    assert "max_shard_size" not in keywords or "new/m_00001.weights.h5" in listings[-1]


@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
def test_weights_are_loaded_from_a_whole_model(place, name):
    new_model(3).save(place / name)
    (model := new_model()).load_weights(place / name)
    assert value_of(model) == 3


def test_an_unzipped_model_keeps_its_vocabulary(place):
    for _ in range(2 if "://" in place.uri else 1):
        vocabulary_model().save(place / "m", zipped=False)
        assert load_model(place / "m")(np.array([[9]])).numpy().item() == 2


def test_an_unzipped_model_takes_new_weights(remote):
    new_model(1).save(remote / "m", zipped=False)
    new_model(2).save_weights(remote / "m/model.weights.h5")
    assert value_of(load(remote / "m")) == 2


def test_model_checkpoint_saves_every_form(place):
    (model := new_model(0.5)).compile(keras.optimizers.SGD(0.0), "mse")
    names = ["best.keras", "best.weights.h5"]
    if not keras.__version__.startswith("3.7."):  # That version's callback refuses the legacy format on any path.
        names.append("best.h5")
    callbacks = [keras.callbacks.ModelCheckpoint(place / name, save_weights_only="weights" in name) for name in names]
    model.fit(X, X[:, :1], callbacks=callbacks, verbose=0)
    assert [value_of(load(place / name)) for name in names] == [0.5] * len(names)


@pytest.mark.parametrize(("answer", "value"), [("n", 1), ("y", 2)])
def test_overwrite_false_asks_first(place, monkeypatch, answer, value):
    new_model(1).save(place / "m.keras", overwrite=False)
    monkeypatch.setattr("builtins.input", lambda prompt: answer)
    new_model(2).save(place / "m.keras", overwrite=False)
    assert value_of(load(place / "m.keras")) == value


def test_the_file_editor_opens_and_saves(place):
    new_model(4).save_weights(place / "m.weights.h5")
    keras.saving.KerasFileEditor(place / "m.weights.h5").save(place / "edited.weights.h5")
    assert value_of(load(place / "edited.weights.h5")) == 4


@pytest.mark.skipif("litert" not in keras.Model.export.__doc__, reason="this Keras cannot export to LiteRT")
def test_litert_export(place):
    new_model(0.5).export(place / "m.tflite", format="litert", verbose=False)
    assert tf.lite.Interpreter(place / "m.tflite").get_input_details()[0]["shape"][-1] == 4


@pytest.mark.parametrize(("name", "keywords"), FORMS)
def test_an_interrupted_save_leaves_the_old_model(remote, name, keywords, monkeypatch):
    save(new_model(1), remote / name, keywords)
    model = new_model(2)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(model.layers[-1], "save_own_variables", interrupt)
        patched.setattr("keras.src.legacy.saving.legacy_h5_format.save_weights_to_hdf5_group", interrupt)
        save(model, remote / name, keywords)
    assert value_of(load(remote / name)) == 1


def save_until_the_store_fails(remote, value, name, keywords, writes):
    """Whether the save finished before the store refused a write."""
    allowed = iter(range(writes))
    with remote.failing(lambda _, is_write: is_write and next(allowed, None) is None):
        try:
            save(new_model(value), remote / name, keywords)
        except tf.errors.UnavailableError as error:
            shutil.rmtree(re.search(r"kept in (\S+)", error.message)[1])
            return False
    return True


@pytest.mark.parametrize(("name", "keywords"), FORMS)
def test_an_outage_at_any_write_leaves_one_whole_model(remote, name, keywords):
    save(new_model(1), remote / name, keywords)
    files, stored = remote.files(), 1
    for writes in range(20):
        has_finished = save_until_the_store_fails(remote, writes + 2, name, keywords, writes)
        found = value_of(load(remote / name))
        assert found in ([writes + 2] if has_finished else [stored, writes + 2] if writes > 1 else [stored])
        stored = found
        if has_finished:
            break
    assert has_finished and writes
    assert [file for file in remote.files() if ".tffs-save-" not in file] == files


@shards
def test_an_index_cannot_name_a_file_elsewhere(remote):
    remote.write({"d/m.weights.json": json.dumps({"weight_map": {"/vars": "../outside"}}), "outside": "1"})
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a file beside it"):
        load(remote / "d/m.weights.json")


@pytest.mark.parametrize("name", ["m.keras", "m.h5", "m.weights.h5"])
def test_failures_are_tensorflows_exceptions(remote, name):
    """`BackupAndRestore` takes an `OSError` for a damaged file, and goes back to an older one."""
    with pytest.raises(tf.errors.NotFoundError, match=name):
        load(remote / name)
    with remote.failing(), pytest.raises(tf.errors.UnavailableError):
        load(remote / name)


@pytest.fixture(scope="module")
def readable(minio):
    """A bucket with models, and the settings of a user who has only `s3:GetObject`."""
    bucket = minio.new_bucket()
    return f"s3://{bucket}", {"endpoint_url": minio.url, **minio.new_user(allow("GetObject", f"{bucket}/*"))}


@pytest.mark.parametrize(("name", "keywords"), FORMS)
def test_get_object_is_enough_to_load_a_keras_model(minio, readable, name, keywords):
    top, user = readable
    tffs.register("s3", endpoint_url=minio.url)
    save(new_model(5), f"{top}/{name}", keywords)
    tffs.register("s3", **user)
    assert value_of(load(f"{top}/{name}")) == 5


def test_get_object_is_enough_to_load_a_saved_model_and_a_checkpoint(minio, readable, tmp_path):
    top, user = readable
    tffs.register("s3", endpoint_url=minio.url)
    (model := new_model(0.5)).export(f"{top}/export", verbose=False)
    prefix = tf.train.Checkpoint(step=tf.Variable(7)).save(f"{top}/run/ckpt")
    vocabulary_model().save(f"{top}/words", zipped=False)
    vocabulary_model().save(tmp_path / "stock", zipped=False)
    tffs.filesystem("s3").put(str(tmp_path / "stock"), f"{top}/stock", recursive=True)
    tffs.register("s3", **user)
    loaded = tf.saved_model.load(f"{top}/export")
    np.testing.assert_allclose(loaded.serve(X), model(X))
    tf.train.Checkpoint(step=(step := tf.Variable(0))).restore(tf.train.latest_checkpoint(f"{top}/run"))
    assert step.numpy() == tf.train.load_variable(prefix, "step/.ATTRIBUTES/VARIABLE_VALUE") == 7
    assert load_model(f"{top}/words")(np.array([[9]])).numpy().item() == 2
    with pytest.raises(tf.errors.PermissionDeniedError, match="ListBucket"):  # Its index does not name its assets.
        load_model(f"{top}/stock")


def test_an_image_is_saved_and_what_a_dataset_lists_is_loaded(place):
    tf.io.gfile.makedirs(place / "cat")
    keras.utils.save_img(place / "cat/a.png", np.full((4, 6, 3), 7), scale=False)
    (path,) = keras.utils.image_dataset_from_directory(place.uri, verbose=False).file_paths
    assert np.array_equal(keras.utils.load_img(path), np.full((4, 6, 3), 7))
    with pytest.raises(FileNotFoundError):
        keras.utils.load_img(place / "cat/b.png")


@pytest.mark.skipif(not hasattr(keras.callbacks, "OrbaxCheckpoint"), reason="this Keras has no such callback")
def test_the_orbax_callback_refuses_a_uri_and_names_the_remedy(remote):
    with pytest.raises(ValueError, match=r"native code.*tffs\.sync"):
        keras.callbacks.OrbaxCheckpoint(remote.uri)


@pytest.mark.skipif(not hasattr(saving_api, "_load_model_from_orbax_checkpoint"), reason="this Keras cannot load them")
def test_orbax_is_given_a_local_copy_of_the_last_step(remote, monkeypatch):
    """Orbax is not installed, because it needs JAX, which every import of Keras would then load."""

    def files_in(folder, **_):
        return {str(file.relative_to(folder)): file.read_text() for file in Path(folder).glob("**/pytree/*")}

    monkeypatch.setattr(saving_api, "_load_model_from_orbax_checkpoint", files_in)
    remote.write({f"{step}/pytree/array": step for step in ("9", "10", "11.orbax-checkpoint-tmp")})
    assert load_model(remote.uri) == {"10/pytree/array": "10"}
    remote.write({"9/_CHECKPOINT_METADATA": "", "9/orbax.checkpoint": ""})
    assert load_model(remote / "9") == {"pytree/array": "9"}


def test_keras_keeps_its_own_upload_to_the_hub(objects, monkeypatch):
    tffs.register("custom", objects)  # The patches come with the first scheme.
    monkeypatch.setattr(patching, "schemes", {"hf"})
    uploaded = []
    monkeypatch.setattr("keras.src.saving.saving_lib.save_model", lambda _, path, **__: uploaded.append(path))
    keras.Sequential().save("hf://owner/model")
    assert uploaded == ["hf://owner/model"]


@pytest.mark.every_version
def test_a_save_removes_the_old_temporary_files_of_killed_saves(tmp_path):
    tffs.register("disk", "local", root=tmp_path)
    old, recent, other = (tmp_path / name for name in (f".tffs-{'a' * 32}.tmp", f".tffs-{'b' * 32}.tmp", "a.tmp"))
    for file in (old, recent, other):
        file.touch()
    for file in (old, other):
        os.utime(file, (1, 1))
    new_model(1).save("disk://model.keras")
    assert set(tmp_path.iterdir()) == {recent, other, tmp_path / "model.keras"}
