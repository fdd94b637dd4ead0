"""A file that is meant for a store never ends up in a local folder in silence."""

import importlib.util
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import tffs
from tests.support.processes import run_python

pytestmark = pytest.mark.every_version

TOP = "careless://top"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tffs.register("careless", "memory")
    os.makedirs(TOP)
    Path("local").write_text("text")
    yield
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / "local"]


def model():
    return keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])


PYTHON = {
    "open": lambda path: open(path, "w"),  # noqa: SIM115
    "keywords": lambda path: open(mode="ab", file=os.fsencode(path)),  # noqa: SIM115
    "absolute": lambda path: open(os.path.abspath(path), "x"),  # noqa: SIM115
    "write_text": lambda path: Path(path).write_text(""),
    "touch": lambda path: Path(path).touch(),
    "tempfile": lambda path: tempfile.mkstemp(dir=os.path.dirname(path)),
    "replace": lambda path: Path("local").replace(path),
    "move": lambda path: shutil.move("local", path),
    "tarfile": lambda path: tarfile.open(path, "w"),  # noqa: SIM115
    "numpy": lambda path: np.save(path, [1]),
}
TENSORFLOW = {
    "GFile": lambda path: tf.io.gfile.GFile(path, "w"),
    "copy": lambda path: tf.io.gfile.copy("local", path),
    "rename": lambda path: tf.io.gfile.rename("local", path),
    "records": lambda path: tf.io.TFRecordWriter(str(path)),
    "write_file": lambda path: tf.io.write_file(str(path), ""),
    "summary": lambda path: tf.summary.create_file_writer(str(path)),
    "checkpoint": lambda path: tf.train.Checkpoint(step=tf.Variable(1)).save(path),
    "manager": lambda path: tf.train.CheckpointManager(tf.train.Checkpoint(), path, 1).save(),
    "saver": lambda path: tf.compat.v1.train.Saver({"step": tf.Variable(1)}).save(None, str(path)),
    "saved_model": lambda path: tf.saved_model.save(tf.Module(), path),
    "dataset": lambda path: tf.data.Dataset.range(1).save(str(path)),
}


@pytest.mark.parametrize("write", PYTHON.values(), ids=PYTHON)
def test_python_refuses_and_names_the_remedies(write):
    with pytest.raises(OSError, match=r"tffs.patch_stdlib\(\).*tffs.staged.*careless://top/"):
        write(f"{TOP}/a")


@pytest.mark.parametrize("write", TENSORFLOW.values(), ids=TENSORFLOW)
def test_tensorflow_refuses_a_path_object_and_takes_the_string(write):
    with pytest.raises(tf.errors.InvalidArgumentError, match="as a string with both slashes"):
        write(Path(TOP, "a"))
    TENSORFLOW["checkpoint"](f"{TOP}/b")


@pytest.mark.parametrize("name", ["a.keras", "a.h5"])
def test_keras_refuses_a_path_object(name):
    with pytest.raises(OSError, match="local folder"):
        model().save(Path(TOP, name))


def test_libraries_that_open_files_in_native_code_refuse():
    with pytest.raises(OSError, match="native code"):
        h5py.File(f"{TOP}/a", "w")
    if importlib.util.find_spec("array_record"):
        from array_record.python.array_record_module import ArrayRecordWriter

        with pytest.raises(OSError, match="native code"):
            ArrayRecordWriter(f"{TOP}/a")


@pytest.mark.parametrize("path", ["./careless:/top/a", "other://a", "mirror/careless:/a"])
def test_other_paths_are_written_and_anything_may_be_read(path):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w"):
        Path(path).read_text()
    os.remove(path)


def test_what_other_native_code_writes_fails_the_job_and_the_patch_makes_paths_work(tmp_path_factory):
    program = """
        import os, pathlib, subprocess
        import keras, tensorflow as tf, tffs
        for scheme in ("native", "careful"):
            tffs.register(scheme, "memory")
            os.makedirs(f"{scheme}://top")
        subprocess.run(["touch", "native://top/a"])
        tffs.patch_stdlib()
        top = pathlib.Path("careful://top")
        keras.Sequential([keras.Input((1,))]).save(top / "a.keras")
        tf.train.Checkpoint().write(top / "b")
        (top / "c").write_text("text")
        print(tf.io.gfile.GFile(top / "c").read(), *tf.io.gfile.glob("careful://top/[ab].[ki]*"))
    """
    result = run_python(program, cwd=(working := tmp_path_factory.mktemp("job")), check=False)
    assert result.stdout.split() == ["text", "careful://top/a.keras", "careful://top/b.index"], result.stderr
    (line,) = [line for line in result.stderr.splitlines() if "local folder" in line]
    assert result.returncode == 120 and f"tffs cp -r {working}/native:/. native://" in line
