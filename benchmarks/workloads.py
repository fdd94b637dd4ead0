"""Everyday TensorFlow work on s3://, through whichever module provides that scheme.

    python -m benchmarks.workloads seed                    # fill the bucket, straight on AWS_ENDPOINT_URL
    python -m benchmarks.workloads tensorflow_io NAME...
    python -m benchmarks.workloads tffs.auto NAME...

Prints one JSON line per workload. A name that ends in `_busy` runs beside a busy Python thread. Only
TensorFlow's public API is used, and every workload checks what it got.
"""

import importlib
import os
import random
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from benchmarks.measure import beside_busy_thread, measure

BUCKET = "bench"
ROOT = f"s3://{BUCKET}"
RECORD = 100_000
TREE = [f"d{d:02}/f{f:02}.{'rec' if f % 2 else 'txt'}" for d in range(20) for f in range(20)]
SHARDS = [f"{ROOT}/shards/{i:02}.tfrecord" for i in range(16)]
SMALL_FILES = [f"{ROOT}/small/{i:03}.bin" for i in range(400)]
gfile = tf.io.gfile


def put_all(objects):
    import botocore.session

    client = botocore.session.get_session().create_client("s3")
    if BUCKET not in [bucket["Name"] for bucket in client.list_buckets()["Buckets"]]:
        client.create_bucket(Bucket=BUCKET)
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda item: client.put_object(Bucket=BUCKET, Key=item[0], Body=item[1]), objects.items()))


def records(count):
    with tempfile.NamedTemporaryFile() as file:
        with tf.io.TFRecordWriter(file.name) as writer:
            for _ in range(count):
                writer.write(random.randbytes(RECORD))
        return file.read()


def weights():
    rng = np.random.default_rng(0)
    return [tf.Variable(rng.random(1 << 20, np.float32)) for _ in range(64)]  # 256 MiB


def seed():
    objects = {"one.tfrecord": records(2560), "lines.txt": (b"x" * 9999 + b"\n") * 3200}
    objects |= {f"shards/{i:02}.tfrecord": records(160) for i in range(16)}
    objects |= {f"small/{i:03}.bin": random.randbytes(RECORD) for i in range(400)}
    objects |= {f"tree/{name}": b"x" for name in TREE}
    with tempfile.TemporaryDirectory() as folder:
        tf.train.Checkpoint(w=weights()).write(f"{folder}/c")
        for name in os.listdir(folder):
            with open(f"{folder}/{name}", "rb") as file:
                objects[f"ckpt/{name}"] = file.read()
    put_all(objects)


def untuned(dataset):
    """A fixed prefetch in place of the autotuner's. An iterator's end can wait until that wakes, at 0.6, 1.3, 2.6 s."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.prefetch(64).with_options(options)


def total_bytes(dataset):
    return int(untuned(dataset).reduce(np.int64(0), lambda n, x: n + tf.cast(tf.strings.length(x), tf.int64)))


# A workload prepares, yields, does the timed work, yields, and then checks the result.


def tfrecord_one_file(scratch):
    yield
    size = total_bytes(tf.data.TFRecordDataset(f"{ROOT}/one.tfrecord"))
    yield
    assert size == 2560 * RECORD


def tfrecord_16_shards(scratch):
    yield
    size = total_bytes(tf.data.TFRecordDataset(SHARDS, num_parallel_reads=8))
    yield
    assert size == 2560 * RECORD


def text_lines(scratch):
    yield
    size = total_bytes(tf.data.TextLineDataset(f"{ROOT}/lines.txt"))
    yield
    assert size == 3200 * 9999


def small_files(scratch):
    options = tf.data.Options()
    options.threading.private_threadpool_size = 16
    names = tf.data.Dataset.from_tensor_slices(SMALL_FILES)
    yield
    contents = names.map(tf.io.read_file, num_parallel_calls=16).with_options(options)
    size = sum(len(content) for content in untuned(contents).as_numpy_iterator())
    yield
    assert size == 400 * RECORD


def checkpoint_save(scratch):
    saved = weights()
    yield
    tf.train.Checkpoint(w=saved).write(f"{ROOT}/{scratch}/c")
    yield
    last = tf.train.load_variable(f"{ROOT}/{scratch}/c", "w/63/.ATTRIBUTES/VARIABLE_VALUE")
    assert np.array_equal(last, saved[63])


def checkpoint_restore(scratch):
    restored = [tf.Variable(tf.zeros(1 << 20)) for _ in range(64)]
    yield
    tf.train.Checkpoint(w=restored).read(f"{ROOT}/ckpt/c").assert_consumed()
    yield
    assert all(np.array_equal(a, b) for a, b in zip(restored, weights(), strict=True))


def glob(scratch):
    yield
    found = gfile.glob(f"{ROOT}/tree/*/*.rec")
    yield
    assert sorted(found) == [f"{ROOT}/tree/{name}" for name in TREE if name.endswith(".rec")]


def walk(scratch):
    yield
    files = sum(len(names) for _, _, names in gfile.walk(f"{ROOT}/tree"))
    yield
    assert files == len(TREE)


def rmtree(scratch):
    put_all({f"{scratch}/{name}": b"x" for name in TREE[:100]})
    yield
    gfile.rmtree(f"{ROOT}/{scratch}")
    yield
    assert not gfile.exists(f"{ROOT}/{scratch}/{TREE[99]}")


WORKLOADS = [tfrecord_one_file, tfrecord_16_shards, text_lines, small_files,
             checkpoint_save, checkpoint_restore, glob, walk, rmtree]  # fmt: skip


def main(provider, *names):
    if provider == "seed":
        seed()
        return
    importlib.import_module(provider)
    assert gfile.exists(SMALL_FILES[0]), "seed the bucket first"
    workloads = {workload.__name__: workload for workload in WORKLOADS}
    for name in names:
        scratch = f"scratch/{uuid.uuid4().hex}"
        steps = workloads[name.removesuffix("_busy")](scratch)
        measure(name, beside_busy_thread(steps) if name.endswith("_busy") else steps)
        if gfile.exists(f"{ROOT}/{scratch}"):
            gfile.rmtree(f"{ROOT}/{scratch}")


if __name__ == "__main__":
    main(*sys.argv[1:])
