"""Files that a listing named are fetched before the job asks for them, and never at its expense."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.core.cache.jobs import KINDS, MIB, ByReadInto, filled, new_job, space_in, wait_for_prefetch, wait_until
from tests.support.schemes import fails, noise
from tffs.core.budget import budget
from tffs.core.cache import prefetch
from tffs.core.cache.disk import block
from tffs.core.cache.version import Version

FILES = {f"data/{index:02}.jpg": noise(5000, index) for index in range(60)}
SHARDS = {f"data/{index}.rec": noise(prefetch.SMALL + MIB, index) for index in range(4)}


def listed_job(store, pattern="data/*", **keywords):
    job = new_job(store, **{"prefetch": True} | keywords)
    job.get_matching_paths(pattern)
    return job


def hold_reads(store, passing):
    """Make reads of any key but those in `passing` wait. Returns the keys that wait, and the event that frees them."""
    waiting, release, read = [], threading.Event(), store.range

    def held(key, *arguments):
        if key not in passing:
            waiting.append(key)
            assert release.wait(60)
        return read(key, *arguments)

    store.range = held
    return waiting, release


@pytest.mark.parametrize("kind", KINDS)
def test_opening_one_listed_file_fetches_the_others_that_matched(kind):
    job = listed_job(store := filled(kind, FILES | {"data/notes.txt": b"x"}), "data/*.jpg")
    wait_for_prefetch(job)
    assert not store.fetched
    job.read("data/30.jpg")
    wait_for_prefetch(job)
    assert store.fetched == [5000] * 60
    store.calls.clear()
    assert ({key: job.read(key) for key in FILES}, store.calls) == (FILES, {})


def test_prefetch_can_be_turned_off():
    job = listed_job(store := filled(ByReadInto, FILES), prefetch=False)
    job.read("data/30.jpg")
    wait_for_prefetch(job)
    assert store.fetched == [5000]


def test_reading_in_two_directories_fetches_all_that_were_listed():
    job = new_job(store := filled(ByReadInto, {f"data/{a}/{b}": b"x" for a in "abcde" for b in "123"}), prefetch=True)
    for name in "abcd":
        job.get_children(f"data/{name}")
    for key, fetched in (("data/a/1", 3), ("data/c/2", 12)):
        job.read(key)
        wait_for_prefetch(job)
        assert len(store.fetched) == fetched


def test_racing_job_and_prefetcher_fetch_each_file_once(monkeypatch):
    monkeypatch.setattr(prefetch, "_LONGEST_WAIT_SECONDS", 60)
    job = listed_job(store := filled(ByReadInto, FILES))
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda key: job.read(key) == FILES[key], random.Random(1).sample(list(FILES), 60)))
    wait_for_prefetch(job)
    assert store.calls == {"scan": 1, "read": 60}


def test_many_are_fetched_at_once_and_a_wanted_file_does_not_queue_behind_them():
    job = listed_job(store := filled(ByReadInto, FILES))
    waiting, release = hold_reads(store, ["data/00.jpg", "data/59.jpg"])
    job.read("data/00.jpg")
    wait_until(lambda: len(waiting) == 16)
    assert job.read("data/59.jpg") == FILES["data/59.jpg"]
    release.set()
    wait_for_prefetch(job)


def test_no_prefetch_begins_while_a_wanted_read_is_overdue(monkeypatch):
    monkeypatch.setattr(prefetch, "_SLOW_FACTOR", 1e-9)
    monkeypatch.setattr(prefetch, "_SLOW_MARGIN_SECONDS", 0)
    job = listed_job(store := filled(ByReadInto, FILES))
    waiting, release = hold_reads(store, list(FILES)[1:])
    with ThreadPoolExecutor(1) as pool:
        store.before = lambda method: wait_until(lambda: waiting)
        wanted = pool.submit(job.read, "data/00.jpg")
        wait_until(lambda: store.fetched)
        wait_for_prefetch(job)
        assert len(store.fetched) <= 16
        release.set()
        assert wanted.result() == FILES["data/00.jpg"]
    wait_until(lambda: len(store.fetched) == 60)
    wait_for_prefetch(job)


def test_stalled_prefetch_does_not_hold_up_the_job(monkeypatch):
    monkeypatch.setattr(prefetch, "_LONGEST_WAIT_SECONDS", 0)
    job = listed_job(store := filled(ByReadInto, FILES))
    waiting, release = hold_reads(store, passing := ["data/00.jpg"])
    job.read("data/00.jpg")
    wait_until(lambda: "data/01.jpg" in waiting)
    passing.append("data/01.jpg")
    assert job.read("data/01.jpg") == FILES["data/01.jpg"]
    release.set()
    wait_for_prefetch(job)


def test_start_of_the_next_large_file_is_fetched():
    job = listed_job(store := filled(ByReadInto, SHARDS))
    for count, key in enumerate(list(SHARDS)[1:3], 1):
        assert job.read(key) == SHARDS[key]
        wait_for_prefetch(job)
        assert sum(store.fetched) == count * len(SHARDS[key]) + prefetch.SMALL
    store.calls.clear()
    job.open("data/3.rec").fill(0, memoryview(bytearray(prefetch.SMALL)))
    wait_for_prefetch(job)
    assert store.calls == {"read": 1}, "the start of 0.rec, which is all that is left"


def test_large_file_that_is_opened_while_its_start_is_being_stored_is_fetched_once(monkeypatch):
    store_blocks, is_half_stored = Version.store_blocks, threading.Event()

    def store_slowly(version, first, data):
        if version.path == "data/1.rec" and not is_half_stored.is_set():
            store_blocks(version, first, data[: block.SIZE])
            is_half_stored.set()
            time.sleep(0.3)
        return store_blocks(version, first, data)

    monkeypatch.setattr(Version, "store_blocks", store_slowly)
    job = listed_job(store := filled(ByReadInto, SHARDS), "data/[01].rec")
    job.read("data/0.rec")
    assert is_half_stored.wait(60)
    assert job.read("data/1.rec") == SHARDS["data/1.rec"]
    assert sum(store.fetched) == 2 * len(SHARDS["data/1.rec"])


def test_prefetch_stops_when_the_cache_is_full(directory):
    files = {f"data/{index:03}": bytes(4000) for index in range(300)}
    job = listed_job(store := filled(ByReadInto, files), max_size=21 * 4096)
    job.read("data/000")
    wait_for_prefetch(job)
    assert space_in(directory) == 21 * 4096
    assert len(store.fetched) < 100


def test_prefetch_stays_within_the_memory_budget(monkeypatch):
    monkeypatch.setattr(budget, "limit", 2 * budget.used + 4 * MIB)
    monkeypatch.setattr(budget, "peak", 0)
    job = listed_job(store := filled(ByReadInto, {f"data/{index:02}": bytes(MIB // 2) for index in range(20)}))
    job.read("data/00")
    wait_for_prefetch(job)
    assert len(store.fetched) == 20
    assert budget.peak <= budget.limit / 2 + MIB // 2


def test_prefetch_gives_up_on_a_store_that_refuses():
    def refuse(method):
        raise PermissionError("denied")

    job = listed_job(store := filled(ByReadInto, {f"data/{index:03}": b"x" for index in range(300)}))
    store.before = refuse
    with fails("PERMISSION_DENIED"):
        job.read("data/000")
    wait_for_prefetch(job)
    assert store.calls["read"] < 50


def test_job_does_not_wait_for_a_prefetch_that_has_no_memory(monkeypatch):
    monkeypatch.setattr(prefetch, "_LONGEST_WAIT_SECONDS", 3600)
    job = listed_job(store := filled(ByReadInto, FILES))
    writers = budget.reserve(budget.limit // 2)
    assert [job.read(key) for key in list(FILES)[:5]] == list(FILES.values())[:5]
    assert len(store.fetched) == 5
    del writers
    job.read("data/05.jpg")
    wait_for_prefetch(job)
    assert len(store.fetched) == 60
