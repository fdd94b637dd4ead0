"""`tffs.sync` and `tffs sync`."""

import io
import os
import shutil

import pytest

import tffs
from tests.files.places import files_in, folder_with, held
from tests.support.stores import failing
from tests.testing.sound_plugins import Bare, Unversioned
from tffs.cli import main

TREE = {"a": b"111", "d/b.tmp": b"2", "d/é [1]*": b""}


@pytest.fixture
def tree(tmp_path):
    return folder_with(tmp_path / "tree", TREE)


def transfers(store, call):
    seen = []
    store.fault = lambda method, key: method not in ("stat", "scan", "listdir") and seen.append(key)
    call()
    store.fault = None
    return seen


def test_a_tree_goes_up_and_down_and_a_repeat_moves_nothing_in_either_direction(fs, store, tree, tmp_path):
    (tree / "empty").mkdir()
    tffs.sync(tree, "lake://t")
    tffs.sync("lake://t", back := tmp_path / "back")
    assert (files_in(back), (back / "empty").is_dir()) == (TREE, True)
    for pair in [(tree, "lake://t"), ("lake://t", tree), (back, "lake://t"), ("lake://t", back)]:
        assert transfers(store, lambda: tffs.sync(*pair, delete=True)) == []  # noqa: B023


def test_a_repeat_on_s3_costs_only_the_listings_even_without_a_record(bind, minio, tmp_path, records):
    bind("s3", "s3", endpoint_url=minio.url)
    tree = folder_with(tmp_path, {f"{number}/f": b"%d" % number for number in range(40)})
    tffs.sync(tree, first := f"s3://{minio.new_bucket()}/first")
    tffs.sync(first, second := first.replace("first", "second"))
    for source, target in [(first, second), (tree, first), (tree, first)]:
        tffs.stats(reset=True)
        tffs.sync(source, target)
        assert sum(row["requests"] for row in tffs.stats()["s3"].values()) <= 8
        shutil.rmtree(records)


@pytest.mark.parametrize("change", ["rewritten", "time kept", "older file", "target rewritten"])
def test_a_change_that_keeps_the_size_is_copied(fs, tree, tmp_path, change):
    (older := tmp_path / "older").write_bytes(b"222")
    os.utime(older, (1, 1))
    tffs.sync(tree, "lake://t")
    before = (tree / "a").stat()
    if change == "older file":
        older.replace(tree / "a")
    elif change == "target rewritten":
        fs.pipe_file("t/a", b"222")
    else:
        (tree / "a").write_bytes(b"222")
    if change == "time kept":
        os.utime(tree / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    tffs.sync(tree, "lake://t")
    assert fs.cat_file("t/a") == (b"111" if change == "target rewritten" else b"222")


class WholeSeconds(Bare):
    def stat(self, key):
        return tffs.Stat(size=super().stat(key).size, mtime=int(super().stat(key).mtime))


@pytest.mark.parametrize("kind", [Unversioned, WholeSeconds])
def test_a_store_that_tells_little_is_not_taken_at_its_word(bind, tmp_path, kind):
    bind("lake", store := kind())
    for content in (b"1", b"2"):
        store.put("a", io.BytesIO(content))
        tffs.sync("lake://a", tmp_path / "a")
        assert (tmp_path / "a").read_bytes() == content


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"a": 1}', b'{"a": [[], []]}', b"\xff"])
def test_a_damaged_record_costs_only_copies(fs, tree, records, content):
    tffs.sync(tree, "lake://t")
    next(records.iterdir()).write_bytes(content)
    fs.pipe_file("t/a", b"222")
    tffs.sync(tree, "lake://t")
    assert fs.cat_file("t/a") == b"111"


def test_delete_waits_until_every_copy_has_succeeded(fs, store, tree):
    fs.pipe({"t/extra/x": b"1", "t/a/was a directory": b"2", "t/d": b"was a file", "tt": b"3"})
    (tree / "new").write_bytes(b"4")
    before = held(fs)
    store.fault = lambda method, key: method in ("put", "open_writer") and failing(PermissionError)(method, key)
    with pytest.raises(PermissionError):
        tffs.sync(tree, "lake://t", delete=True)
    store.fault = None
    assert held(fs) == before
    tffs.sync(tree, "lake://t", delete=True)
    assert held(fs) == {f"t/{name}": content for name, content in files_in(tree).items()} | {"tt": b"3"}
    assert not fs.exists("t/extra")


@pytest.mark.parametrize("may_look", [True, False])
def test_without_delete_what_is_in_the_way_is_named_and_the_rest_is_copied(fs, store, tree, capfd, may_look):
    fs.pipe(before := {"t/a/was a directory": b"2", "t/d": b"was a file"})
    if not may_look:
        store.fault = lambda method, key: (method, key) == ("stat", "t/d") and failing(PermissionError)(method, key)
    (tree / "new").write_bytes(b"4")
    assert main(["sync", str(tree), "lake://t"]) == 1
    store.fault = None
    assert held(fs) == before | {"t/new": b"4"}
    said = capfd.readouterr().err
    assert "lake://t/a: it is a directory" in said and "lake://t/d: it is a file" in said


