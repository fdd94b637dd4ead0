"""A program that writes a small tree to three kinds of object store, or checks that the tree is there.

    python sample_tree.py write|check FLAT_STORE.json [LIBRARY.so]

The release wrote the tree, and today's tffs must find all of it. The program never imports `tffs.auto`: its schemes
come from samples/tffs.toml through the file that `tffs autoload on` leaves in an environment.
"""

import base64
import json
import sys
from pathlib import Path

import fsspec
import tensorflow as tf

import tffs

gfile = tf.io.gfile

FILES = {"notes.txt": b"first\nsecond\n", "empty file": b"", "data/é 1+1=2%.bin": bytes(range(256))}
DIRECTORIES = ["data", "empty", "nested", "nested/empty", "run"]
CHECKPOINT = ["run/checkpoint", "run/ckpt-1.data-00000-of-00001", "run/ckpt-1.index"]


class FlatStore(fsspec.AbstractFileSystem):
    """An fsspec filesystem without `mkdir`, on which tffs marks directories in a way of its own."""

    def __init__(self, objects):
        super().__init__()
        self.objects = objects

    def info(self, path, **keywords):
        if path in self.objects:
            return {"name": path, "type": "file", "size": len(self.objects[path])}
        if not path or any(key.startswith(f"{path}/") for key in self.objects):
            return {"name": path, "type": "directory", "size": 0}
        raise FileNotFoundError(path)

    def ls(self, path, detail=True, **keywords):
        prefix = f"{path}/" if path else ""
        names = {key[len(prefix) :].partition("/")[0] for key in self.objects if key.startswith(prefix)}
        return [self.info(prefix + name) for name in names]

    def cat_file(self, path, start=None, end=None, **keywords):
        self.info(path)
        return self.objects[path][start:end]

    def pipe_file(self, path, value, **keywords):
        self.objects[path] = bytes(value)

    def rm_file(self, path):
        del self.objects[path]


def write(top):
    for directory in DIRECTORIES:
        gfile.makedirs(top + directory)
    for name, content in FILES.items():
        tf.io.write_file(top + name, content[:6])
        with gfile.GFile(top + name, "ab") as file:
            file.write(content[6:])
    tf.train.CheckpointManager(tf.train.Checkpoint(step=tf.Variable(7)), top + "run", 1).save()


def check(top):
    directories, files = [], []
    for parent, subdirectories, names in gfile.walk(top):
        directories += [gfile.join(parent, name).removeprefix(top).rstrip("/") for name in subdirectories]
        files += [gfile.join(parent, name).removeprefix(top) for name in names]
    assert (sorted(directories), sorted(files)) == (DIRECTORIES, sorted([*FILES, *CHECKPOINT])), (directories, files)
    for name, content in FILES.items():
        assert tf.io.read_file(top + name).numpy() == content, name
    assert tf.train.load_variable(tffs.latest_checkpoint(top + "run"), "step/.ATTRIBUTES/VARIABLE_VALUE") == 7


def change(top):
    """The old markers must also move and go with their directories."""
    tf.io.write_file(top + "empty/new", "new")
    assert gfile.listdir(top + "empty") == ["new"]
    gfile.rename(top + "nested", top + "moved")
    assert gfile.isdir(top + "moved/empty")
    assert not gfile.exists(top + "nested")
    for name in gfile.listdir(top):
        gfile.rmtree(top + name)


def use_packed_plugins(library):
    tf.experimental.register_filesystem_plugin(library)
    for scheme in ("wheeled", "bundled", "library"):
        tf.io.write_file(f"{scheme}://a/b", scheme)
        assert tf.io.read_file(f"{scheme}://a/b").numpy() == scheme.encode()


def main(action, flat_file, library=None):
    objects = {key: base64.b64decode(text) for key, text in json.loads(Path(flat_file).read_text()).items()}
    tffs.register("flat", FlatStore(objects), root="samples")
    for top in ("lake://", "blobs://", "flat://"):
        if action == "write":
            write(top)
        check(top)
    check("frozen://")
    if action == "check":
        for top in ("lake://", "blobs://", "flat://"):
            change(top)
        use_packed_plugins(library)
    Path(flat_file).write_text(json.dumps({key: base64.b64encode(data).decode() for key, data in objects.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
