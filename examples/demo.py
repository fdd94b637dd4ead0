"""Train from S3, checkpoint to it, resume, export and run TFLite, all against an S3 server on loopback."""

# ruff: noqa: E402
import logging
import os

# Dummy credentials and no metadata look-ups: nothing here leaves this machine.
for name in [name for name in os.environ if name.startswith(("AWS_", "S3_", "TFFS_"))]:
    del os.environ[name]
os.environ.update(AWS_ACCESS_KEY_ID="demo", AWS_SECRET_ACCESS_KEY="demo", AWS_DEFAULT_REGION="us-east-1")
os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import boto3
import keras
import numpy as np
import poems  # noqa: F401 (a custom scheme, from the file beside this one)
import tensorflow as tf
from moto.server import ThreadedMotoServer

import tffs.auto  # noqa: F401

ROOT = "s3://demo"
SHARDS, PER_SHARD, BATCH = 4, 512, 32


def write_shards():
    """Points in the plane, labelled by whether they lie inside a circle."""
    points = np.random.default_rng(0).uniform(-1, 1, (SHARDS, PER_SHARD, 2)).astype(np.float32)
    for index, shard in enumerate(points):
        with tf.io.TFRecordWriter(f"{ROOT}/data/{index}.tfrecord") as writer:
            for point in shard:
                writer.write(np.append(point, point @ point < 0.6).astype(np.float32).tobytes())


def dataset():
    def parse(records):
        rows = tf.reshape(tf.io.decode_raw(records, tf.float32), [-1, 3])
        return rows[:, :2], rows[:, 2]

    names = tf.io.gfile.glob(f"{ROOT}/data/*.tfrecord")
    # Without buffer_size, TensorFlow holds 127 MiB for each open s3:// shard.
    records = tf.data.TFRecordDataset(names, buffer_size=1 << 20, num_parallel_reads=SHARDS)
    return records.repeat().shuffle(1000).batch(BATCH).map(parse).prefetch(2)


def train(until_epoch):
    """Start, or go on from the last checkpoint, as a restarted job would."""
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(32, "relu"), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", metrics=["accuracy"])
    epoch = tf.Variable(0)
    checkpoint = tf.train.Checkpoint(model=model, epoch=epoch)
    manager = tf.train.CheckpointManager(checkpoint, f"{ROOT}/checkpoints", max_to_keep=2)
    if latest := manager.latest_checkpoint:
        checkpoint.restore(latest).expect_partial()
        print(f"Resumed from {latest}")

    def save(finished, logs):
        epoch.assign(finished + 1)
        manager.save()

    model.fit(
        dataset(),
        shuffle=False,  # The dataset does that.
        initial_epoch=int(epoch),
        epochs=until_epoch,
        steps_per_epoch=SHARDS * PER_SHARD // BATCH,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=save)],
    )
    return model


def convert_and_run(probes, expected):
    converted = tf.lite.TFLiteConverter.from_saved_model(f"{ROOT}/export").convert()
    tf.io.write_file(f"{ROOT}/circle.tflite", converted)
    interpreter = tf.lite.Interpreter(model_path=f"{ROOT}/circle.tflite")
    serve = interpreter.get_signature_runner("serving_default")
    (input_name,) = serve.get_input_details()
    (answers,) = serve(**{input_name: probes}).values()
    np.testing.assert_allclose(answers, expected, atol=1e-5)
    print(f"TFLite ran {ROOT}/circle.tflite: centre {answers[0, 0]:.2f}, corner {answers[1, 0]:.2f}")


def main():
    print(f"Writing {SHARDS} TFRecord shards to {ROOT}/data")
    write_shards()
    train(until_epoch=2)
    model = train(until_epoch=4)

    model.export(f"{ROOT}/export", verbose=False)
    probes = tf.constant([[0.0, 0.0], [1.0, 1.0]])
    exported = tf.saved_model.load(f"{ROOT}/export")
    reloaded = exported.serve(probes)
    np.testing.assert_allclose(reloaded, model(probes), atol=1e-5)
    print(f"Reloaded {ROOT}/export: inside the circle? centre {reloaded[0, 0]:.2f}, corner {reloaded[1, 0]:.2f}")
    convert_and_run(probes.numpy(), reloaded)
    print("From poems://haiku/pond.txt:", tf.io.gfile.GFile("poems://haiku/pond.txt").read(), sep="\n", end="")


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        boto3.client("s3").create_bucket(Bucket="demo")
        main()
    finally:
        server.stop()