def test_a_missing_source_is_an_error_that_deletes_nothing(fs, tree, tmp_path):
    tffs.sync(tree, "lake://t")
    for source, target in [(tmp_path / "absent", "lake://t"), ("lake://absent", tree), ("", "lake://t")]:
        with pytest.raises(FileNotFoundError):
            tffs.sync(source, target, delete=True)
    assert (files_in(tree), len(held(fs))) == (TREE, len(TREE))


@pytest.mark.parametrize(("source", "target"), [("t", "t"), ("t/d", "t"), ("t", "t/d"), ("other", "t"), ("t", "other")])
def test_nested_trees_and_a_file_against_a_tree_are_refused(fs, source, target):
    fs.pipe(files := {"t/d/a": b"1", "other": b"2"})
    assert main(["sync", "--delete", f"lake://{source}", f"lake://{target}"]) == 1
    assert held(fs) == files


@pytest.mark.parametrize("pattern", ["*.tmp", ["d/?.tmp", "logs/c.tmp"], ["b.tmp", "logs/"]])
def test_what_is_excluded_is_neither_copied_nor_deleted(fs, tree, pattern):
    fs.pipe({"t/logs/c.tmp": b"1", "t/extra": b"2"})
    tffs.sync(tree, "lake://t", delete=True, exclude=pattern)
    assert fs.find("t") == ["t/a", "t/d/é [1]*", "t/logs/c.tmp"]


def test_delete_never_goes_through_a_link(tree, tmp_path):
    outside = folder_with(tmp_path / "outside", {"precious": b"1"})
    (target := tmp_path / "target").mkdir()
    for name in ("extra", "d"):
        (target / name).symlink_to(outside)
    with pytest.raises(OSError, match="behind a symbolic link"):
        tffs.sync(tree, target, delete=True)
    assert ((outside / "precious").exists(), os.path.lexists(target / "extra")) == (True, False)


def test_a_directory_that_delete_empties_stays(fs, tmp_path):
    fs.pipe({"t/d/extra": b"1"})
    (tmp_path / "d").mkdir()
    tffs.sync(tmp_path, "lake://t", delete=True)
    assert fs.find("t", withdirs=True) == ["t", "t/d"]


def test_a_dry_run_says_what_would_happen_and_changes_nothing(fs, tree, capfd):
    fs.pipe(files := {"t/extra": b"1"})
    assert main(["sync", str(tree), "lake://t", "--delete", "--dry-run", "--exclude", "d"]) == 0
    assert capfd.readouterr().out == "copy lake://t/a\ndelete lake://t/extra\n"
    assert held(fs) == files


def test_a_directory_is_not_removed_for_a_link_that_leads_nowhere(fs, tmp_path):
    fs.pipe(files := {"t/data/a": b"1"})
    (tmp_path / "data").symlink_to("unmounted")
    with pytest.raises(FileNotFoundError):
        tffs.sync(tmp_path, "lake://t", delete=True)
    assert held(fs) == files


@pytest.mark.parametrize("source", [{"latest": b"new"}, {"latest": b"new", "v1": b"old"}])
def test_a_link_inside_the_target_never_costs_another_file(tmp_path, source):
    (target := folder_with(tmp_path / "target", {"v1": b"old"})).joinpath("latest").symlink_to("v1")
    with pytest.raises(OSError, match="nothing was changed"):
        tffs.sync(folder_with(tmp_path / "source", source), target, delete=True)
    assert (target / "v1").read_bytes() == b"old"


def test_a_mistyped_root_deletes_nothing(bind, tree):
    bind("typo", Bare(), root="absent")
    with pytest.raises(FileNotFoundError):
        tffs.sync("typo://", tree, delete=True)
    assert files_in(tree) == TREE


def test_a_pipe_in_the_target_is_named(tree, tmp_path):
    os.mkfifo(folder_with(tmp_path / "target", {"b": b""}) / "a")
    with pytest.raises(OSError, match="target/a"):
        tffs.sync(tree, tmp_path / "target")


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_member_of_a_new_archive_is_copied_even_with_the_same_size_and_date(bind, tmp_path, kind):
    for content in (b"lr=0.1", b"lr=0.2"):
        os.utime(folder_with(tmp_path / "packed", {"config": content}) / "config", (10**9, 10**9))
        bind("archive", kind, fo=shutil.make_archive(str(tmp_path / "a"), kind, tmp_path / "packed"))
        tffs.sync("archive://", tmp_path / "out")
        assert files_in(tmp_path / "out") == {"config": content}


@pytest.mark.parametrize("source", ["local", "the same store"])
def test_a_copy_that_somebody_replaces_at_once_is_not_recorded_as_equal(bind, tmp_path, source):
    rivals = [b"rival"]

    class Contested(Bare):
        def put(self, key, data):
            """Like many stores, it does not say which version it made."""
            super().put(key, io.BytesIO(rivals.pop()) if key == "t/a" and rivals else data)

    bind("lake", Contested)
    tree = folder_with(tmp_path / "tree", {"a": b"mine!"})
    if source == "the same store":
        tffs.sync(tree, tree := "lake://s")
    for expected in (b"rival", b"mine!"):
        tffs.sync(tree, "lake://t")
        assert tffs.filesystem("lake").cat_file("t/a") == expected
