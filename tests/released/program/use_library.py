"""Registering, running jobs, writing plugins and filling raw tables, as the release's docs/api.md describes."""

import ctypes
import importlib
import io
import tarfile
import zipfile

import fsspec
import pytest
import tensorflow as tf

import tffs
import tffs.abi
import tffs.auto

gfile = tf.io.gfile


def read(uri):
    return tf.io.read_file(uri).numpy()


class Objects(tffs.ObjectStore):
    """Only the required methods. Any keyword that is not one of `register`'s five reaches the constructor."""

    def __init__(self, **keywords):
        self.objects = {name: str(value).encode() for name, value in keywords.items()}

    def stat(self, key):
        if key not in self.objects:
            raise FileNotFoundError(key)
        return tffs.Stat(size=len(self.objects[key]), is_dir=False, mtime=5.0, version=str(hash(self.objects[key])))

    def read(self, key, offset, size):
        return self.objects[key][offset : offset + size]

    def scan(self, prefix):
        return [(key, self.stat(key)) for key in list(self.objects) if key.startswith(prefix)]

    def put(self, key, data):
        self.objects[key] = data.read()

    def delete(self, key):
        del self.objects[key]


class Parts(tffs.Upload):
    def __init__(self, store, key):
        self.store, self.key, self.parts = store, key, {}

    def put_part(self, index, data):
        self.store.used.add("put_part")
        self.parts[index] = data.read()

    def copy_part(self, index, source, offset, size, version):
        self.store.used.add("copy_part")
        self.parts[index] = self.store.objects[source][offset : offset + size]

    def complete(self, count):
        self.store.objects[self.key] = b"".join(self.parts[index] for index in range(count))
        return self.store.stat(self.key)

    def abort(self):
        self.parts.clear()


class FastObjects(Objects):
    """Every shortcut of an object store."""

    bucket_depth, part_size, max_parts, remote, raw_paths = 1, 1 << 20, 1000, True, False

    def __init__(self):
        super().__init__()
        self.used = set()

    def read_into(self, key, offset, buffer):
        self.used.add("read_into")
        assert 0 < tffs.io_timeout() < 3600
        stat, data = self.stat(key), self.objects[key][offset : offset + len(buffer)]
        buffer[: len(data)] = data
        return len(data), stat

    def list_page(self, prefix, delimited, token, limit):
        self.used.add("list_page")
        entries = {}
        for key, stat in self.scan(prefix):
            group, slash, _ = key[len(prefix) :].partition("/")
            entries.update({prefix + group + slash: tffs.Stat()} if delimited and slash else {key: stat})
        start = int(token or 0)
        following = str(start + 1) if start + 1 < len(entries) else None
        return tffs.Page(entries=sorted(entries.items())[start : start + 1], token=following)

    def copy(self, source, target):
        self.used.add("copy")
        self.objects[target] = self.objects[source]

    def rename(self, source, target):
        self.used.add("rename")
        self.objects[target] = self.objects.pop(source)

    def start_upload(self, key):
        return Parts(self, key)

    def delete_many(self, keys):
        self.used.add("delete_many")
        for key in keys:
            self.objects.pop(key, None)
        return []

    def delete_tree(self, path):
        self.used.add("delete_tree")
        raise NotImplementedError


class Folder(tffs.Filesystem):
    """Only the required methods, and `is_link`."""

    def __init__(self, top):
        self.top = top

    def stat(self, path):
        about = (self.top / path).stat()
        return tffs.Stat(size=about.st_size, is_dir=(self.top / path).is_dir(), mtime=about.st_mtime)

    def read(self, path, offset, size):
        return (self.top / path).read_bytes()[offset : offset + size]

    def listdir(self, path):
        return [entry.name for entry in (self.top / path).iterdir()]

    def write(self, path, data):
        (self.top / path).write_bytes(data.read())

    def delete(self, path):
        (self.top / path).unlink()

    def mkdir(self, path):
        (self.top / path).mkdir()

    def rmdir(self, path):
        (self.top / path).rmdir()

    def rename(self, source, target):
        (self.top / source).replace(self.top / target)

    def is_link(self, path):
        return (self.top / path).is_symlink()


