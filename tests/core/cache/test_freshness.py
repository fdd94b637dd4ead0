"""When a new version is noticed, and that two are never joined."""

import os
import threading
import time

import pytest

import tffs
from tests.core.cache.jobs import KINDS, MIB, ByReadInto, Named, blocks_in, filled, new_job, wait_until
from tests.support.schemes import Scheme, fails, noise, read_at
from tffs.core.cache import access
from tffs.plugins.local import Local

CHANGES = {
    "write": lambda job: job.write("data/d/f", b"new"),
    "upload": lambda job: job.write("data/d/f", b"new" * 200_000),
    "copy": lambda job: job.copy_file("other/f", "data/d/f"),
    "rename": lambda job: job.rename_file("other/f", "data/d/f"),
    "tree": lambda job: (job.delete_recursively("data"), job.create_dir("data"), job.rename_file("other", "data/d")),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("by_another_scheme", [False, True])
def test_change_through_tffs_is_seen_at_once(change, by_another_scheme):
    job = new_job(store := filled(ByReadInto, {"data/d/f": b"old", "other/f": b"new"}))
    assert job.read("data/d/f") == b"old"
    CHANGES[change](Scheme(store) if by_another_scheme else job)
    assert job.read("data/d/f") == store["data/d/f"] != b"old"
    job.delete_file("data/d/f")
    for operation in (job.stat, job.read, job.path_exists):
        with fails("NOT_FOUND"):
            operation("data/d/f")


def test_change_to_one_file_costs_the_others_nothing():
    job = new_job(store := filled(ByReadInto, {"data/f": b"old"}))
    job.read("data/f")
    job.write("data/g", b"new")
    store.calls.clear()
    assert (job.read("data/f"), store.calls) == (b"old", {})


def test_listing_that_crosses_a_change_is_not_trusted():
    job = new_job(store := filled(ByReadInto, {"data/f": b"old"}))
    job.read("data/f")
    scan = store.scan

    def slow_scan(prefix):
        store.scan, entries = scan, scan(prefix)
        Scheme(store).write("data/f", b"new")
        return entries

    store.scan = slow_scan
    job.get_matching_paths("data/*")
    assert job.read("data/f") == b"new"


@pytest.mark.parametrize("kind", KINDS)
def test_outside_change_is_seen_after_a_listing_or_by_a_new_job(kind, directory):
    job = new_job(store := filled(kind, {"data/f": b"one"}))
    job.read("data/f")
    store["data/f"] = b"two"
    assert job.read("data/f") == b"one"
    job.get_children("data")
    assert job.read("data/f") == b"two"
    store["data/f"] = b"six"
    assert new_job(store).read("data/f") == b"six"
    assert len(blocks_in(directory)) == 1


class Paged(ByReadInto):
    def list_page(self, prefix, delimited, token, limit):
        groups = {}
        for key, stat in sorted(self.scan(prefix)):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            groups |= {prefix + name + slash: tffs.Stat()} if delimited and slash else {key: stat}
        start = int(token or 0)
        is_last = start + limit >= len(groups)
        return tffs.Page(entries=[*groups.items()][start:][:limit], token=None if is_last else str(start + limit))


@pytest.mark.parametrize("kind", [ByReadInto, Paged])
@pytest.mark.parametrize("listing", [lambda job: job.get_children("data"), lambda job: job.get_matching_paths("*/*")])
def test_files_that_a_listing_shows_to_be_empty_or_gone_are_not_served(kind, listing):
    keys = ["data/emptied", "data/gone", "data/folder/gone", "data/kept", "data/other/kept"]
    job = new_job(store := filled(kind, dict.fromkeys(keys, b"old")))
    assert [job.read(key) for key in keys] == [b"old"] * 5
    store["data/emptied"] = b""
    del store.objects["data/gone"], store.objects["data/folder/gone"]
    listing(job)
    store.calls.clear()
    assert ([job.read(key) for key in keys[3:]], store.calls) == ([b"old"] * 2, {})
    assert job.read("data/emptied") == b""
    for key in keys[1:3]:
        for operation in (job.path_exists, job.read):
            with fails("NOT_FOUND"):
                operation(key)


def test_listing_of_a_part_says_nothing_about_the_rest():
    job = new_job(store := filled(Paged, {f"data/{index:04}": b"x" for index in range(1100)}))
    job.read("data/1099")
    assert (job.is_directory("data"), len(job.get_matching_paths("data/00*"))) == (True, 100)
    store.calls.clear()
    assert (job.read("data/1099"), store.calls) == (b"x", {})


@pytest.mark.parametrize("in_its_place", [None, b"a file"])
def test_file_that_is_gone_from_a_real_directory_is_not_served(tmp_path, in_its_place):
    class Distant(Named, Local):
        remote = True

    (tmp_path / "data/sub").mkdir(parents=True)
    for name in ("f", "sub/f"):
        (tmp_path / "data" / name).write_bytes(b"old")
    tffs.cache(f"lake://{tmp_path}/data")
    job = Scheme(Distant, str(tmp_path))
    assert job.read("data/f") == job.read("data/sub/f") == b"old"
    os.remove(tmp_path / "data/f"), os.renames(tmp_path / "data/sub", tmp_path / "moved")
    if in_its_place:
        (tmp_path / "data").write_bytes(in_its_place)
    assert job.get_matching_paths("data/*") == []
    for key in ("data/f", "data/sub/f"):
        with fails("FAILED_PRECONDITION" if in_its_place else "NOT_FOUND"):
            job.read(key)


def test_change_that_lands_after_its_deadline_is_seen():
    job = new_job(store := filled(ByReadInto, {"data/f": b"old"}))
    release = threading.Event()
    store.before = lambda method: method != "delete" or release.wait(60)
    with fails("DEADLINE_EXCEEDED"):
        Scheme(store, timeout=0.5).delete_file("data/f")
    assert job.read("data/f") == b"old"
    release.set()
    wait_until(lambda: not access.is_known_file(*job.operations.locate("lake://data/f")))


def test_store_is_asked_again_after_ttl(monkeypatch):
    job = new_job(store := filled(ByReadInto, {"data/f": b"one"}), ttl=1000)
    job.read("data/f")
    store["data/f"] = b"two"
    assert job.read("data/f") == b"one"
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 1001)
    assert job.read("data/f") == b"two"


