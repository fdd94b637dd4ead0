"""Exact reads, growth, read-ahead and the memory budget."""

import gc
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tests.core.stores import Plain, Rich
from tests.support.schemes import operations_of, read_at
from tffs import Code
from tffs.core.budget import Buffer, budget
from tffs.core.calls import tasks
from tffs.core.read import ahead
from tffs.core.read.ahead import FIRST_REQUEST, SMALLEST_REQUEST

MIB = 1 << 20
DATA = random.Random(0).randbytes(24 * MIB)


@pytest.fixture(params=[Plain, Rich])
def store(request):
    store = request.param()
    store["f"] = DATA
    return store


def opened(store, **policy):
    return operations_of(store, **policy).new_random_access_file("x://f")


def fails_with(code, function, *arguments):
    with pytest.raises(tffs.StatusError) as caught:
        function(*arguments)
    return caught.value.code is code


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_reads_from_many_threads_is_exact(store, seed):
    reader = opened(store)

    def wander(index):
        rng, offset = random.Random(seed * 10 + index), 0
        for _ in range(40):
            size = rng.choice([1, 12, 4096, SMALLEST_REQUEST + 1, FIRST_REQUEST, MIB - 1, 5 * MIB])
            assert read_at(reader, offset, size) == DATA[offset : offset + size]
            offset = max(0, rng.choice([offset + size] * 5 + [offset - 1, offset + 2 * size, rng.randrange(25 * MIB)]))

    with ThreadPoolExecutor(3) as pool:
        others = pool.map(wander, range(3))
        wander(3)
        assert len(list(others)) == 3


def test_short_replies_are_continued(store):
    whole = store.range
    store.range = lambda key, offset, size: whole(key, offset, min(size, 70_001))
    assert read_at(opened(store), 5, 3 * MIB) == DATA[5 : 3 * MIB + 5]


def test_store_that_stops_early_is_no_end_of_file(store):
    whole = store.range
    store.range = lambda key, offset, size: whole(key, offset, max(0, min(size, MIB - offset)))
    assert fails_with(Code.DATA_LOSS, read_at, opened(store), 0, 2 * MIB)


def test_scan_fetches_each_byte_once_in_few_requests(store):
    reader = opened(store)
    assert b"".join(read_at(reader, at, FIRST_REQUEST) for at in range(0, len(DATA), FIRST_REQUEST)) == DATA
    assert sum(store.fetched) == len(DATA)
    assert store.calls["read"] <= 40


@pytest.mark.parametrize("are_others_paused", [False, True])
def test_a_scan_makes_larger_requests_only_while_other_files_are_being_scanned(are_others_paused, monkeypatch):
    def requests_of_a_scan():
        (store := Plain())["f"] = DATA
        reader = opened(store)
        assert b"".join(read_at(reader, at, MIB) for at in range(0, len(DATA), MIB)) == DATA
        return store.calls["read"]

    gc.collect()
    monkeypatch.setattr(ahead, "_PAUSE_SECONDS", 0 if are_others_paused else 3600)
    alone = requests_of_a_scan()
    (other := Plain())["f"] = DATA
    others = [opened(other) for _ in range(4)]
    for reader in others:
        read_at(reader, 0, FIRST_REQUEST)
    beside = requests_of_a_scan()
    assert beside == alone if are_others_paused else beside <= alone / 2


def test_large_read_is_split_into_requests_that_overlap_in_time(store):
    together = threading.Barrier(4)
    reader = opened(store)
    waiting = iter(range(4))
    store.before = lambda method: method == "read" and next(waiting, None) is not None and together.wait(30)
    assert read_at(reader, 0, len(DATA)) == DATA


