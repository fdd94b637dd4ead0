"""Publishing, failed flushes, multipart uploads and spilling to disk."""

import random
import tempfile
import threading

import pytest

import tffs
from tests.core.stores import Plain, Rich
from tests.support.schemes import operations_of
from tffs import Code
from tffs.core.budget import budget

DATA = random.Random(1).randbytes(20 << 20)


@pytest.fixture(params=[Plain, Rich])
def store(request):
    store = request.param()
    store["f"] = b"old"
    return store


def opened(store, **policy):
    return operations_of(store, **{"retries": 0} | policy).new_writable_file("x://f")


def outage(method):
    raise ConnectionError("the store is down")


def test_nothing_is_published_before_a_flush_nor_twice(store):
    writer = opened(store)
    writer.append(b"new")
    assert store["f"] == b"old"
    for step in (writer.flush, writer.close, writer.flush, writer.close, writer.cleanup):
        step()
    assert (store["f"], store.calls["put"]) == (b"new", 1)


@pytest.mark.parametrize("seed", range(8))
def test_every_byte_survives_any_mix_of_appends_flushes_and_outages(store, seed):
    rng, size, published = random.Random(seed), 0, {b"old"}
    writer = opened(store)
    for _ in range(40):
        failing = rng.choice([(), (), ("put", "put_part"), ("complete",), ("read", "stat")])
        store.before = lambda method, failing=failing: method in failing and outage(method)
        step = rng.choice([1, 12, 5000, 65_536, 131_072, 300_000])
        writer.append(memoryview(DATA)[size : size + step])
        size += step
        assert writer.tell() == size
        if rng.random() < 0.3:
            published.add(DATA[:size])
            try:
                writer.flush()
                assert store["f"] == DATA[:size]
            except tffs.StatusError as error:
                assert error.code is Code.UNAVAILABLE
        assert store["f"] in published
    store.before = lambda method: None
    writer.close()
    assert store["f"] == DATA[:size]


def test_flush_after_an_outage_succeeds_at_once():
    store = Rich()
    writer = opened(store)
    store.before = outage
    writer.append(DATA[: 2 << 20])
    with pytest.raises(tffs.StatusError):
        writer.flush()
    store.before = lambda method: None
    writer.flush()
    assert store["f"] == DATA[: 2 << 20]


def test_failed_close_is_not_published_later_and_leaves_no_upload(store):
    writer = opened(store)
    writer.append(DATA[: 1 << 20])
    store.before = outage
    with pytest.raises(tffs.StatusError):
        writer.close()
    store.before = lambda method: None
    writer.cleanup()
    assert store["f"] == b"old"
    assert not getattr(store, "uploads", [])


def test_parts_go_out_before_the_close_and_grow_to_fit_the_limit():
    store = Rich()
    writer = opened(store)
    assert len(DATA) > store.part_size * store.max_parts
    writer.append(DATA)
    assert store.calls["put_part"] > 16
    writer.close()
    assert store["f"] == DATA


def test_writer_does_not_build_on_an_object_that_another_replaced():
    store = Rich()
    writer = opened(store)
    writer.append(DATA[: 1 << 20])
    writer.flush()
    store["f"] = theirs = DATA[1 << 20 : 2 << 20]
    writer.append(b"more")
    with pytest.raises(tffs.StatusError, match="replaced"):
        writer.close()
    assert store["f"] == theirs


def test_put_that_timed_out_cannot_land_after_a_newer_one():
    store, release = Plain(), threading.Event()
    writer = opened(store, timeout=2)
    writer.append(b"a")
    store.before = lambda method: store.calls["put"] == 1 and release.wait(60)
    with pytest.raises(tffs.StatusError, match="no answer"):
        writer.flush()
    writer.append(b"b")
    threading.Timer(0.2, release.set).start()
    writer.close()
    assert release.is_set()
    assert store["f"] == b"ab"


def test_bytes_beyond_the_budget_spill_to_disk(store, monkeypatch):
    monkeypatch.setattr(budget, "limit", limit := budget.used + (1 << 20))
    monkeypatch.setattr(budget, "peak", 0)
    writer = opened(store)
    for offset in range(0, len(DATA), 300_000):
        writer.append(DATA[offset : offset + 300_000])
    writer.close()
    assert store["f"] == DATA
    assert budget.peak <= limit


def test_append_that_cannot_spill_happens_not_at_all(monkeypatch, tmp_path):
    store = Plain()
    writer = opened(store)
    writer.append(b"kept")
    monkeypatch.setattr(budget, "limit", budget.used + 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(tffs.StatusError, match="TMPDIR") as caught:
        writer.append(DATA)
    writer.close()
    assert (caught.value.code, store["f"]) == (Code.RESOURCE_EXHAUSTED, b"kept")
