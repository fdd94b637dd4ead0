"""TensorFlow's own I/O functions, in real TensorFlow, on every kind of scheme."""

import os
import time
import uuid

import numpy as np
import pytest
import tensorflow as tf

import tffs
import tffs.auto

pytestmark = pytest.mark.every_version

gfile = tf.io.gfile


@pytest.fixture(scope="module")
def bucket(moto):
    tffs.register("s3", endpoint_url=moto.url)
    return moto.new_bucket()


@pytest.fixture(params=["local", "memory", "s3", "sqlite"])
def root(request, tmp_path):
    """An empty directory."""
    if request.param == "sqlite":
        import examples.sqlite_store  # noqa: F401
    host = request.getfixturevalue("bucket") if request.param == "s3" else tmp_path if request.param == "local" else "h"
    uri = f"{request.param}://{host}/{uuid.uuid4().hex}"
    gfile.makedirs(uri)
    return uri


def write(uri, data):
    with gfile.GFile(uri, "wb") as file:
        file.write(data)


def read(uri):
    with gfile.GFile(uri, "rb") as file:
        return file.read()


def values(dataset):
    return list(dataset.as_numpy_iterator())


def test_scheme_is_listed(root):
    assert root.partition(":")[0] in gfile.get_registered_schemes()


def test_exists_isdir_and_stat(root):
    write(gfile.join(root, "f"), b"12345")
    assert [gfile.exists(uri) for uri in (root, f"{root}/f", f"{root}/g")] == [True, True, False]
    assert [gfile.isdir(uri) for uri in (root, f"{root}/f", f"{root}/g")] == [True, False, False]
    stat = gfile.stat(f"{root}/f")
    assert (stat.length, stat.is_directory) == (5, False)
    assert abs(stat.mtime_nsec / 1e9 - time.time()) < 600
    assert gfile.stat(root).is_directory
    with pytest.raises(tf.errors.NotFoundError, match=f"{root}/g"):
        gfile.stat(f"{root}/g")


def test_mkdir_makedirs_listdir_and_walk(root):
    gfile.mkdir(f"{root}/a")
    gfile.makedirs(f"{root}/b/c")
    write(f"{root}/b/f", b"")
    with pytest.raises(tf.errors.NotFoundError):
        gfile.mkdir(f"{root}/x/y")
    assert gfile.listdir(root) == ["a", "b"]
    assert gfile.listdir(f"{root}/a") == []
    tree = [(root, ["a", "b"], []), (f"{root}/a", [], []), (f"{root}/b", ["c"], ["f"]), (f"{root}/b/c", [], [])]
    assert list(gfile.walk(root)) == tree
    assert list(gfile.walk(root, topdown=False))[-1] == tree[0]


def test_glob(root):
    for name in ("d1/a.rec", "d1/b.txt", "d2/c.rec"):
        tf.io.write_file(f"{root}/{name}", "x")
    assert gfile.glob(f"{root}/d?/*.rec") == [f"{root}/d1/a.rec", f"{root}/d2/c.rec"]
    assert gfile.glob([f"{root}/d1/[b]*", f"{root}/none*"]) == [f"{root}/d1/b.txt"]
    assert values(tf.data.Dataset.from_tensor_slices(tf.io.matching_files(f"{root}/d2/*"))) == [
        f"{root}/d2/c.rec".encode()
    ]


def test_copy_and_rename_overwrite_only_when_told(root):
    write(f"{root}/a", b"first")
    write(f"{root}/b", b"second")
    for move in (gfile.copy, gfile.rename):
        with pytest.raises(tf.errors.AlreadyExistsError):
            move(f"{root}/a", f"{root}/b")
    assert read(f"{root}/b") == b"second"
    gfile.copy(f"{root}/a", f"{root}/c")
    gfile.rename(f"{root}/a", f"{root}/b", overwrite=True)
    assert {name: read(f"{root}/{name}") for name in gfile.listdir(root)} == {"b": b"first", "c": b"first"}