def test_large_read_is_split_less_while_other_files_are_being_opened():
    store = Rich()
    store["f"] = DATA[: 8 * MIB]
    reader = opened(store)
    arrived, release, places = threading.Barrier(16), threading.Event(), iter(range(15))
    store.before = lambda method: next(places, None) is not None and (arrived.wait(30), release.wait(30))
    with ThreadPoolExecutor(16) as pool:
        for _ in range(15):
            pool.submit(opened, store)
        arrived.wait(30)
        content = pool.submit(read_at, reader, 0, 8 * MIB).result()
        release.set()
    assert content == store["f"]
    assert store.calls["read"] == 16 + 2


def test_small_file_takes_one_request():
    store = Rich()
    store["f"] = b"small"
    operations = operations_of(store)
    reader = operations.new_random_access_file("x://f")
    assert (operations.stat("x://f").size, read_at(reader, 0, MIB)) == (5, b"small")
    assert store.calls == {"read": 1}


def test_small_file_read_backwards_is_fetched_once(store):
    store["f"] = DATA[:9000]
    reader = opened(store)
    assert [read_at(reader, at, 3000) for at in (6000, 3000, 0)] == [DATA[at : at + 3000] for at in (6000, 3000, 0)]
    assert store.calls["read"] == 1


@pytest.mark.parametrize("size", [100, 100_000, 400_000])
@pytest.mark.parametrize("run", [1, 2, 3, 5])
def test_sparse_reads_fetch_at_most_twice_what_they_ask_for(store, size, run):
    reader, rng = opened(store), random.Random(size + run)
    for _ in range(20):
        start = rng.randrange(MIB, len(DATA) - run * size)
        for offset in range(start, start + run * size, size):
            assert read_at(reader, offset, size) == DATA[offset : offset + size]
    assert sum(store.fetched) <= FIRST_REQUEST + 20 * 2 * max(run * size, SMALLEST_REQUEST)


def test_read_at_the_end_sees_growth(store):
    store["f"] = b"one"
    reader = opened(store)
    assert (read_at(reader, 0, 99), read_at(reader, 3, 99)) == (b"one", b"")
    store["f"] = b"one two"
    assert (read_at(reader, 2, 1), read_at(reader, 3, 99)) == (b"e", b" two")


@pytest.mark.parametrize("replacement", [b"on", b"ONE", b"ONE two", None])
def test_replacement_under_a_reader_aborts(store, replacement):
    store["f"] = b"one"
    reader = opened(store)
    assert read_at(reader, 0, 99) == b"one"
    store.delete("f") if replacement is None else store.__setitem__("f", replacement)
    assert fails_with(Code.ABORTED, read_at, reader, 3, 99)


@pytest.mark.parametrize("extra", [b"", b"longer"])
@pytest.mark.parametrize("after", [1, 3, 9])
def test_read_ahead_never_joins_two_versions(store, extra, after):
    reader, other = opened(store), DATA[::-1] + extra
    got = read_at(reader, 0, 1000)
    limit = store.calls["read"] + after
    store.before = lambda method: store.calls["read"] >= limit and store["f"] is DATA and store.__setitem__("f", other)
    with pytest.raises(tffs.StatusError, match="replaced"):
        while True:
            piece = read_at(reader, len(got), MIB)
            assert piece
            got += piece
    assert DATA.startswith(got)


def test_file_that_grows_between_any_two_requests_is_still_read(store):
    store["f"] = DATA[: 2 * MIB]
    lock = threading.Lock()

    def grow(method):
        with lock:
            store["f"] = DATA[: len(store["f"]) + 1]

    store.before = grow
    assert read_at(opened(store), 0, 2 * MIB) == DATA[: 2 * MIB]


def test_stalled_read_ends_at_the_deadline():
    store, release = Plain(), threading.Event()
    store["f"] = b"data"
    reader = opened(store, timeout=1)
    store.before = lambda method: release.wait(60)
    assert fails_with(Code.DEADLINE_EXCEEDED, read_at, reader, 0, 4)
    release.set()
    assert read_at(reader, 0, 4) == b"data"


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def scan(reader, start, end):
    for offset in range(start, end, FIRST_REQUEST):
        assert read_at(reader, offset, FIRST_REQUEST) == DATA[offset : offset + FIRST_REQUEST]