class OpenFile(tffs.Reader, tffs.Writer):
    def __init__(self, path, mode):
        self.path, self.file = path, path.open(mode)

    def read_into(self, offset, buffer):
        return io.BytesIO(self.path.read_bytes()[offset:]).readinto(buffer)

    def write_at(self, offset, data):
        return self.file.write(data)

    def flush(self, durable):
        self.file.flush()

    def close(self):
        self.file.close()


class FolderWithHandles(Folder):
    remote = False

    def read(self, path, offset, size):
        raise AssertionError("open_reader takes its place")

    def write(self, path, data):
        raise AssertionError("open_writer takes its place")

    def listdir(self, path):
        return [(name, self.stat(f"{path}/{name}".lstrip("/"))) for name in super().listdir(path)]

    def open_reader(self, path):
        return OpenFile(self.top / path, "rb")

    def open_writer(self, path, append):
        return OpenFile(self.top / path, "ab" if append else "wb")


def use_every_operation(top):
    gfile.makedirs(f"{top}/a/empty")
    tf.io.write_file(f"{top}/a/one", "12")
    with gfile.GFile(f"{top}/a/one", "a") as file:
        file.write("3")
    gfile.copy(f"{top}/a/one", f"{top}/a/two")
    gfile.rename(f"{top}/a/two", f"{top}/a/three")
    assert read(f"{top}/a/three") == b"123"
    assert sorted(gfile.glob(f"{top}/a/*e")) == [f"{top}/a/one", f"{top}/a/three"]
    gfile.remove(f"{top}/a/one")
    assert sorted(gfile.listdir(f"{top}/a")) == ["empty", "three"]
    gfile.rmtree(f"{top}/a")
    assert not gfile.exists(f"{top}/a")


def test_auto_registers_the_built_in_schemes(tmp_path):
    assert {"s3", "s3a", "az", "http", "https", "webhdfs", "memory", "local"} <= set(gfile.get_registered_schemes())
    use_every_operation("memory://auto")
    use_every_operation(f"local://{tmp_path}")


def test_every_kind_of_plugin_registers(tmp_path):
    plugins = ["memory", Objects, Objects(), lambda: Folder(tmp_path), FolderWithHandles(tmp_path)]
    for plugin in [*plugins, fsspec.filesystem("memory")]:
        tffs.register("mine", plugin)
        use_every_operation("mine://top")


def test_shortcuts_are_taken():
    tffs.register("fast", store := FastObjects())
    use_every_operation("fast://bucket")
    store.objects |= {f"bucket/many/{number}": b"content" for number in range(5)}
    gfile.rmtree("fast://bucket/many")
    for mode in "wa":
        with gfile.GFile("fast://bucket/large", mode) as file:
            file.write(bytes(9 << 20))
    assert store.objects["bucket/large"] == bytes(18 << 20)
    assert store.used == {
        *("read_into", "list_page", "copy", "rename", "delete_many", "delete_tree", "put_part", "copy_part")
    }


def test_entry_point_paths_are_plugins(tmp_path):
    tffs.register("mine", importlib.import_module("tffs.plugins.memory").Memory)
    use_every_operation("mine://top")
    tffs.register("mine", importlib.import_module("tffs.plugins.local").Local, root=tmp_path)
    use_every_operation("mine://top")


def test_options_for_any_scheme():
    tffs.register("memory")
    tffs.register("results", "memory", root="runs/7", read_only=True, timeout=30.5, retries=0, options=None)
    tf.io.write_file("memory://runs/7/score.txt", "0.93")
    assert gfile.listdir("results://") == ["score.txt"]
    with pytest.raises(tf.errors.PermissionDeniedError):
        gfile.remove("results://score.txt")


def test_other_keywords_go_to_the_plugin():
    tffs.register("mine", Objects, cache=1, scheme=2, plugin=3, options={"timeout": 4})
    assert [read(f"mine://{name}") for name in ("cache", "scheme", "plugin", "timeout")] == [b"1", b"2", b"3", b"4"]


def test_check_options_runs_in_register():
    class Strict(Objects):
        @classmethod
        def check_options(cls, options):
            raise TypeError(f"no {sorted(options)}")

    with pytest.raises(TypeError, match="colour"):
        tffs.register("mine", Strict, colour="red")


def test_raw_paths_arrive_as_written():
    class Raw(Objects):
        raw_paths = True

    tffs.register("mine", Raw, options={"a//b/../c?*": "raw"})
    assert read("mine://a//b/../c?*") == b"raw"


