"""Where the bytes of a copy travel, how parts are cut, and what a rename or a checkpoint's file leaves behind."""

import time
import types

import pytest

import tffs
from tests.core.stores import Plain, Rich, Upload
from tests.support.schemes import Scheme, fails, noise, operations_of
from tests.testing.sound_plugins import Folders, entry

DATA = noise(3_000_001)
TEMPORARY = "run/c.data-00000-of-00001.tempstate42"
FINAL = TEMPORARY.rpartition(".")[0]


def is_even(sizes):
    return len(set(sizes[:-1])) <= 1 and sizes[-1] <= sizes[0]


def test_large_copy_stays_in_a_store_that_cannot_copy_parts():
    class Copying(Rich):
        def copy(self, source, target):
            self[target] = self[source]

    (store := Copying())["a"] = DATA
    Scheme(store).copy_file("a", "b")
    assert (store["b"], store.fetched, store.uploads) == (DATA, [], [])


def test_parts_are_equal_in_copies_appends_and_repeated_flushes():
    scheme = Scheme(store := Rich())
    writer = scheme.create("a")
    for end in (300_000, 300_100, 1_700_003, 1_700_010, len(DATA)):
        writer.append(DATA[writer.tell() : end])
        writer.flush()
        assert store["a"] == DATA[:end]
    scheme.copy_file("a", "b")
    assert store["b"] == DATA
    assert len(store.part_sizes) == 6
    assert all(map(is_even, store.part_sizes)), store.part_sizes


def test_writer_does_not_build_on_an_object_of_its_size_that_another_stored_just_after_its_upload():
    writer = Scheme(store := Rich()).create("a")
    writer.append(DATA[:300_000])
    theirs = noise(300_000, seed=1)

    def replace_before_the_stat(method):
        if method == "stat" and store.calls["complete"]:
            store["a"], store.before = theirs, lambda _: None

    store.before = replace_before_the_stat
    writer.flush()
    writer.append(b"more")
    with fails("ABORTED", "another writer replaced the object"):
        writer.close()
    writer.cleanup()
    assert (store["a"], store.uploads) == (theirs, [])


def test_store_that_refuses_uploads_in_parts_gets_whole_objects():
    class Refusing(Rich):
        def start_upload(self, key):
            raise NotImplementedError

    scheme = Scheme(store := Refusing())
    scheme.write("a", DATA)
    writer = scheme.new_appendable_file("a")
    writer.append(b"more")
    writer.close()
    scheme.copy_file("a", "b")
    assert store["b"] == DATA + b"more"


@pytest.mark.parametrize("kind", [Plain, Folders])
def test_large_rename_gets_the_time_of_a_copy(kind):
    class Slow(kind):
        def rename(self, source, target):
            time.sleep(3)
            files[target] = files.pop(source)

    files = store.objects if isinstance(store := Slow(), Plain) else store.entries
    files["a"] = entry(bytes(160 << 20))
    Scheme(store, timeout=2).rename_file("a", "b")
    assert list(files) == ["b"]


def test_repeated_rename_does_not_claim_a_source_that_another_removed():
    class Losing(Plain):
        def rename(self, source, target):
            self.get(source)
            del self.objects[source]
            raise ConnectionError

    store = Losing()
    store["a"], store["b"] = b"new", b"old"
    with fails("ABORTED", "somebody else"):
        Scheme(store).rename_file("a", "b")


@pytest.mark.parametrize(("failing", "whole", "partial"), [("put", "source", "target"), ("delete", "target", "source")])
def test_directory_rename_that_stopped_halfway_says_how_to_finish(failing, whole, partial):
    scheme = Scheme(store := Plain())
    for name in "abcd":
        store[f"source/{name}"] = name.encode()

    def fail_third(method):
        if method == failing and store.calls[failing] >= 3:
            raise PermissionError

    store.remote, store.before = False, fail_third
    with fails("PERMISSION_DENIED", f"The {whole} is whole.*remove the {partial} with gfile.rmtree"):
        scheme.rename_file("source", "target")
    store.before = lambda method: None
    with fails("FAILED_PRECONDITION", "To finish a rename that stopped halfway"):
        scheme.rename_file("source", "target")
    scheme.delete_recursively(partial)
    if whole == "source":
        scheme.rename_file("source", "target")
    assert {key: store[key] for key in store.objects} == {f"target/{name}": name.encode() for name in "abcd"}


def test_directories_are_deleted_after_all_that_they_hold():
    class Hierarchical(Plain):
        def delete(self, key):
            if any(other != key and other.startswith(key.rstrip("/") + "/") for other in list(self.objects)):
                raise OSError("the directory is not empty")
            super().delete(key)

    store = Hierarchical()
    for key in ("d/", "d/e", "d/e/f/", "d/e/f/g/", "d/e/f/g/file", "d/file"):
        store[key] = b"x" if key.endswith("file") else b""
    Scheme(store).delete_recursively("d")
    assert not store.objects


def saving(store, data):
    store[FINAL] = b"old"
    writer = (scheme := Scheme(store)).create(TEMPORARY)
    writer.keep_private()
    writer.append(data)
    return scheme, writer


@pytest.mark.parametrize("data", [b"small", DATA], ids=["small", "large"])
def test_checkpoints_file_is_stored_once_and_only_by_its_rename(data):
    scheme, writer = saving(store := Rich(), data)
    for step in (writer.flush, writer.close, writer.flush, writer.close, writer.cleanup):
        step()
    assert {key: store[key] for key in store.objects} == {FINAL: b"old"}
    scheme.rename_file(TEMPORARY, FINAL)
    assert {key: store[key] for key in store.objects} == {FINAL: data}
    assert (store.calls["put"] + store.calls["complete"], store.fetched, store.uploads) == (1, [], [])


@pytest.mark.parametrize("ending", ["dropped", "deleted", "failed rename"])
def test_checkpoints_file_that_is_given_up_leaves_nothing(ending, monkeypatch):
    scheme, writer = saving(store := Rich(), DATA)
    if ending != "dropped":
        writer.close()
    writer.cleanup()
    if ending == "deleted":
        scheme.delete_file(TEMPORARY)
    elif ending == "failed rename":
        monkeypatch.setattr(Upload, "complete", lambda *_: 1 / 0)
        with fails("UNKNOWN"):
            scheme.rename_file(TEMPORARY, FINAL)
    assert ({key: store[key] for key in store.objects}, store.uploads) == ({FINAL: b"old"}, [])


@pytest.mark.parametrize("action", ["copy", "append"])
def test_no_single_copy_passes_5_gib_with_the_largest_parts(action):
    size, copied = 6 << 30, []

    class Huge(Rich):
        part_size = 1 << 30

        def copy(self, source, target):
            copied.append(size)

        def start_upload(self, key):
            return types.SimpleNamespace(
                copy_part=lambda index, source, offset, count, version: copied.append(count),
                put_part=lambda index, data: None,
                complete=lambda count: tffs.Stat(size=size + 4, version="new"),
            )

    (store := Huge()).objects["a"] = b"", tffs.Stat(size=size, version="old")
    if action == "copy":
        Scheme(store).copy_file("a", "b")
    else:
        writer = operations_of(store).new_appendable_file("x://a")
        writer.append(b"more")
        writer.close()
    assert sum(copied) == size
    assert max(copied) <= 5 << 30
