"""Prepares a small dataset with TensorFlow Datasets in each directory that is named, and loads it back."""

import sys

import numpy as np
import tensorflow_datasets as tfds

import tffs.auto  # noqa: F401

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