def bytes_in_buffers():
    """Counted from the objects, whatever the budget believes."""
    return sum(len(item.view) for item in gc.get_objects() if type(item) is Buffer)


@pytest.mark.parametrize("stalls", [False, True])
def test_read_ahead_that_failed_in_an_outage_is_fetched_again(store, stalls):
    over, earlier = threading.Event(), set(tasks.running)

    def outage(method):
        if stalls:
            over.wait(60)
        raise ConnectionError("down")

    def fetched_ahead():
        return set(tasks.running) - earlier

    reader = opened(store, timeout=1, retries=0)
    scan(reader, 0, 2 * FIRST_REQUEST)
    wait_until(lambda: not fetched_ahead())
    store.before = outage
    scan(reader, 2 * FIRST_REQUEST, 4 * FIRST_REQUEST)
    wait_until(lambda: all(call.token.seconds_left < 0 for call in fetched_ahead()))
    store.before = lambda method: None
    try:
        scan(reader, 4 * FIRST_REQUEST, len(DATA))
    finally:
        over.set()


def test_abandoned_read_ahead_is_freed_without_the_collector(store):
    closed = threading.Event()

    def give_up(method):
        closed.wait(60)
        tffs.io_timeout()

    gc.collect()
    gc.disable()
    try:
        held_before, earlier, reader = budget.used, set(tasks.running), opened(store)
        scan(reader, 0, 2 * FIRST_REQUEST)
        wait_until(lambda: tasks.running <= earlier)
        store.before = give_up
        scan(reader, 2 * FIRST_REQUEST, 4 * FIRST_REQUEST)
        reader.cleanup()
        closed.set()
        wait_until(lambda: budget.used <= held_before)
    finally:
        gc.enable()


def test_paused_scan_gives_way_to_a_new_one_and_then_resumes(store, monkeypatch):
    gc.collect()
    monkeypatch.setattr(budget, "limit", 16 * MIB)
    earlier, paused = set(tasks.running), opened(store)
    scan(paused, 0, 4 * MIB)
    wait_until(lambda: tasks.running <= earlier)
    assert budget.used >= 11 * MIB
    time.sleep(0.6)
    reader = opened(store)
    store.fetched.clear()
    scan(reader, 0, 2 * MIB)
    wait_until(lambda: tasks.running <= earlier)
    assert sum(store.fetched) >= 6 * MIB
    scan(paused, 4 * MIB, len(DATA))
    for each in (reader, paused):
        each.cleanup()


def test_scans_that_take_read_ahead_from_each_other_stay_exact(store, monkeypatch):
    monkeypatch.setattr(budget, "limit", 8 * MIB)
    monkeypatch.setattr(ahead, "_PAUSE_SECONDS", 0)
    operations = operations_of(store)

    def work(number):
        reader = operations.new_random_access_file("x://f")
        scan(reader, 0, (1 + number % 8) * MIB)
        reader.cleanup()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(48)))


@pytest.mark.parametrize("limit", [8 * MIB, 256 * MIB])
def test_256_open_files_stay_within_the_budget(store, limit, monkeypatch):
    gc.collect()  # Tracebacks of earlier tests hold buffers.
    held_before = budget.used
    monkeypatch.setattr(budget, "limit", limit)
    monkeypatch.setattr(budget, "peak", 0)
    operations = operations_of(store)
    readers = [operations.new_random_access_file("x://f") for _ in range(256)]
    for offset in range(0, 4 * FIRST_REQUEST, FIRST_REQUEST):
        for reader in readers:
            assert read_at(reader, offset, FIRST_REQUEST) == DATA[offset : offset + FIRST_REQUEST]
    assert limit / 8 < budget.peak <= limit
    assert bytes_in_buffers() <= limit
    for reader in readers:
        reader.cleanup()
    wait_until(lambda: budget.used <= held_before)


