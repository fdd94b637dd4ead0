"""Files that a listing named are fetched before the job asks for them, and never at its expense."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tests.core.cache.jobs import KINDS, MIB, ByReadInto, filled, new_job, space_in, wait_for_prefetch, wait_until
from tests.support.schemes import fails, noise
from tffs.core.budget import budget
from tffs.core.cache import access, prefetch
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


def read_slowly(job, keys):
    """As a job does whose own work leaves the prefetcher time. Returns how many files it had to wait for."""
    prefetcher = access.covering(*job.operations.locate("lake://data")).prefetcher
    tffs.stats(reset=True)
    for key in keys:
        job.read(key)
        wait_until(lambda: not (prefetcher._running or prefetcher._survey.running))
    wait_for_prefetch(job)
    return tffs.stats()["lake"]["read"]["misses"]


def begin_shuffled(job, keys):
    """Open the first, the last and the second, which shows that the job reads them all."""
    for index in (0, -1, 1):
        job.read(list(keys)[index])


@pytest.mark.parametrize("kind", KINDS)
def test_job_that_opens_listed_files_gets_the_others_that_matched(kind):
    job = listed_job(store := filled(kind, FILES | {"data/30.txt": b"x"}), "data/*.jpg")
    wait_for_prefetch(job)
    assert not store.fetched
    assert read_slowly(job, random.Random(1).sample(list(FILES), 60)) <= 10
    assert store.fetched == [5000] * 60
    store.calls.clear()
    assert ({key: job.read(key) for key in FILES}, store.calls) == (FILES, {})


def test_prefetch_can_be_turned_off():
    job = listed_job(store := filled(ByReadInto, FILES), prefetch=False)
    assert read_slowly(job, list(FILES)[:10]) == len(store.fetched) == 10


def test_directories_that_were_listed_together_are_read_as_one():
    keys = [f"data/{folder:02}/{name}" for folder in range(30) for name in "123"]
    job = new_job(store := filled(ByReadInto, dict.fromkeys([*keys, "data/15/sub/unlisted"], b"x")), prefetch=True)
    for folder in range(30):
        job.get_children(f"data/{folder:02}")
    assert read_slowly(job, random.Random(1).sample(keys, 90)) <= 12
    assert len(store.fetched) == 90


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize(("shard", "in_vain"), [(slice(1, None, 4), 1), (slice(30, 61), 12)], ids=["nth", "run"])
def test_worker_fetches_little_more_than_its_shard(shard, in_vain, is_shuffled):
    keys = [f"data/{index:03}" for index in range(124)]
    job, own = listed_job(store := filled(ByReadInto, dict.fromkeys(keys, b"x"))), keys[shard]
    assert read_slowly(job, random.Random(2).sample(own, 31) if is_shuffled else own) <= 8
    assert len(store.fetched) <= 31 + in_vain + 3 * is_shuffled


def test_job_that_opens_a_few_files_of_many_fetches_a_bounded_number():
    keys = [f"data/{index:04}" for index in range(5000)]
    job = listed_job(store := filled(ByReadInto, dict.fromkeys(keys, b"x")))
    read_slowly(job, random.Random(1).sample(keys, 6))
    assert len(store.fetched) <= 6 * 17


def test_racing_job_and_prefetcher_fetch_each_file_once(monkeypatch):
    monkeypatch.setattr(prefetch, "_LONGEST_WAIT_SECONDS", 60)
    job = listed_job(store := filled(ByReadInto, FILES))
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda key: job.read(key) == FILES[key], random.Random(1).sample(list(FILES), 60)))
    wait_for_prefetch(job)
    assert store.calls == {"scan": 1, "read": 60}


def test_many_are_fetched_at_once_and_a_wanted_file_does_not_queue_behind_them():
    job = listed_job(store := filled(ByReadInto, FILES))
    waiting, release = hold_reads(store, [f"data/{index:02}.jpg" for index in (0, 2, 40, 58, 59)])
    for key in ("data/59.jpg", "data/00.jpg", "data/02.jpg", "data/40.jpg"):
        job.read(key)
    wait_until(lambda: len(waiting) >= 16)
    assert job.read("data/58.jpg") == FILES["data/58.jpg"]
    release.set()
    wait_for_prefetch(job)


def test_no_prefetch_begins_while_a_wanted_read_is_overdue(monkeypatch):
    monkeypatch.setattr(prefetch, "_SLOW_FACTOR", 1e-9)
    monkeypatch.setattr(prefetch, "_SLOW_MARGIN_SECONDS", 0)
    job = listed_job(store := filled(ByReadInto, FILES))
    read_slowly(job, ["data/00.jpg", "data/59.jpg"])
    waiting, release = hold_reads(store, set(FILES) - {"data/30.jpg"})
    with ThreadPoolExecutor(1) as pool:
        store.before = lambda method: wait_until(lambda: waiting)
        wanted = pool.submit(job.read, "data/30.jpg")
        wait_until(lambda: waiting)
        wait_for_prefetch(job)
        fetched = len(store.fetched)
        for key in ("data/00.jpg", "data/01.jpg", "data/59.jpg"):
            job.read(key)
        wait_for_prefetch(job)
        assert len(store.fetched) == fetched
        release.set()
        assert wanted.result() == FILES["data/30.jpg"]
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
    assert not store.calls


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
    read_slowly(job, random.Random(1).sample(list(files), 30))
    assert space_in(directory) == 21 * 4096
    assert len(store.fetched) < 100


def test_prefetch_stays_within_the_memory_budget(monkeypatch):
    monkeypatch.setattr(budget, "limit", 2 * budget.used + 4 * MIB)
    monkeypatch.setattr(budget, "peak", 0)
    job = listed_job(store := filled(ByReadInto, {f"data/{index:02}": bytes(MIB // 2) for index in range(20)}))
    begin_shuffled(job, sorted(store.objects))
    job.read("data/02")
    wait_for_prefetch(job)
    assert len(store.fetched) == 20
    assert budget.peak <= budget.limit / 2 + MIB // 2


def test_prefetch_gives_up_on_a_store_that_refuses():
    def refuse(method):
        raise PermissionError("denied")

    job = listed_job(store := filled(ByReadInto, {f"data/{index:03}": b"x" for index in range(300)}))
    store.before = refuse
    for key in random.Random(1).sample(sorted(store.objects), 20):
        with fails("PERMISSION_DENIED"):
            job.read(key)
    wait_for_prefetch(job)
    assert store.calls["read"] < 20 + 50


def test_job_does_not_wait_for_a_prefetch_that_has_no_memory(monkeypatch):
    monkeypatch.setattr(prefetch, "_LONGEST_WAIT_SECONDS", 3600)
    job = listed_job(store := filled(ByReadInto, FILES))
    writers = budget.reserve(budget.limit // 2)
    assert [job.read(key) for key in list(FILES)[:5]] == list(FILES.values())[:5]
    assert len(store.fetched) == 5
    del writers
    assert read_slowly(job, list(FILES)[5:]) <= 1
    assert len(store.fetched) == 60


MANIFEST = [f"data/images/{index % 7}/{index}" for index in range(200)]


@pytest.mark.parametrize("kind", KINDS)
def test_job_that_lists_nothing_gets_prefetch_and_later_needs_few_requests(kind):
    store = filled(kind, dict.fromkeys([*MANIFEST, "data/other/f", "data/images2"], b"x"))
    assert read_slowly(new_job(store, prefetch=True), MANIFEST) <= 20
    assert (store.calls["scan"], len(store.fetched)) == (1, 200)
    assert read_slowly(new_job(store, prefetch=True), MANIFEST) == 0
    assert store.calls == {"stat": 4, "scan": 1}


def test_manifest_in_the_order_of_its_directories_needs_no_listing_for_each():
    job = new_job(store := filled(ByReadInto, dict.fromkeys(MANIFEST, b"x")), prefetch=True)
    assert read_slowly(job, sorted(MANIFEST)) <= 12
    assert (store.calls["scan"], len(store.fetched)) == (2, 200)


def test_user_who_may_not_list_is_refused_once(caplog):
    def refuse(method):
        if method == "scan":
            raise PermissionError("denied")

    job = new_job(store := filled(ByReadInto, dict.fromkeys(MANIFEST, b"x")), prefetch=True)
    store.before = refuse
    read_slowly(job, MANIFEST)
    assert (store.calls, caplog.text) == ({"read": 200, "scan": 1}, "")


def test_few_files_from_a_folder_of_millions_cost_a_few_pages():
    class Endless(ByReadInto):
        def get(self, key):
            return b"x", tffs.Stat(size=1, version="1")

        def list_page(self, prefix, delimited, token, limit):
            self.note("list")
            start = int(token or 0)
            keys = [f"data/{index:08}" for index in range(start, start + limit)]
            return tffs.Page(entries=[(key, self.get(key)[1]) for key in keys], token=str(start + limit))

    job = new_job(store := Endless(), prefetch=True)
    read_slowly(job, [f"data/{index:08}" for index in random.Random(1).sample(range(10**7), 100)])
    assert store.calls == {"read": 100, "list": 4}
