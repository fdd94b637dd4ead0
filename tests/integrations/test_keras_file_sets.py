"""A model that is several files loads whole or not at all, whoever else saves it and however a save ends."""

import contextlib
import json
import re
import shutil
import time
import types

import pytest
import tensorflow as tf

import tffs
from tests.integrations.keras_models import FORMS, load, new_model, save, value_of
from tests.support.s3_servers import allow
from tffs.integrations.keras import file_sets

pytestmark = [
    pytest.mark.every_version,
    pytest.mark.parametrize(("name", "keywords"), [form for form in FORMS if form.id in ("unzipped", "sharded")]),
]

# Only the custom store lets a test act in the middle of a request.
on_the_custom_store = pytest.mark.parametrize("remote", ["custom"], indirect=True)


def index_of(name):
    return "m/config.json" if name == "m" else name


def weights_of(name):
    return "m/model.weights.h5" if name == "m" else "m_00001.weights.h5"


def hidden_folders(place):
    return set(re.findall(r"\.tffs-save-\w+", " ".join(place.files())))


@contextlib.contextmanager
def just_before(place, is_wanted, action, skipping=0):
    """Run `action` before one of the requests that `is_wanted` chooses."""
    turns = [False] * skipping + [True]

    def hook(key, is_write):
        if is_wanted(key, is_write) and turns and turns.pop(0):
            action()

    with place.failing(hook):
        yield
    assert not turns


def writing(file):
    return lambda key, is_write: is_write and key.endswith(f"run/{file}")


def test_stock_keras_loads_a_finished_save(remote, name, keywords):
    for value in (1, 2):
        save(new_model(value), remote / name, keywords)
    with tffs.staged(remote.uri) as folder:
        assert value_of(load(f"{folder}/{name}")) == 2


def test_what_stock_keras_saved_is_loaded_and_replaced(remote, name, keywords):
    with tffs.staged(remote / name, "w") as path:
        save(new_model(1), path, keywords)
    assert value_of(load(remote / name)) == 1
    save(new_model(2), remote / name, keywords)
    assert value_of(load(remote / name)) == 2


def test_a_file_of_another_save_or_a_missing_one_is_data_loss(remote, name, keywords):
    for value in (1, 2):
        save(new_model(value), remote / f"{value}/{name}", keywords)
    tf.io.gfile.copy(remote / f"2/{weights_of(name)}", remote / f"1/{weights_of(name)}", overwrite=True)
    tf.io.gfile.remove(remote / f"2/{weights_of(name)}")
    for value in (1, 2):
        with pytest.raises(tf.errors.DataLossError, match=weights_of(name).removeprefix("m/")):
            load(remote / f"{value}/{name}")


@on_the_custom_store
@pytest.mark.parametrize(("file_of", "skipping"), [(index_of, 0), (weights_of, 0), (index_of, 1)])
def test_two_saves_that_overlap_leave_a_whole_model_and_the_next_clears_up(remote, name, keywords, file_of, skipping):
    save(new_model(1), remote / name, keywords)
    with just_before(remote, writing(file_of(name)), lambda: save(new_model(3), remote / name, keywords), skipping):
        save(new_model(2), remote / name, keywords)
    assert value_of(load(remote / name)) == 2
    save(new_model(4), remote / name, keywords)
    assert value_of(load(remote / name)) == 4 and not hidden_folders(remote)


@on_the_custom_store
def test_two_first_saves_that_overlap_never_load_as_a_mix(remote, name, keywords):
    with just_before(remote, writing(index_of(name)), lambda: save(new_model(3), remote / name, keywords)):
        save(new_model(2), remote / name, keywords)
    with pytest.raises(tf.errors.DataLossError, match="from another save"):
        load(remote / name)


@on_the_custom_store
def test_a_load_whose_hidden_folder_is_removed_under_it_is_aborted(remote, name, keywords, monkeypatch):
    save(new_model(1), remote / name, keywords)
    cut_off_after_the_pointer(remote, name, keywords, 2)
    pass_a_day(monkeypatch)
    with (
        just_before(remote, lambda key, _: ".tffs-save-" in key, lambda: save(new_model(3), remote / name, keywords)),
        pytest.raises(tf.errors.AbortedError, match="load it again"),
    ):
        load(remote / name)


def cut_off_after_the_pointer(place, name, keywords, value):
    def is_a_models_file(key, is_write):
        return is_write and key.endswith(".h5") and ".tffs-save-" not in key

    with place.failing(is_a_models_file), pytest.raises(tf.errors.UnavailableError) as caught:
        save(new_model(value), place / name, keywords)
    shutil.rmtree(re.search(r"kept in (\S+)", caught.value.message)[1])


def pass_a_day(monkeypatch):
    monkeypatch.setattr(file_sets, "time", types.SimpleNamespace(time=lambda: time.time() + 25 * 3600))


def test_what_a_killed_save_left_is_removed_after_a_day_but_not_another_models(remote, name, keywords, monkeypatch):
    other = name.replace("m", "other", 1)
    for each in (other, name):
        save(new_model(1), remote / each, keywords)
        before = hidden_folders(remote)
        cut_off_after_the_pointer(remote, each, keywords, 2)
    (killed,) = hidden_folders(remote) - before
    for value in (3, 4):
        save(new_model(value), remote / name, keywords)
        assert killed in hidden_folders(remote) and len(hidden_folders(remote)) == 3
    pass_a_day(monkeypatch)
    save(new_model(5), remote / name, keywords)
    assert hidden_folders(remote) == before
    assert [value_of(load(remote / each)) for each in (name, other)] == [5, 2]


def test_the_folder_of_an_earlier_releases_unfinished_save_is_loaded_and_then_removed(remote, name, keywords):
    top, _, index = index_of(name).rpartition("/")
    hidden = ".tffs-save-" + "0123456789abcdef" * 2
    with tffs.staged(remote / f"{top}/{hidden}/{'' if top else index}".strip("/"), "w") as path:
        save(new_model(1), path, keywords)
    pointer = {"tffs: a save is unfinished, and the whole model is in the folder": hidden}
    remote.write({index_of(name): json.dumps(pointer)})
    assert value_of(load(remote / name)) == 1
    save(new_model(2), remote / name, keywords)
    assert not hidden_folders(remote)


@on_the_custom_store
def test_a_failed_save_by_a_user_who_cannot_read_leaves_no_mix(remote, name, keywords):
    with tffs.staged(remote / name, "w") as path:  # It has no checksums.
        save(new_model(1), path, keywords)
    with (
        remote.failing(lambda key, is_write: not is_write or key.endswith(weights_of(name)), denied=True),
        pytest.raises(tf.errors.PermissionDeniedError) as caught,
    ):
        save(new_model(2), remote / name, keywords)
    shutil.rmtree(re.search(r"kept in (\S+)", caught.value.message)[1])
    with pytest.raises(tf.errors.DataLossError, match="has not finished"):
        load(remote / name)


def test_put_object_is_enough_to_save_and_replace(minio, name, keywords):
    bucket = minio.new_bucket()
    tffs.register("s3", endpoint_url=minio.url, **minio.new_user(allow("PutObject", f"{bucket}/*")))
    for value in (1, 2):
        save(new_model(value), f"s3://{bucket}/{name}", keywords)
    tffs.register("s3", endpoint_url=minio.url)
    assert value_of(load(f"s3://{bucket}/{name}")) == 2
    assert ".tffs-save-" not in str(minio.client.list_objects_v2(Bucket=bucket))
