"""`local://` beside TensorFlow's own local files."""

import os
import stat

import pytest
import tensorflow as tf

import tffs.auto  # noqa: F401
from tests.support.processes import run_python

gfile = tf.io.gfile


def lay_out(root):
    (root / "real").mkdir(parents=True)
    (root / "real/f").write_text("data")
    (root / "tree").mkdir()
    (root / "tool").write_text("#!/bin/sh")
    (root / "tool").chmod(0o750)
    (root / "to_dir").symlink_to("real")
    (root / "to_file").symlink_to("real/f")
    (root / "dangling").symlink_to("nowhere")


def snapshot(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return stat.S_IMODE(path.stat().st_mode), path.is_file() and path.read_text()

    return {path.relative_to(root): describe(path) for path in root.rglob("*")}


ACTIONS = {
    "read through a link": lambda root: gfile.GFile(f"{root}/to_file").read(),
    "write through a link": lambda root: tf.io.write_file(f"{root}/to_file", "new"),
    "write through a dangling link": lambda root: tf.io.write_file(f"{root}/dangling", "new"),
    "stat a link": lambda root: gfile.stat(f"{root}/to_file").length,
    "isdir of a link": lambda root: gfile.isdir(f"{root}/to_dir"),
    "dangling link does not exist": lambda root: gfile.exists(f"{root}/dangling"),
    "list links": lambda root: sorted(gfile.listdir(root)),
    "glob through a link": lambda root: sorted(uri[len(root) :] for uri in gfile.glob(f"{root}/*/f")),
    "remove a link to a directory": lambda root: gfile.remove(f"{root}/to_dir"),
    "remove a dangling link": lambda root: gfile.remove(f"{root}/dangling"),
    "rename a link": lambda root: gfile.rename(f"{root}/to_dir", f"{root}/moved"),
    "rename onto a link": lambda root: gfile.rename(f"{root}/tool", f"{root}/to_file", overwrite=True),
    "copy keeps the mode": lambda root: gfile.copy(f"{root}/tool", f"{root}/copied"),
    "new directories": lambda root: gfile.makedirs(f"{root}/to_dir/a/b"),
    "tilde is a name": lambda root: tf.io.write_file(f"{root}/~/ f ", "x"),
}


@pytest.mark.parametrize("action", ACTIONS)
def test_same_result_as_native_files(tmp_path, action):
    outcomes = []
    for name, scheme in (("native", ""), ("ours", "local://")):
        lay_out(tmp_path / name)
        outcomes.append((ACTIONS[action](f"{scheme}{tmp_path / name}"), snapshot(tmp_path / name)))
    assert outcomes[0] == outcomes[1]


def test_rmtree_does_not_follow_links(tmp_path):
    lay_out(tmp_path)
    (tmp_path / "tree/link").symlink_to("../real")
    (tmp_path / "tree/loop").symlink_to("loop")
    (tmp_path / "tree/through_a_file").symlink_to("../tool/x")
    gfile.rmtree(f"local://{tmp_path}/tree")
    gfile.rmtree(f"local://{tmp_path}/to_dir")
    assert sorted(os.listdir(tmp_path)) == ["dangling", "real", "to_file", "tool"]
    assert (tmp_path / "real/f").read_text() == "data"


def test_copy_onto_a_link_to_itself_keeps_the_data(tmp_path):
    lay_out(tmp_path)
    gfile.copy(f"local://{tmp_path}/real/f", f"local://{tmp_path}/to_file", overwrite=True)
    assert (tmp_path / "real/f").read_text() == "data"


def test_open_file_outlives_its_name(tmp_path):
    data = os.urandom(2 << 20)
    (tmp_path / "f").write_bytes(data)
    file = gfile.GFile(f"local://{tmp_path}/f", "rb")
    first = file.read(10)
    (tmp_path / "f").unlink()
    assert first + file.read(len(data) - 10) == data


@pytest.mark.parametrize("size", [10, 1 << 20])
def test_full_disk_is_resource_exhausted(size):
    with pytest.raises(tf.errors.ResourceExhaustedError, match="No space left"):
        tf.io.write_file("local:///dev/full", "x" * size)


def test_denied_access_is_permission_denied(tmp_path_factory):
    result = run_python(
        """
        import os, tempfile
        import tensorflow as tf
        import tffs.auto

        tf.io.gfile.exists("local:///")
        if os.geteuid() == 0:
            os.setuid(65534)
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            os.mkdir(f"{folder}/closed", 0)
            os.close(os.open(f"{folder}/secret", os.O_CREAT, 0))
            for action, name in [
                (tf.io.gfile.stat, "closed/f"),
                (tf.io.gfile.listdir, "closed"),
                (tf.io.gfile.mkdir, "closed/d"),
                (lambda uri: tf.io.gfile.GFile(uri).read(), "secret"),
                (lambda uri: tf.io.gfile.GFile(uri, "w").write("x"), "secret"),
            ]:
                try:
                    action(f"local://{folder}/{name}")
                except tf.errors.OpError as error:
                    print(type(error).__name__)
        """
    )
    assert result.stdout.split() == ["PermissionDeniedError"] * 5
