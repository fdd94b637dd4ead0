"""tensorflow-io 0.37.1 and tffs read each other's data, and the recipe in the migration guide works."""

import json
import re

import tensorflow as tf

import tffs
from tests.support.processes import CHECKOUT, run_python, tensorflow_io_python

PROGRAM = """
import json, os, sys
import tensorflow as tf
gfile = tf.io.gfile

def create(top):
    gfile.makedirs(f"{top}/parent")
    gfile.mkdir(f"{top}/parent/empty")
    tf.io.write_file(f"{top}/a b/é.txt", "text")
    with tf.io.TFRecordWriter(f"{top}/data/records") as writer:
        for index in range(3):
            writer.write(bytes([index]) * (4 << 20))
    checkpoint = tf.train.Checkpoint(weights=tf.Variable(tf.range(1000)))
    tf.train.CheckpointManager(checkpoint, f"{top}/run", 1).save()

def describe(top):
    weights = tf.Variable(tf.zeros(1000, tf.int32))
    tf.train.Checkpoint(weights=weights).restore(tf.train.latest_checkpoint(f"{top}/run")).expect_partial()
    records = tf.data.TFRecordDataset(f"{top}/data/records").as_numpy_iterator()
    return {
        "names": sorted(name.rstrip("/") for name in gfile.listdir(top)),
        "empty": gfile.isdir(f"{top}/parent/empty") and gfile.listdir(f"{top}/parent/empty") == [],
        "text": tf.io.read_file(f"{top}/a b/é.txt").numpy().decode(),
        "records": [[*set(record), len(record)] for record in records],
        "weights": int(tf.reduce_sum(weights)),
    }
"""
EXPECTED = {
    "names": ["a b", "data", "parent", "run"],
    "empty": True,
    "text": "text",
    "records": [[index, 4 << 20] for index in range(3)],
    "weights": 499_500,
}
# Once it has used S3, tensorflow-io aborts in an ordinary exit.
LEAVE = "\nsys.stdout.flush(); os._exit(0)"


def test_tensorflow_io_and_tffs_read_each_others_data(minio):
    top, here = f"s3://{minio.new_bucket()}", {}
    exec(PROGRAM, here)
    tffs.register("s3", endpoint_url=minio.url)
    try:
        here["create"](f"{top}/ours")
        main = f"import tensorflow_io; create('{top}/theirs'); print(json.dumps(describe('{top}/ours')))"
        result = run_python(PROGRAM + main + LEAVE, python=tensorflow_io_python(), env=minio.env)
        assert json.loads(result.stdout) == EXPECTED
        # Its `mkdir` stores nothing, so its only directories are those that hold files.
        assert here["describe"](f"{top}/theirs") == EXPECTED | {"names": ["a b", "data", "run"], "empty": False}
        tf.io.gfile.rmtree(f"{top}/theirs")
        assert tf.io.gfile.listdir(top) == ["ours"]
    finally:
        tffs.unregister("s3")


def test_the_recipe_that_keeps_the_ops_of_tensorflow_io_works(minio_bucket):
    page = (CHECKOUT / "docs/guides/migrate-from-tensorflow-io.md").read_text()
    (recipe,) = [code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "mock" in code]
    minio_bucket.put({"a.json": b'{"x": 7}'})
    main = f"""
text = tf.io.read_file("s3://{minio_bucket.name}/a.json")
decoded = tfio.experimental.serialization.decode_json(text, {{"x": tf.TensorSpec([], tf.int64)}})
print(int(decoded["x"]), tffs.stats()["s3"]["read"]["bytes"])
"""
    result = run_python(recipe + main, python=tensorflow_io_python(), env=minio_bucket.server.env)
    assert result.stdout == "7 8\n"