class Held(Plain):
    """Holds files open, and keeps every read waiting."""

    def open_reader(self, key):
        return self

    def read_into(self, offset, buffer):
        time.sleep(0.002)
        data = self.read("f", offset, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self):
        pass


@pytest.mark.parametrize("remote", [True, False])
def test_held_file_that_keeps_a_scan_waiting_is_read_in_larger_steps(remote):
    store = Held()
    store["f"], store.remote = DATA, remote
    reader = opened(store)
    assert b"".join(read_at(reader, at, 100_000) for at in range(0, len(DATA), 100_000)) == DATA
    assert store.calls["read"] <= 16
    store["f"] += b"more"
    assert (read_at(reader, len(DATA) - 1, 9), read_at(reader, 5, 9)) == (DATA[-1:] + b"more", DATA[5:14])


def test_read_of_a_whole_file_does_not_follow_a_read_of_another_version(store):
    store["f"] = DATA[:400_000]
    reader = opened(store)
    assert read_at(reader, 399_000, 1000) == DATA[399_000:400_000]
    store["f"] = DATA[400_000:800_000]
    assert fails_with(Code.ABORTED, read_at, reader, 0, 400_000)


class Cutting(Plain):
    """It learns a file's length and then fetches that many bytes. The file may be replaced around each fetch."""

    def __init__(self, first, *, before_fetch=(), after_fetch=()):
        super().__init__()
        self["f"] = first
        self.before_fetch, self.after_fetch = iter(before_fetch), iter(after_fetch)

    def read(self, key, offset, size):
        length = len(self[key])
        self.replace_with_next(self.before_fetch)
        data = super().read(key, offset, size)[: max(0, length - offset)]
        self.replace_with_next(self.after_fetch)
        return data

    def replace_with_next(self, contents):
        if content := next(contents, None):
            self["f"] = content


def test_new_file_cut_to_the_old_length_is_not_taken_for_the_file():
    store = Cutting(b"old", before_fetch=[b"new and longer"])
    assert read_at(opened(store), 0, 100) == b"new and longer"


def test_cut_file_is_noticed_although_its_successor_has_the_old_length():
    store = Cutting(b"old", before_fetch=[b"new and longer"], after_fetch=[b"end"])
    assert read_at(opened(store), 0, 100) == b"end"


def test_short_reply_of_the_old_length_is_not_taken_for_the_whole_file():
    class Short(Plain):
        def read(self, key, offset, size):
            return super().read(key, offset, min(size, 3))

    (store := Short())["f"] = b"old"
    reader = opened(store)
    store["f"] = b"new and longer"
    assert read_at(reader, 0, 100) == b"new and longer"


def test_small_file_that_is_cut_during_every_request_aborts():
    store = Cutting(b"old", before_fetch=itertools.repeat(b"new and longer"), after_fetch=itertools.repeat(b"old"))
    assert fails_with(Code.ABORTED, read_at, opened(store), 0, 100)


class Timeless(Cutting):
    """It has no versions, and gives another time whenever it is asked."""

    def stat(self, key):
        return tffs.Stat(size=super().stat(key).size, mtime=self.calls["stat"])


def test_small_file_is_read_although_its_time_always_changes():
    assert read_at(opened(Timeless(b"small")), 0, 100) == b"small"


def test_small_file_whose_time_and_bytes_always_change_aborts():
    longer = (b"%d and longer" % number for number in itertools.count())
    store = Timeless(b"old", before_fetch=longer, after_fetch=itertools.repeat(b"old"))
    assert fails_with(Code.ABORTED, read_at, opened(store), 0, 100)


def test_small_file_is_fetched_by_one_read():
    reader = opened(store := Cutting(b"small"))
    assert (read_at(reader, 3, 100), read_at(reader, 0, 100)) == (b"ll", b"small")
    assert store.calls["read"] == 1