@pytest.mark.parametrize("kind", KINDS)
def test_ttl_of_zero_asks_once_per_open(kind):
    job = new_job(store := filled(kind, {"data/f": (content := noise(3 * MIB))}), ttl=0)
    job.read("data/f")
    store.calls.clear()
    assert (job.read("data/f"), store.calls) == (content, {"stat": 1})


def test_append_builds_on_the_store_and_not_on_the_cache():
    job = new_job(store := filled(ByReadInto, {"data/f": b"one"}))
    job.read("data/f")
    store["data/f"] = b"one two"
    writer = job.new_appendable_file("data/f")
    writer.append(b" three")
    writer.close()
    assert store["data/f"] == job.read("data/f") == b"one two three"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("growth", [0, 5])
def test_blocks_of_two_versions_are_never_joined(kind, growth, directory):
    """Even where the new version is longer, and has the last bytes that were read in the same place."""
    old, new = (noise(1000, seed) + bytes(2 * MIB) + noise(1000 + seed * growth, seed) for seed in (0, 1))
    job = new_job(store := filled(kind, {"data/f": old}))
    job.read("data/f")
    next(path for path in blocks_in(directory) if path.name.endswith("-2")).unlink()
    store["data/f"] = new
    with fails("ABORTED", "replaced"):
        job.read("data/f")
    assert job.read("data/f") == new


@pytest.mark.parametrize("kind", KINDS)
def test_file_that_changed_since_its_listing_opens_as_it_is_now(kind):
    job = new_job(store := filled(kind, {"data/f": b"old", "data/gone": b"old"}))
    job.get_children("data")
    store["data/f"] = b"longer"
    del store.objects["data/gone"]
    reader = job.open("data/f")
    assert (job.stat("data/f").size, read_at(reader, 0, 100)) == (6, b"longer")
    with fails("NOT_FOUND"):
        job.open("data/gone")


def test_size_of_an_old_version_is_never_used_to_read_a_new_one():
    job = new_job(store := filled(ByReadInto, {"data/f": b"old"}))
    job.get_children("data")
    store["data/f"] = b"longer"
    assert job.get_file_size("data/f") == 3
    with fails("ABORTED", "replaced"):
        read_at(job.open("data/f"), 0, 3)
    assert (job.get_file_size("data/f"), job.read("data/f")) == (6, b"longer")


@pytest.mark.parametrize("kind", KINDS)
def test_file_replaced_during_its_fetch_is_not_kept_as_the_old_version(kind):
    job = new_job(store := filled(kind, {"data/f": b"old"}))
    job.get_children("data")
    old = store.objects["data/f"]

    def replace(method):
        if method == "read":
            store.before, store["data/f"] = lambda method: None, b"new"

    store.before = replace
    assert job.read("data/f") == b"new"
    store.objects["data/f"] = old
    assert new_job(store).read("data/f") == b"old"


@pytest.mark.parametrize("age", [None, 0], ids=["no time", "whole seconds"])
def test_stat_that_may_hide_a_write_is_not_trusted_by_another_job(age, monkeypatch):
    monkeypatch.setattr("tffs.core.cache.version._CLOCK_STEP_SECONDS", 1000)
    store, stat = ByReadInto(), tffs.Stat(size=3, mtime=0 if age is None else int(time.time()))
    for content in (b"one", b"two"):
        store.objects["data/f"] = content, stat
        assert new_job(store).read("data/f") == content


def test_own_write_is_seen_on_a_server_whose_clock_is_wrong():
    class Coarse(ByReadInto):
        def __setitem__(self, key, data):
            self.objects[key] = data, tffs.Stat(size=len(data), mtime=1e9)

    job = new_job(Coarse())
    for content in (b"one", b"two"):
        job.write("data/f", content)
        assert job.read("data/f") == content


@pytest.mark.parametrize("kind", KINDS)
def test_open_reader_follows_a_file_that_grows(kind):
    job = new_job(store := filled(kind, {"data/f": b"one"}), ttl=0)
    reader = job.open("data/f")
    assert read_at(reader, 0, 100) == b"one"
    store["data/f"] = b"onetwo"
    assert read_at(reader, 3, 100) == b"two"
