"""Jobs that leave a cache folder and unfinished Keras saves, and jobs that meet them: `sample_jobs.py JOB FOLDER`."""

import os
import sys

import tffs
from tffs.plugins.local import Local

SIZES = {"small": 3000, "large": (1 << 20) + 5000, "replaced": 3000}


class Depot(tffs.ObjectStore):
    """Its class's name and its endpoint are the same in every run, so the cache takes it for one store."""

    def __init__(self, edition):
        self.versions = {f"data/{name}": edition if name == "replaced" else "1" for name in SIZES}

    def __tffs_endpoint__(self, path):
        return "the depot"

    def content(self, key):
        return f"{key} {self.versions[key]};".encode().ljust(50) * (SIZES[key.removeprefix("data/")] // 50)

    def stat(self, key):
        if key not in self.versions:
            raise FileNotFoundError(key)
        return tffs.Stat(size=len(self.content(key)), version=self.versions[key])

    def read(self, key, offset, size):
        return self.content(key)[offset : offset + size]

    def scan(self, prefix):
        return [(key, self.stat(key)) for key in self.versions if key.startswith(prefix)]


def read_through_the_cache(folder, edition):
    import tensorflow as tf

    tffs.register("depot", depot := Depot(edition))
    tffs.cache("depot://data", directory=f"{folder}/cache", max_size="1GB")
    for key in depot.versions:
        assert tf.io.read_file(f"depot://{key}").numpy() == depot.content(key), key


class CutOff(Local):
    """Once `is_armed`, it refuses to replace a model's weights, which a save does just after it stores its pointer."""

    is_armed = False

    def rename(self, source, target):
        if self.is_armed and target.endswith(".h5") and ".tffs-save-" not in target:
            raise PermissionError("cut off")
        super().rename(source, target)


def model_of(value):
    import keras

    layers = [keras.layers.Dense(4, kernel_initializer=keras.initializers.Constant(value)) for _ in range(2)]
    return keras.Sequential([keras.Input((4,)), *layers])


def save_both_forms(value):
    import tensorflow as tf

    for save in (
        lambda: model_of(value).save("models://unzipped", zipped=False),
        lambda: model_of(value).save_weights("models://sharded/m.weights.json", max_shard_size=1e-7),
    ):
        try:
            save()
        except tf.errors.PermissionDeniedError:
            assert CutOff.is_armed


def check_both_forms(value):
    import keras

    (sharded := model_of(0)).load_weights("models://sharded/m.weights.json")
    for model in (sharded, keras.saving.load_model("models://unzipped")):
        assert all((layer.kernel.numpy() == value).all() for layer in model.layers)


def leave(folder):
    read_through_the_cache(folder, "1")
    os.makedirs(f"{folder}/models")
    tffs.register("models", CutOff, root=f"{folder}/models")
    save_both_forms(1)
    CutOff.is_armed = True
    save_both_forms(2)


def meet(folder):
    read_through_the_cache(folder, "2")
    tffs.register("models", "local", root=f"{folder}/models")
    check_both_forms(2)
    save_both_forms(3)
    check_both_forms(3)


if __name__ == "__main__":
    {"leave": leave, "meet": meet}[sys.argv[1]](sys.argv[2])
