"""What people train with: Keras's callbacks and TensorFlow Datasets."""

import csv
import signal
import sys

import pytest

from tests.deploy.commands import call
from tests.support.processes import CHECKOUT

KERAS = """
import os, signal, sys
import keras, tensorflow as tf
from keras_callbacks import callbacks, train

class Watch(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        print("EPOCH", epoch, float(self.model.weights[0][0, 0]), flush=True)
        if str(epoch) == os.environ.get("KILL_AT"):
            os.kill(os.getpid(), signal.SIGKILL)

directory = sys.argv[1]
model = train(5, [*callbacks(directory), Watch()])
assert keras.models.load_model(f"{directory}/models/5.keras").get_weights() == model.get_weights()
keras.models.load_model(f"{directory}/models/3.keras")
events = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{directory}/events/train/*"), buffer_size=1 << 20)
parsed = [tf.compat.v1.Event.FromString(record) for record in events.as_numpy_iterator()]
print("STEPS", *sorted(event.step for event in parsed for value in event.summary.value if value.tag == "epoch_loss"))
"""

DATASETS = """
import sys
import numpy as np
import tensorflow_datasets as tfds
import tffs.auto

tfds.core.utils.gcs_utils._is_gcs_disabled = True

class Squares(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict({"square": np.int64}))

    def _split_generators(self, downloads):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        return ((n, {"square": n * n}) for n in range(50))

for data_dir in sys.argv[1:]:
    Squares(data_dir=data_dir).download_and_prepare()
    small_buffers = tfds.ReadConfig(override_buffer_size=1 << 20)
    for dataset in (
        tfds.load("squares", data_dir=data_dir, split="train", download=False, read_config=small_buffers),
        tfds.builder_from_directory(f"{data_dir}/squares/1.0.0").as_dataset("train", read_config=small_buffers),
    ):
        assert sorted(int(example["square"]) for example in dataset) == [n * n for n in range(50)]
"""

EPATH = """
import sys, tffs
tffs.register("tmp", "memory")
assert "etils" not in sys.modules
import os, pickle
from etils import epath
tffs.register("later", "memory")

local = epath.Path(sys.argv[1])
local.write_text("hello")
assert os.path.exists(local) and "://" not in str(epath.Path("/tmp/a")), "a scheme captured a local folder"
for scheme in ("tmp", "later"):
    path = epath.Path(f"{scheme}://{scheme}-bucket") / "ab" / "c.txt"
    assert os.fspath(path) == str(pickle.loads(pickle.dumps(path))) == f"{scheme}://{scheme}-bucket/ab/c.txt"
    path.parent.mkdir(parents=True)
    local.copy(path)
    assert [found.read_text() for found in path.parent.glob("*.txt")] == ["hello"]
assert str(epath.Path("s3://a/b")) == "s3://a/b"
"""


def keys(server, bucket):
    return [entry["Key"] for entry in server.client.list_objects_v2(Bucket=bucket).get("Contents", [])]


@pytest.mark.every_version
def test_keras_resumes_after_a_kill_and_its_four_callbacks_miss_no_epoch(minio):
    bucket = minio.new_bucket()
    command, env = [sys.executable, "-c", KERAS, f"s3://{bucket}/run"], minio.env | {"KERAS_BACKEND": "tensorflow"}
    first = call(*command, env=env | {"KILL_AT": "3"}, cwd=CHECKOUT / "examples", code=-signal.SIGKILL).stdout
    second = call(*command, env=env, cwd=CHECKOUT / "examples").stdout

    before, after = ([line for line in text.splitlines() if line.startswith("EPOCH")] for text in (first, second))
    assert len(before) == 4
    assert after[0] == before[-1], "the same epoch, with the same weights"
    log = minio.client.get_object(Bucket=bucket, Key="run/log.csv")["Body"].read().decode()
    assert [row["epoch"] for row in csv.DictReader(log.splitlines())] == list("01234")
    assert "STEPS 0 1 2 3 4\n" in second
    assert {f"run/models/{epoch}.keras" for epoch in range(1, 6)} <= set(keys(minio, bucket))
    assert not [key for key in keys(minio, bucket) if key.startswith("run/backup")]


def test_tensorflow_datasets_prepares_and_loads_on_s3_and_on_a_custom_scheme(minio, demo, tmp_path):
    bucket = minio.new_bucket()
    (script := tmp_path / "squares.py").write_text(DATASETS)
    call(sys.executable, script, f"s3://{bucket}/tfds", "demo://tfds", env=minio.env | demo, cwd=tmp_path)
    assert "tfds/squares/1.0.0/squares-train.tfrecord-00000-of-00001" in keys(minio, bucket)
    assert not [key for key in keys(minio, bucket) if "incomplete" in key]
    assert not list(tmp_path.glob("demo:*")), "it was taken for a local path"


def test_epath_learns_schemes_from_before_and_after_its_import(tmp_path):
    call(sys.executable, "-c", EPATH, tmp_path / "local.txt")
