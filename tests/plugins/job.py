"""What real TensorFlow does with the backends. It runs as a program, since a process keeps its schemes for ever."""

import itertools
import json
import os
import sys

import numpy as np
import tensorflow as tf

import tffs.auto  # noqa: F401

gfile = tf.io.gfile


def examples(pattern):
    def parse(record):
        values = tf.io.decode_raw(record, tf.float32)
        return tf.reshape(values[:2], [2]), tf.reshape(values[2:], [1])

    return tf.data.TFRecordDataset(sorted(gfile.glob(pattern)), num_parallel_reads=2).map(parse)


def new_model():
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Input([2]), layers.Dense(1, kernel_initializer="zeros")])
    model.compile(tf.keras.optimizers.SGD(0.2), "mse")
    return model


def train(top):
    """Learn y = 2a - 3b from records in the store, and restore it from checkpoints in the store."""
    gfile.makedirs(f"{top}/data")
    for shard in range(2):
        with tf.io.TFRecordWriter(f"{top}/data/{shard}.tfrecord") as writer:
            for a, b in np.random.default_rng(shard).normal(size=(200, 2)):
                writer.write(np.float32([a, b, 2 * a - 3 * b]).tobytes())
    model = new_model()
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(model=model), f"{top}/run", max_to_keep=2)
    for _ in range(3):
        model.fit(examples(f"{top}/data/*.tfrecord").batch(40), verbose=0, shuffle=False)
        manager.save()
    restored, latest = new_model(), tf.train.latest_checkpoint(f"{top}/run")
    tf.train.Checkpoint(model=restored).restore(latest).expect_partial()
    kept = [name.rpartition("/")[2] for name in sorted(gfile.glob(f"{top}/run/*.index"))]
    weights = [round(float(weight), 2) for weight in restored.get_weights()[0].ravel()]
    return {"latest": latest.rpartition("/")[2], "kept": kept, "weights": weights}


def read(uri):
    with gfile.GFile(uri, "rb") as file:
        return file.read()


def copies(writable, read_only):
    """Copy from each place to each writable one, and return the pairs whose bytes arrived."""
    content = read(read_only["native"])
    sources = dict(read_only)
    for name, top in writable.items():
        gfile.makedirs(top)
        if name not in sources:
            sources[name] = f"{top}/source"
            gfile.copy(read_only["native"], sources[name])
    arrived = []
    for (source, uri), (target, top) in itertools.product(sources.items(), writable.items()):
        gfile.copy(uri, f"{top}/from-{source}")
        if read(f"{top}/from-{source}") == content:
            arrived.append([source, target])
    return arrived


def forked(uris):
    """The child reads through new connections, and exits the ordinary way."""
    expected = [read(uri) for uri in uris]
    if not (child := os.fork()):
        sys.exit([read(uri) for uri in uris] != expected)
    return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), [read(uri) for uri in uris] == expected]


if __name__ == "__main__":
    plan = json.loads(sys.argv[1])
    print(
        json.dumps(
            {
                "copies": copies(plan["writable"], plan["read_only"]),
                "fork": forked(
                    [*plan["read_only"].values(), *(f"{top}/from-native" for top in plan["writable"].values())]
                ),
                "records": {
                    name: sum(1 for _ in tf.data.TFRecordDataset(uri)) for name, uri in plan["read_only"].items()
                },
                "training": {name: train(plan["writable"][name]) for name in plan["train"]},
            }
        )
    )
    unclosed = [gfile.GFile(f"{top}/unclosed", "wb") for top in plan["writable"].values()]
    for file in unclosed:
        file.write(b"last words")
