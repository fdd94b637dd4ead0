"""What is read through the cache is right, and costs no request the second time."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tests.core.cache.jobs import KINDS, MIB, ByReadInto, blocks_in, filled, new_job
from tests.core.stores import Rich
from tests.support.schemes import Scheme, fails, noise, read_at
from tffs.core.budget import budget
from tffs.core.cache import hint
from tffs.core.cache.disk.block import OpenBlock

FILES = {f"data/{size}": noise(size, size) for size in (0, 1, 100_000, MIB - 1, MIB, MIB + 1, 3 * MIB + 17)}


@pytest.mark.every_version
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("step", [100_001, MIB, 8 * MIB])
def test_second_epoch_makes_no_request(kind, step):
    job = new_job(store := filled(kind, FILES))
    assert {key: job.read(key, step) for key in FILES} == FILES
    assert sum(store.fetched) == sum(map(len, FILES.values()))
    store.calls.clear()
    for key, content in FILES.items():
        job.path_exists(key)
        assert (job.stat(key).size, job.is_directory(key), job.read(key, step)) == (len(content), False, content)
    assert not store.calls


@pytest.mark.parametrize("kind", KINDS)
def test_new_job_asks_once_per_file_or_only_lists(kind):
    files = {key: content for key, content in FILES.items() if content}
    job = new_job(store := filled(kind, files))
    assert {key: job.read(key) for key in files} == files
    job = new_job(store)
    assert {key: job.read(key) for key in files} == files
    assert store.calls == {"stat": len(files)}
    job = new_job(store)
    assert len(job.get_matching_paths("data/*")) == len(files)
    assert {key: job.read(key) for key in files} == files
    assert store.calls == {"scan": 1}


def test_small_file_is_still_one_request_the_first_time():
    job = new_job(store := filled(ByReadInto, FILES))
    assert job.read("data/100000") == FILES["data/100000"]
    assert store.calls == {"read": 1}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_size", [None, "3MiB"])
def test_threads_read_any_ranges_of_one_open_file(kind, max_size):
    content, chance = noise(6 * MIB + 5), random.Random(1)
    reader = new_job(filled(kind, {"data/f": content}), max_size=max_size).open("data/f")
    ranges = [(chance.randrange(7 * MIB), chance.choice([1, 5000, MIB, 3 * MIB])) for _ in range(60)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda at: read_at(reader, *at) == content[at[0] : sum(at)], ranges))
    reader.cleanup()


def test_hit_is_served_on_the_callers_thread_and_counts_as_no_request(monkeypatch):
    job = new_job(filled(ByReadInto, FILES))
    tffs.stats(reset=True)
    content = job.read(key := f"data/{3 * MIB + 17}")
    first = tffs.stats(reset=True)["lake"]["read"]
    assert (first["hits"], first["misses"], first["bytes"]) == (0, 4, len(content))
    threads, read_into = set(), OpenBlock.read_into
    monkeypatch.setattr(OpenBlock, "read_into", lambda *given: threads.add(threading.get_ident()) or read_into(*given))
    assert job.read(key) == content
    assert threads == {threading.get_ident()}
    nothing = dict.fromkeys(first, 0)
    assert tffs.stats() == {"lake": {"read": nothing | {"hits": 4, "hit_bytes": len(content)}}}


def test_stats_give_the_most_requests_in_flight():
    store = filled(ByReadInto, FILES)
    job, together = Scheme(store), threading.Barrier(3, timeout=60)
    job.stat("data/1")
    tffs.stats(reset=True)
    store.before = lambda method: together.wait()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(job.stat, ["data/1"] * 3))
    assert tffs.stats()["lake"]["stat"]["most_in_flight"] == 3


def test_many_open_readers_hold_bounded_memory_and_descriptors(monkeypatch):
    monkeypatch.setattr(budget, "limit", budget.used + 4 * MIB)
    files = {f"data/{index}": noise(50_000, index) for index in range(300)}
    job, descriptors = new_job(store := filled(ByReadInto, files)), len(os.listdir("/proc/self/fd"))
    for _ in range(2):
        readers = {key: job.open(key) for key in files}
        assert {key: read_at(reader, 0, MIB) for key, reader in readers.items()} == files
        assert budget.used <= budget.limit
        assert len(os.listdir("/proc/self/fd")) < descriptors + 150
    assert store.calls == {"read": 300}


def test_only_the_prefix_is_cached(directory):
    job = new_job(filled(ByReadInto, {"data/a": b"a", "data2/b": b"b", "checkpoint": b"c"}))
    assert [job.read(key) for key in ("data2/b", "checkpoint", "data/../checkpoint")] == [b"b", b"c", b"c"]
    assert not directory.exists()
    assert job.read("/other/..//data/a") == b"a"
    assert len(blocks_in(directory)) == 1


def test_longest_prefix_decides(tmp_path):
    job = new_job(
        filled(ByReadInto, {"data/a": b"a", "data/sub/b": b"b"}), "lake://data/sub/", directory=tmp_path / "b"
    )
    tffs.cache("lake://", directory=tmp_path / "a")
    assert (job.read("data/a"), job.read("data/sub/b")) == (b"a", b"b")
    assert len(blocks_in(tmp_path / "a")) == len(blocks_in(tmp_path / "b")) == 1


def test_cache_may_be_asked_for_after_the_scheme_was_used_and_again():
    job = Scheme(store := filled(ByReadInto, {"bucket/data/a": b"old"}), root="bucket")
    assert job.read("data/a") == b"old"
    writer = job.create("data/a")
    tffs.cache("lake://data")
    assert job.read("data/a") == b"old"
    tffs.cache("lake://data")
    store.calls.clear()
    assert (job.read("data/a"), store.calls) == (b"old", {})
    writer.append(b"new")
    writer.close()
    assert job.read("data/a") == b"new"


@pytest.mark.parametrize("kind", KINDS)
def test_missing_file_and_directory_fail_as_without_the_cache(kind):
    job = new_job(filled(kind, {"data/sub/a": b"a", "data/sub": b""}))
    job.get_matching_paths("data/*")
    with fails("NOT_FOUND"):
        job.open("data/none")
    with fails("FAILED_PRECONDITION", "directory"):
        job.open("data/sub")
    assert job.stat("data/sub").is_dir


def test_two_endpoints_never_share_an_entry():
    """Their files have the same path, size and version."""
    first, second = filled(ByReadInto, {"data/f": b"one"}), filled(ByReadInto, {"data/f": b"two"})
    second.endpoint = "two"
    for _ in range(2):
        assert (new_job(first).read("data/f"), new_job(second).read("data/f")) == (b"one", b"two")
    assert first.calls == second.calls == {"stat": 1}


def test_plugin_that_does_not_name_its_endpoint_shares_nothing(directory, caplog):
    class Silent(Rich):
        endpoint = cache_key = identity = "the same"

        def __getattr__(self, name):
            return lambda *arguments: "the same"

    for content in (b"one", b"two"):
        job = new_job(store := filled(Silent, {"data/f": content}))
        assert job.read("data/f") == content
        store.calls.clear()
        assert (job.read("data/f"), store.calls) == (content, {})
    assert len(blocks_in(directory)) == 1
    assert caplog.text.count("__tffs_endpoint__") == 2


@pytest.mark.parametrize(("size", "files", "hints"), [(100, 300, 1), (100, 1, 0), (MIB + 1, 300, 0)])
def test_job_that_waits_for_many_small_files_hears_the_remedy_once(monkeypatch, caplog, size, files, hints):
    monkeypatch.setattr(hint, "_LONG_SECONDS", 0)
    hint.slow_files.reset()
    keys = [f"bucket/images/{index % 3}/{index}" for index in range(files)]
    job = Scheme(filled(ByReadInto, dict.fromkeys(keys, bytes(size))))
    for index in range(300):
        job.open(keys[index % files]).cleanup()
    assert caplog.text.count("tffs.cache('lake://bucket/images')") == len(caplog.records) == hints
