"""A job keeps a stable share of its data, and other jobs' data makes room for it."""

import random

import pytest

import tffs
from tests.core.cache.jobs import KINDS, MIB, ByReadInto, fill_with_old_entries, filled, new_job, space_in
from tests.support.schemes import Scheme, noise, read_at
from tffs.core.cache.disk import block, ledger
from tffs.schemes import registry

SIZE = 40_000


def dataset(name, count, size=SIZE):
    return {f"data/{name}/{index}": noise(size, f"{name}{index}") for index in range(count)}


def share_from_disk(job, store, files, order=None):
    store.fetched.clear()
    for key in order or files:
        assert job.read(key) == files[key]
    return 1 - sum(store.fetched) / sum(map(len, files.values()))


@pytest.mark.parametrize(("count", "size"), [(100, SIZE), (8, 3 * MIB), (1, 24 * MIB)])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_dataset_twice_the_size_gets_a_stable_share(directory, count, size, is_shuffled):
    files, limit, chance = dataset("a", count, size), count * size // 2, random.Random(1)
    job = new_job(store := filled(ByReadInto, files), max_size=limit)
    shares = []
    for _ in range(4):
        shares.append(share_from_disk(job, store, files, chance.sample(list(files), count) if is_shuffled else None))
        assert space_in(directory) <= limit
    assert min(shares[1:]) >= 0.4


@pytest.mark.parametrize("kind", KINDS)
def test_full_cache_moves_no_more_for_small_ranges_than_no_cache(kind):
    store = filled(kind, files := dataset("a", 4, 4 * MIB))

    def moved(job):
        store.fetched.clear()
        for key, content in files.items():
            reader = job.open(key)
            assert read_at(reader, 3_500_000, 1000) == content[3_500_000:3_501_000]
            reader.cleanup()
        return sum(store.fetched)

    plain, job = moved(Scheme(store)), new_job(store, max_size=2 * MIB)
    moved(job)
    assert moved(job) <= plain


def test_full_cache_fetches_exactly_the_range_that_it_lacks(monkeypatch):
    store = filled(ByReadInto, files := dataset("a", 4, 4 * MIB))
    monkeypatch.setitem(registry.bindings, "lake", registry.prepare("lake", store, {}, origin="test"))
    tffs.cache("lake://data", max_size=3.5 * MIB, prefetch=False)
    view = tffs.filesystem("lake")
    for _ in range(2):
        store.fetched.clear()
        for key, content in files.items():
            assert view.cat_file(key, 3_500_000, 3_501_000) == content[3_500_000:3_501_000]
    assert store.fetched == [1000] * 3
    store["data/a/1"] = (new := noise(4 * MIB))
    assert view.cat_file("data/a/1", 3_500_000, 3_500_010) == new[3_500_000:3_500_010]
    assert view.cat_file("data/a/1", 0, 10) == new[:10], "the old version's first block is still on the disk"


def test_other_jobs_data_goes_first_even_if_it_is_newer():
    mine, theirs, more = dataset("mine", 20), dataset("theirs", 20), dataset("more", 20)
    store, limit = filled(ByReadInto, mine | theirs | more), 41 * 40_960
    share_from_disk(new_job(store, max_size=limit), store, mine | theirs)
    job = new_job(store, max_size=limit)
    job.get_children("data/mine")
    assert share_from_disk(job, store, more) == 0
    assert share_from_disk(job, store, mine | more) == 1


def test_oldest_data_of_other_jobs_goes_first():
    old, recent, new = dataset("old", 20), dataset("recent", 20), dataset("new", 20)
    store, limit = filled(ByReadInto, old | recent | new), 41 * 40_960
    for files in (recent, old, recent, new):
        share_from_disk(new_job(store, max_size=limit), store, files)
    assert share_from_disk(new_job(store, max_size=limit), store, recent | new) == 1


def test_long_lived_job_that_moves_on_gets_the_room_back(monkeypatch):
    monkeypatch.setattr(block, "TOUCH_INTERVAL_NS", 0)
    first, second = dataset("first", 20), dataset("second", 20)
    job = new_job(store := filled(ByReadInto, first | second), max_size=21 * 40_960)
    share_from_disk(job, store, first)
    assert [share_from_disk(job, store, second) for _ in range(4)] == [0, 0, 0, 1]


def test_smaller_limit_shrinks_the_folder(directory):
    store = filled(ByReadInto, (old := dataset("old", 50)) | (new := dataset("new", 1)))
    share_from_disk(new_job(store), store, old)
    share_from_disk(new_job(store, max_size=200_000), store, new)
    assert space_in(directory) <= 200_000


@pytest.mark.stress
def test_work_per_file_is_the_same_with_ten_times_the_entries(tmp_path, monkeypatch):
    """Counted as the entries that scans look at, for a job that starts on a full cache and evicts for each file."""
    scanned, entries_in, files = [], ledger.entries_in, dataset("a", 2000, 100)
    monkeypatch.setattr(ledger, "entries_in", lambda *place: scanned.append(found := entries_in(*place)) or found)
    work = []
    for count in (10_000, 100_000):
        size = fill_with_old_entries(folder := tmp_path / str(count), count)
        scanned.clear()
        store, keywords = filled(ByReadInto, files), {"directory": folder, "max_size": size}
        job = new_job(store, **keywords)
        job.read("data/a/0")
        assert sum(map(len, scanned)) < 600
        share_from_disk(job, store, files)
        work.append(sum(map(len, scanned)))
        assert share_from_disk(new_job(store, **keywords), store, files) == 1
        assert sum(map(len, scanned)) == work[-1]
    assert work[1] < 1.5 * work[0]
