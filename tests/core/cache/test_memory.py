"""What a process remembers about listed files is small, and levels off."""

import gc
import hashlib
import tracemalloc

import pytest

import tffs
from tests.core.cache.jobs import ByReadInto, new_job, wait_for_prefetch
from tffs.core.cache import index, listings

COUNT = 1300


class ImageNet(ByReadInto):
    """Any directory holds 1,300 files, with names and versions as long as those of ImageNet on S3."""

    def get(self, key):
        return b"x", tffs.Stat(size=1, mtime=1.7e9, version=f'"{hashlib.md5(key.encode()).hexdigest()}"')

    def scan(self, prefix):
        return [(key := f"{prefix}n01440764_{number:05}.JPEG", self.get(key)[1]) for number in range(COUNT)]


@pytest.fixture
def growth():
    """Returns how much the memory in use grows in the last `count` of twice as many steps."""

    def measure(step, count):
        used = []
        for number in range(2 * count):
            step(number)
            if (number + 1) % count == 0:
                gc.collect()
                used.append(tracemalloc.get_traced_memory()[0])
        return used[1] - used[0]

    tracemalloc.start()
    yield measure
    tracemalloc.stop()


def test_listed_name_costs_under_200_bytes(growth):
    job = new_job(ImageNet(), prefetch=True)
    assert growth(lambda number: job.get_matching_paths(f"data/imagenet/train/{number}/*"), 2) < 2 * COUNT * 200


def test_memory_levels_off_for_a_job_that_lists_new_files_for_ever(growth, monkeypatch):
    monkeypatch.setattr(index, "MOST_PATHS", 2 * COUNT)
    monkeypatch.setattr(listings, "_MOST_NAMES", 2 * COUNT)
    job = new_job(store := ImageNet(), prefetch=True)
    assert growth(lambda number: job.get_matching_paths(f"data/{number}/*"), 4) < COUNT * 100
    store.calls.clear()
    assert (job.stat("data/7/n01440764_00007.JPEG").size, store.calls) == (1, {})
    assert (job.stat("data/0/n01440764_00007.JPEG").size, store.calls) == (1, {"stat": 1})


def test_listing_the_same_files_in_each_epoch_adds_little(growth):
    job = new_job(ImageNet(), prefetch=True, max_size="50KB")

    def epoch(number):
        for uri in job.get_matching_paths("data/*")[number::300]:
            job.read(uri.removeprefix("lake://"))
        wait_for_prefetch(job)

    assert growth(epoch, 3) < 3 * COUNT * 30