def test_unregister_and_registration_errors():
    tffs.register("mine", Objects)
    tffs.unregister("mine")
    with pytest.raises(tf.errors.UnimplementedError):
        read("mine://a")
    with pytest.raises(tffs.RegistrationError):
        tffs.register("file", Objects)
    with pytest.raises(ValueError):
        tffs.register("my_store", Objects)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (FileNotFoundError(), "NOT_FOUND"),
        (FileExistsError(), "ALREADY_EXISTS"),
        (PermissionError(), "PERMISSION_DENIED"),
        (IsADirectoryError(), "FAILED_PRECONDITION"),
        (ConnectionError(), "UNAVAILABLE"),
        (TimeoutError(), "DEADLINE_EXCEEDED"),
        (NotImplementedError(), "UNIMPLEMENTED"),
        (MemoryError(), "RESOURCE_EXHAUSTED"),
        (tffs.StatusError(tffs.Code.DATA_LOSS, "torn"), "DATA_LOSS"),
        (tffs.StatusError(code=tffs.Code.OUT_OF_RANGE, message="stray"), "UNKNOWN"),
        (KeyError(), "UNKNOWN"),
    ],
)
def test_exceptions_become_codes(error, code):
    class Failing(Objects):
        def put(self, key, data):
            raise error

    tffs.register("mine", Failing, retries=0)
    with pytest.raises(tf.errors.OpError) as caught, gfile.GFile("mine://a", "w") as file:
        file.write("content")
    assert caught.value.error_code == tffs.Code[code] == getattr(tf.errors, code)


def test_translated_errors_are_retried_and_counted():
    class Patient(Objects):
        refusals = 2

        def put(self, key, data):
            if self.refusals:
                self.refusals -= 1
                raise KeyError("slow down")
            super().put(key, data)

        def translate_error(self, error):
            return ConnectionError(str(error)) if isinstance(error, KeyError) else error

    tffs.register("patient", Patient)
    with gfile.GFile("patient://a", "w") as file:
        file.write("1234")
    counts = tffs.stats(reset=True)["patient"]["put"]
    assert (counts["retries"], counts["bytes"]) == (2, 4)
    assert {"requests", "errors", "seconds"} <= counts.keys()
    assert not tffs.stats().get("patient")


def test_latest_checkpoint():
    assert tffs.latest_checkpoint("memory://job") is None
    checkpoint = tf.train.Checkpoint(step=tf.Variable(7))
    saved = tf.train.CheckpointManager(checkpoint, "memory://job", 1).save()
    gfile.rename("memory://job/checkpoint", "memory://job/state")
    assert tffs.latest_checkpoint(checkpoint_dir="memory://job", latest_filename="state") == saved


def test_archives(tmp_path):
    (tmp_path / "a.txt").write_text("member")
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.write(tmp_path / "a.txt", "train/a.txt")
    with tarfile.open(tmp_path / "data.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.txt", "train/a.txt")
    for kind, path in (("zip", tmp_path / "data.zip"), ("tar", tmp_path / "data.tar.gz")):
        with path.open("rb") as file:
            for source in (str(path), f"file://{path}", file):
                tffs.register("arch", kind, fo=source)
                assert read("arch://train/a.txt") == b"member"


class Zeros:
    def new_random_access_file(self, uri):
        return self

    def read(self, offset, size):
        return bytes(max(0, min(size, 8 - offset)))

    def stat(self, uri):
        return tffs.Stat(size=8)


def test_raw_tables():
    tables = tffs.abi.Tables(operations=Zeros())
    for name in ("filesystem", "random_access_file", "writable_file", "read_only_memory_region"):
        assert isinstance(getattr(tables, name), ctypes.Structure)

    status = tffs.abi.Status()
    tables.filesystem.delete_file(None, b"zeros://any", status.address)
    assert status.code == tffs.Code.UNIMPLEMENTED
    assert "delete_file" in status.message

    @type(tables.filesystem.delete_file)
    def delete_file(filesystem, uri, address):
        tffs.abi.set_status(address=address, code=tffs.Code.PERMISSION_DENIED, message="zeros stay")

    tables.filesystem.delete_file = delete_file
    tffs.register("zeros", tables)
    assert gfile.GFile("zeros://any", "rb").read() == bytes(8)
    with pytest.raises(tf.errors.PermissionDeniedError, match="zeros stay"):
        gfile.remove("zeros://any")
