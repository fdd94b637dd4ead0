"""The adapter avoids fsspec's traps on a backend that it knows nothing about."""

import datetime
import io
import itertools
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem
from fsspec.spec import AbstractBufferedFile

import tffs
from tests.plugins.fsspec.fakes import Buckets
from tests.support.schemes import Scheme, fails, noise, read_at, read_on
from tffs.plugins.fsspec.stat import stat_of

pytestmark = pytest.mark.every_version


@pytest.fixture
def memory():
    """A class of fsspec's memory filesystem with a store of its own."""

    class Memory(MemoryFileSystem):
        store, pseudo_dirs = {}, [""]

    return Memory


class OneFile(fsspec.AbstractFileSystem):
    cachable = False
    content = noise(3 << 20)

    def ls(self, path, detail=True, **keywords):
        if path:
            raise FileNotFoundError(path)
        return [{"name": "f", "type": "file", "size": len(self.content)}]


def test_unknown_protocol_is_refused_at_once_with_a_hint():
    with pytest.raises(tffs.RegistrationError, match="did you mean 'sftp'"):
        Scheme("sfpt")


@pytest.mark.parametrize(
    ("protocol", "options", "words"),
    [
        ("sftp", {}, "host"),
        ("sftp", {"host": "127.0.0.1", "user": "me"}, "no keyword 'user'.*username"),
        ("zip", {}, "fo="),
        ("zip", {"fo": "a.zip", "mode": "w"}, "only reads"),
        ("filecache", {}, "target_protocol"),
        ("filecache", {"target_protocol": "sftp"}, "host"),
        ("az", {"key": "k"}, "account_key"),
        ("webhdfs", {"username": "me"}, "user"),
        ("http", {"headers": {"A": "b\r\nC: d"}}, "one line"),
    ],
)
def test_wrong_options_are_refused_at_once(protocol, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Scheme(protocol, **options)


def test_registering_builds_nothing(memory):
    built = []
    memory.__init__ = lambda self, **options: built.append(self)
    fsspec.register_implementation(protocol := f"p{uuid.uuid4().hex}", memory)
    Scheme(protocol)
    assert not built


def test_name_that_looks_like_a_pattern_touches_no_other_file(memory):
    scheme = Scheme(fs := memory())
    for name in ("a1", "a[1]", "a*"):
        scheme.write(name, name.encode())
    scheme.delete_file("a[1]")
    scheme.rename_file("a*", "b")
    assert {name: fs.cat_file(name) for name in fs.ls("/", detail=False)} == {"/a1": b"a1", "/b": b"a*"}


def test_backend_is_never_entered_by_two_threads(memory):
    inside, overlaps = threading.Lock(), []

    class Unsafe(memory):
        def cat_file(self, *arguments, **keywords):
            if not inside.acquire(blocking=False):
                overlaps.append(arguments)
                inside.acquire()
            threading.Event().wait(0.002)
            try:
                return super().cat_file(*arguments, **keywords)
            finally:
                inside.release()

    (fs := Unsafe()).pipe_file("f", content := noise(2 << 20))
    scheme = Scheme(fs)
    with ThreadPoolExecutor(8) as threads:
        assert all(data == content for data in threads.map(scheme.read, ["f"] * 8))
    assert not overlaps


def test_instance_whose_connection_broke_is_replaced(memory):
    class Connected(memory):
        is_broken = False

        def info(self, path, **keywords):
            if self.is_broken:
                raise EOFError
            return super().info(path, **keywords)

    scheme = Scheme(fs := Connected())
    scheme.write("f", b"kept")
    fs.is_broken = True
    assert scheme.read("f") == b"kept"


def test_outage_that_a_backend_calls_not_found_is_unavailable(memory):
    class Hiding(memory):
        def info(self, path, **keywords):
            cause = type("ClientResponseError", (Exception,), {"status": 503})()
            raise FileNotFoundError(path) from cause

        ls = info

    with fails("UNAVAILABLE", "503"):
        Scheme(Hiding(), retries=1).stat("f")
    with fails("UNAVAILABLE", "503"):
        Scheme(type("HidingStore", (Hiding,), {"protocol": "gcs"})(), retries=1).get_matching_paths("bucket/run/*")


@pytest.mark.parametrize("old", [b"old", b""])
def test_write_to_a_backend_that_ignores_the_mode_is_refused(old):
    class LikeGit(OneFile):
        content = old

        def _open(self, path, mode="rb", **keywords):
            return MemoryFile(data=self.content)

    with fails("UNIMPLEMENTED", "LikeGit cannot write"):
        Scheme(LikeGit()).write("f", b"new")


def test_backend_that_decompresses_a_range_never_gives_a_fragment():
    class Decompressing(OneFile):
        content = b"the stored bytes"

        def _open(self, path, mode="rb", **keywords):
            return io.BytesIO(self.content)

        def cat_file(self, path, start=None, end=None):
            return self.content * 10

    with fails("DATA_LOSS", "decompressed"):
        Scheme(Decompressing()).read("f")


def test_read_only_backend_says_what_it_lacks():
    class ReadOnly(OneFile):
        def _open(self, path, mode="rb", **keywords):
            if mode != "rb":
                raise NotImplementedError
            return io.BytesIO(self.content)

    scheme = Scheme(ReadOnly())
    assert scheme.read("f") == OneFile.content
    for change in (
        lambda: scheme.create_dir("d"),  # The inherited mkdir would report success.
        lambda: scheme.delete_file("f"),
        lambda: scheme.rename_file("f", "g"),
        lambda: scheme.write("g", b""),
    ):
        with fails("UNIMPLEMENTED", "ReadOnly"):
            change()


@pytest.mark.parametrize("size", [len(OneFile.content), None], ids=["known size", "unknown size"])
def test_stream_without_ranges_is_read_in_linear_time(size):
    served = []

    class Pipe(io.RawIOBase):
        def __init__(self):
            self._source = io.BytesIO(OneFile.content)

        def readinto(self, buffer):
            served.append(self._source.readinto(memoryview(buffer)[:50_000]))
            return served[-1]

    class Streaming(OneFile):
        def info(self, path):
            return super().info(path) | {"size": size}

        def _open(self, path, **keywords):
            return Pipe()

    passes = 1 if size else 2
    assert Scheme(Streaming()).read("f", step=10_000) == OneFile.content
    assert sum(served) == passes * len(OneFile.content)

    served.clear()
    reader = Scheme(Streaming()).open("f")
    for offset in reversed(range(0, len(OneFile.content), 30_000)):
        assert read_at(reader, offset, 30_000) == OneFile.content[offset : offset + 30_000]
    assert sum(served) < (passes + 5) * len(OneFile.content)


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_file_that_seeks_by_decompressing_is_read_in_one_pass(compression):
    codec, packed, served = fsspec.compression.compr[compression], io.BytesIO(), []
    with codec(packed, mode="wb") as file:
        file.write(OneFile.content)

    class Counting(io.BytesIO):
        def read(self, size=-1):
            served.append(len(data := super().read(size)))
            return data

    class Compressed(OneFile):
        def _open(self, path, **keywords):
            return codec(Counting(packed.getvalue()), mode="rb")

    assert Scheme(Compressed()).read("f", step=10_000) == OneFile.content
    assert sum(served) == packed.tell()


def test_backend_that_ignores_the_range_gives_the_right_bytes_in_few_calls():
    calls = []

    class Ignoring(Buckets):
        async def _cat_file(self, path, start=None, end=None):
            calls.append(start)
            return self.buckets["bucket"]["f"][0]

    scheme = Scheme(Ignoring(store=uuid.uuid4().hex), "bucket")
    scheme.write("f", OneFile.content)
    reader = scheme.open("f")
    for offset in reversed(range(0, len(OneFile.content), 100_000)):
        assert read_at(reader, offset, 10) == OneFile.content[offset : offset + 10]
    assert len(calls) == 1


class Changing(OneFile):
    """Like Arrow's S3 file, it learns the length and then fetches that many bytes. The file changes in between."""

    def __init__(self, versions):
        super().__init__()
        self.versions = iter(versions)
        self.content = next(self.versions)

    def _open(self, path, mode="rb", **keywords):
        return io.BytesIO(self.content)

    def cat_file(self, path, start=None, end=None):
        length, self.content = len(self.content), next(self.versions, self.content)
        return self.content[:length][start:end]


@pytest.mark.parametrize("versions", [[b"old", b"new and longer"], [b"old", b"second", b"third and longest"]])
def test_new_file_cut_to_the_old_length_is_not_taken_for_the_file(versions):
    assert Scheme(Changing(versions)).read("f") == versions[-1]


def test_file_that_grows_during_every_request_fills_a_read():
    lines = (b"line\n" * count for count in itertools.count(1))
    assert read_at(Scheme(Changing(lines)).open("f"), 0, 100) == b"line\n" * 20


def test_held_file_sees_growth_and_refuses_a_replacement():
    class Growing(OneFile):
        content = b"first"

        def _open(self, path, **keywords):
            return io.BufferedReader(io.BytesIO(self.content))

    reader = Scheme(fs := Growing()).open("f")
    assert read_on(reader, 0) == b"first"
    fs.content = b"first, second"
    assert read_on(reader, 5) == b", second"
    fs.content = b"something else entirely"
    with fails("ABORTED"):
        read_on(reader, 13)


def test_write_that_fails_halfway_publishes_nothing():
    objects = {"f": b"good"}

    class File(AbstractBufferedFile):
        def _initiate_upload(self):
            self.parts = []

        def _upload_chunk(self, final=False):
            if final:
                objects[self.path] = b"".join(self.parts)
            elif self.parts:
                raise PermissionError("the token has expired")
            self.parts.append(self.buffer.getvalue())

    class Buffered(fsspec.AbstractFileSystem):
        def ls(self, path, detail=True, **keywords):
            return [] if path else [{"name": name, "type": "file", "size": len(objects[name])} for name in objects]

        def _open(self, path, mode, **keywords):
            return File(self, path, mode, block_size=1 << 20)

        def _rm(self, path):
            del objects[path]

    with fails("PERMISSION_DENIED"):
        Scheme(Buffered()).write("f", bytes(9 << 20))
    assert objects == {"f": b"good"}


def test_rename_replaces_its_target_where_mv_silently_would_not(memory):
    class Shy(memory):
        def mv(self, source, target):
            if target not in self.store:
                self.store[target] = self.store.pop(source)

    scheme = Scheme(Shy())
    scheme.write("checkpoint", b"old")
    scheme.write("checkpoint.tmp", b"new")
    scheme.rename_file("checkpoint.tmp", "checkpoint")
    assert (scheme.get_children(""), scheme.read("checkpoint")) == (["checkpoint"], b"new")


def test_listing_that_the_user_cached_is_not_served():
    fs = Buckets(store=uuid.uuid4().hex)
    fs.pipe_file("bucket/a", b"1")
    fs.ls("bucket")
    scheme = Scheme(fs, "bucket")
    assert scheme.get_children("") == ["a"]
    fs.pipe_file("bucket/b", b"2")
    assert scheme.get_children("") == ["a", "b"]


def test_mistyped_bucket_is_not_created():
    fs = Buckets(store=uuid.uuid4().hex)
    with fails("NOT_FOUND"):
        Scheme(fs).recursively_create_dir("buckte/logs")
    assert list(fs.buckets) == ["bucket"]


def test_name_that_the_backend_would_cut_short_is_refused(memory):
    memory._strip_protocol = classmethod(lambda cls, path: MemoryFileSystem._strip_protocol(path.partition("?")[0]))
    scheme = Scheme(memory())
    scheme.write("a", b"kept")
    with fails("INVALID_ARGUMENT"):
        scheme.write("a?versionId=7", b"lost")
    assert scheme.read("a") == b"kept"


def test_directory_wrapper_works_and_deleting_a_tree_follows_no_link(tmp_path):
    for name in ("top/tree", "outside"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "outside/f").write_text("kept")
    (tmp_path / "top/tree/link").symlink_to(tmp_path / "outside")
    scheme = Scheme("dir", path=str(tmp_path / "top"), fs=fsspec.filesystem("file"))
    scheme.write("tree/a", b"data")
    scheme.rename_file("tree/a", "b")
    scheme.delete_recursively("tree")
    assert [path.name for path in (tmp_path / "top").iterdir()] == ["b"]
    assert (tmp_path / "outside/f").read_text() == "kept"


def test_deleting_many_directories_lists_their_parent_as_often_as_deleting_few(memory):
    listed = []

    class Counting(memory):
        def ls(self, path, **keywords):
            listed.append(path.strip("/"))
            return super().ls(path, **keywords)

    scheme = Scheme(Counting)
    for tree, count in (("few", 2), ("many", 50)):
        for number in range(count):
            scheme.recursively_create_dir(f"{tree}/{number}")
        scheme.delete_recursively(tree)
    assert scheme.get_children("") == []
    assert listed.count("many") == listed.count("few") > 0


@pytest.mark.parametrize("follows", ["ls", "info"])
def test_deleting_a_tree_follows_no_link_that_either_info_or_the_listing_shows(tmp_path, follows):
    class HalfBlind(LocalFileSystem):
        def info(self, path, **keywords):
            return super().info(path, **keywords) | ({"islink": False} if follows == "info" else {})

        def ls(self, path, **keywords):
            entries = [LocalFileSystem().info(name) for name in LocalFileSystem().ls(path)]
            return [entry | ({"islink": False} if follows == "ls" else {}) for entry in entries]

    for name in ("tree", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "outside/f").write_text("kept")
    (tmp_path / "tree/link").symlink_to(tmp_path / "outside")
    Scheme(HalfBlind).delete_recursively(f"{tmp_path}/tree".lstrip("/"))
    assert [path.name for path in tmp_path.iterdir()] == ["outside"]
    assert (tmp_path / "outside/f").read_text() == "kept"


def test_s3fs_instance_is_served_by_the_s3_plugin(moto):
    bucket = moto.new_bucket()
    scheme = Scheme(fsspec.filesystem("s3", endpoint_url=moto.url, use_listings_cache=False), bucket)
    scheme.write("a?versionId=7", b"data")
    assert [entry["Key"] for entry in moto.client.list_objects_v2(Bucket=bucket)["Contents"]] == ["a?versionId=7"]


@pytest.mark.parametrize(
    "info",
    [
        {"mtime": 1_700_000_000},
        {"modificationTime": 1_700_000_000_000},
        {"LastModified": datetime.datetime(2023, 11, 14, 22, 13, 20, tzinfo=datetime.timezone.utc)},
        {"updated": "2023-11-14T22:13:20.000Z", "created": 5},
        {"last_modified": "Tue, 14 Nov 2023 22:13:20 GMT"},
        {"modify": "20231114221320"},
        {"mtime": None, "created": "1700000000.0"},
    ],
)
def test_every_spelling_of_a_time_gives_the_same_mtime(info):
    assert stat_of(info).mtime == 1_700_000_000


@pytest.mark.parametrize("method", ["rm_file", "rmdir"])
def test_delete_that_does_nothing_is_an_error(memory, method):
    scheme = Scheme(type("Idle", (memory,), {method: lambda self, path: None})())
    scheme.create_dir("d")
    scheme.write("f", b"data")
    with fails("FAILED_PRECONDITION", "still there"):
        scheme.delete_file("f") if method == "rm_file" else scheme.delete_recursively("d")


def test_backend_that_refuses_a_range_past_the_end_is_read_whole():
    class Strict(Buckets):
        async def _cat_file(self, path, start=None, end=None):
            if end > (await self._info(path))["size"]:
                raise RuntimeError("the reader got too little data")
            return await super()._cat_file(path, start, end)

    scheme = Scheme(Strict(store=uuid.uuid4().hex), "bucket")
    scheme.write("f", b"data")
    assert scheme.read("f") == b"data"


def test_file_that_shrinks_on_a_backend_that_refuses_a_range_past_the_end_aborts():
    class Strict(Changing):
        def cat_file(self, path, start=None, end=None):
            data = super().cat_file(path, start, end)
            if len(data) < end - start:
                raise RuntimeError("the reader got too little data")
            return data

    with fails("ABORTED", "replaced"):
        Scheme(Strict([b"the longest", b"shorter", b"tiny"])).read("f")


def test_listing_cache_of_the_backend_s_own_kind_is_dropped(memory):
    class Remembering(memory):
        def __init__(self, **options):
            super().__init__(**options)
            self.dircache = {}

        def info(self, path, **keywords):
            return self.dircache.setdefault(path, super().info(path, **keywords))

        def invalidate_cache(self, path=None):
            self.dircache.clear()

    (fs := Remembering()).pipe_file("f", b"short")
    scheme = Scheme(fs)
    assert scheme.read("f") == b"short"
    fs.pipe_file("f", b"much longer")
    assert scheme.read("f") == b"much longer"
