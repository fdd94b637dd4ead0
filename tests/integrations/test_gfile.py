"""`tf.io.gfile` raises what it would take for absence or for the end of a file."""

import keras
import pytest
import tensorflow as tf
from tensorflow.io import gfile
from tensorflow.python.lib.io.file_io import is_directory_v2 as isdir_imported_early

import tffs
from tests.support.stores import Objects

pytestmark = pytest.mark.every_version

ASKING = {
    "isdir": gfile.isdir,
    "isdir by an earlier import": isdir_imported_early,
    "version 1 isdir": tf.compat.v1.gfile.IsDirectory,
    "listdir": gfile.listdir,
    "walk": lambda uri: list(gfile.walk(uri)),
}


def test_answers_are_as_on_local_files(place):
    place.write({"d/a": "1\n2", "d/e/b": ""})
    assert [gfile.isdir(place / name) for name in ("d", "d/a", "d/a/b", "absent")] == [True, False, False, False]
    assert gfile.isdir(path=(place / "d").encode())
    assert sorted(gfile.listdir(place / "d")) == ["a", "e"]
    assert list(gfile.walk(place / "absent")) == []
    for name in ("absent", "d/a"):
        with pytest.raises(tf.errors.NotFoundError):
            gfile.listdir(place / name)
    assert list(gfile.GFile(place / "d/a")) == ["1\n", "2"]
    assert list(gfile.GFile(place / "d/e/b", "rb")) == []


@pytest.mark.parametrize("ask", ASKING)
def test_an_outage_or_a_denial_is_raised(remote, ask):
    remote.write({"d/a": "1"})
    with remote.failing(), pytest.raises(tf.errors.UnavailableError):
        ASKING[ask](remote / "d")
    with remote.failing(denied=True), pytest.raises(tf.errors.PermissionDeniedError):
        ASKING[ask](remote / "d")


@pytest.mark.parametrize("ask", ASKING)
def test_a_wrong_secret_is_raised(minio, ask):
    tffs.register("s3", endpoint_url=minio.url, key="testing", secret="mistyped", retries=0)
    with pytest.raises(tf.errors.UnauthenticatedError, match="SignatureDoesNotMatch"):
        ASKING[ask](f"s3://{minio.new_bucket()}/d")


def test_a_plugin_that_cannot_start_is_raised():
    def factory():
        raise FileNotFoundError("no key file")

    tffs.register("custom", factory)
    with pytest.raises(tf.errors.FailedPreconditionError, match="no key file"):
        gfile.isdir("custom://d")


@pytest.mark.parametrize(("mode", "line"), [("r", "abcdef\n"), ("rb", "abcdef\n"), ("r", "€\n" + "€" * 99 + "a\n")])
def test_a_failed_read_does_not_end_the_lines(mode, line):
    class BreaksLater(Objects):
        remote = False  # So that nothing is read ahead, and the failure falls at TensorFlow's second read.

        def read(self, key, offset, size):
            if offset:
                raise ConnectionError("down")
            return super().read(key, offset, size)

    store = BreaksLater()
    store.objects["lines"] = line.encode() * 100_000
    tffs.register("custom", store, retries=0)
    with pytest.raises(tf.errors.UnavailableError):
        for read in gfile.GFile("custom://lines", mode):
            assert tf.compat.as_bytes(read).endswith(b"\n")


def test_an_outage_in_a_line_loop_is_raised(remote):
    remote.write({"lines": (b"x" * 9999 + b"\n") * 2000})
    with gfile.GFile(remote / "lines") as file:
        file.readline()
        with remote.failing(), pytest.raises(tf.errors.UnavailableError):
            list(file)


def test_a_dataset_has_every_class_or_raises(remote):
    image = tf.io.encode_jpeg(tf.zeros((8, 8, 3), tf.uint8))
    remote.write({f"class{label}/{index}.jpg": image for label in range(3) for index in range(2)})
    assert len(keras.utils.image_dataset_from_directory(remote.uri).file_paths) == 6
    for denied, error in ((True, tf.errors.PermissionDeniedError), (False, tf.errors.UnavailableError)):
        with remote.failing(lambda key, _: "class1" in key, denied), pytest.raises(error):
            keras.utils.image_dataset_from_directory(remote.uri)