def test_copy_to_and_from_native_files(root, tmp_path):
    data = os.urandom(700_000)
    (tmp_path / "in").write_bytes(data)
    gfile.copy(tmp_path / "in", f"{root}/f")
    gfile.copy(f"{root}/f", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data


def test_remove_and_rmtree(root):
    for name in ("f", "d/e/g", "d2/g"):
        tf.io.write_file(f"{root}/{name}", "x")
    gfile.remove(f"{root}/f")
    gfile.rmtree(f"{root}/d")
    assert gfile.listdir(root) == ["d2"]
    for remove in (gfile.remove, gfile.rmtree):
        with pytest.raises(tf.errors.NotFoundError):
            remove(f"{root}/f")


def test_gfile_text_modes(root):
    for mode, text in (("w", "old\n"), ("w+", "één\n"), ("a", "two\n"), ("a+", "three")):
        with gfile.GFile(f"{root}/f", mode) as file:
            file.write(text)
    for mode in ("r", "r+"):
        with gfile.GFile(f"{root}/f", mode) as file:
            assert file.readline() == "één\n"
            assert file.readlines() == ["two\n", "three"]
    assert list(gfile.GFile(f"{root}/f")) == ["één\n", "two\n", "three"]


def test_gfile_seek_and_tell(root):
    data = os.urandom(1_500_000)
    write(f"{root}/f", data)
    with gfile.GFile(f"{root}/f", "rb") as file:
        assert file.size() == len(data)
        file.seek(1_200_000)
        assert file.read(10) == data[1_200_000:1_200_010]
        file.seek(-1_000_010, os.SEEK_CUR)
        assert (file.tell(), file.read(3)) == (200_000, data[200_000:200_003])
        file.seek(-4, os.SEEK_END)
        assert (file.read(), file.read(1)) == (data[-4:], b"")


def test_gfile_append_continues_and_flush_publishes(root):
    write(f"{root}/f", b"ab")
    with gfile.GFile(f"{root}/f", "ab") as file:
        file.write(b"cd")
        assert file.tell() == 4
        file.flush()
        assert read(f"{root}/f") == b"abcd"
        file.write(b"e")
    assert read(f"{root}/f") == b"abcde"


@pytest.mark.parametrize("size", [0, 1, 1 << 20, (17 << 20) + 1])
def test_read_file_and_write_file(root, size):
    data = os.urandom(size)
    tf.io.write_file(f"{root}/new/f", data)
    assert tf.io.read_file(f"{root}/new/f").numpy() == data


def test_file_directly_below_the_scheme():
    uri = f"memory://{uuid.uuid4().hex}.txt"
    for text in (b"first", b"second"):
        tf.io.write_file(uri, text)
        assert read(uri) == text


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_tfrecord_shards_by_parallel_interleave(root, compression):
    records = [os.urandom(size) for size in range(0, 120_000, 1000)]
    for shard in range(4):
        with tf.io.TFRecordWriter(f"{root}/{shard}.tfrecord", compression) as writer:
            for record in records[shard::4]:
                writer.write(record)
    dataset = tf.data.Dataset.list_files(f"{root}/*.tfrecord", shuffle=False).interleave(
        lambda name: tf.data.TFRecordDataset(name, compression, buffer_size=1 << 18),
        cycle_length=4,
        num_parallel_calls=4,
    )
    assert values(dataset) == records


def test_text_csv_and_fixed_length_datasets(root):
    write(f"{root}/f", b"a,b\n1,x\n2,y\n")
    assert values(tf.data.TextLineDataset(f"{root}/f")) == [b"a,b", b"1,x", b"2,y"]
    rows = tf.data.experimental.CsvDataset(f"{root}/f", [tf.int32, tf.string], header=True)
    assert values(rows) == [(1, b"x"), (2, b"y")]
    assert values(tf.data.FixedLengthRecordDataset(f"{root}/f", 4, header_bytes=4)) == [b"1,x\n", b"2,y\n"]


def test_dataset_cache_is_read_back(root):
    assert values(tf.data.Dataset.range(50).cache(f"{root}/cache")) == list(range(50))
    assert values(tf.data.Dataset.range(0).cache(f"{root}/cache")) == list(range(50))
    assert not gfile.glob(f"{root}/*lockfile")


def test_dataset_save_and_load(root):
    tf.data.Dataset.range(50).save(f"{root}/saved", shard_func=lambda x: x % 2)
    assert sorted(values(tf.data.Dataset.load(f"{root}/saved"))) == list(range(50))


def test_checkpoint_manager_keeps_the_last_two(root):
    assert tffs.latest_checkpoint(root) is None
    weight = tf.Variable(0.0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(weight=weight), root, max_to_keep=2)
    for _ in range(4):
        weight.assign_add(1)
        manager.save()
    parts = [f"ckpt-{number}.{part}" for number in (3, 4) for part in ("data-00000-of-00001", "index")]
    assert gfile.listdir(root) == ["checkpoint", *parts]
    assert tf.train.latest_checkpoint(root) == tffs.latest_checkpoint(root) == f"{root}/ckpt-4"
    restored = tf.Variable(0.0)
    tf.train.Checkpoint(weight=restored).restore(f"{root}/ckpt-4").assert_consumed()
    assert restored.numpy() == 4


def test_saved_model(root):
    module = tf.Module()
    module.weight = tf.Variable(3.0)
    module.scale = tf.function(lambda x: x * module.weight, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(module, f"{root}/model")
    assert tf.saved_model.load(f"{root}/model").scale(2.0).numpy() == 6


def test_keras_model(root):
    import keras

    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2)])
    model.save(f"{root}/model.keras")
    inputs = np.ones([1, 3])
    np.testing.assert_array_equal(keras.models.load_model(f"{root}/model.keras")(inputs), model(inputs))


def test_summaries_are_read_back(root):
    writer = tf.summary.create_file_writer(root)
    with writer.as_default():
        for step in range(25):
            tf.summary.scalar("loss", step / 2, step)
    writer.close()
    events = map(tf.compat.v1.Event.FromString, values(tf.data.TFRecordDataset(gfile.glob(f"{root}/events*"))))
    scalars = [(event.step, tf.make_ndarray(value.tensor)) for event in events for value in event.summary.value]
    assert scalars == [(step, step / 2) for step in range(25)]


def test_immutable_constant_maps_a_file(root):
    numbers = np.arange(1000, dtype=np.float32)
    write(f"{root}/f", numbers.tobytes())
    mapped = tf.raw_ops.ImmutableConst(dtype=tf.float32, shape=[1000], memory_region_name=f"{root}/f")
    np.testing.assert_array_equal(mapped, numbers)
