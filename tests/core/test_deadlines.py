"""Only time without progress counts towards a deadline. The tests wait on events and counts, not on speed."""

import logging
import threading
import time
import types

import pytest

import tffs
from tests.core.stores import Plain, Rich
from tests.support.schemes import Scheme, fails, noise, read_at, read_on
from tffs.core import fork
from tffs.core.calls import backend, cancellation, clock, tasks
from tffs.core.calls.cancellation import Token
from tffs.core.calls.link import Attempt, NetworkLink

MIB = 1 << 20


@pytest.mark.parametrize("reports", [True, False])
def test_upload_that_keeps_moving_outlasts_the_timeout(reports):
    class Trickling(Plain):
        def put(self, key, data):
            whole = data.read() if reports else b""
            for _ in range(30):
                time.sleep(0.1)
                tffs.report_progress(1) if reports else (whole := whole + data.read(1))
            self[key] = whole

    Scheme(store := Trickling(), timeout=2, retries=0).write("f", bytes(30))
    assert store["f"] == bytes(30)


def test_store_that_takes_bytes_and_then_falls_silent_gains_no_time_by_retries():
    class Swallowing(Plain):
        def put(self, key, data):
            self.note("put")
            tffs.report_progress(len(data.read()))
            time.sleep(tffs.io_timeout())
            raise TimeoutError

    with fails("DEADLINE_EXCEEDED"):
        Scheme(store := Swallowing(), timeout=1.5).write("f", bytes(32 * MIB))
    assert store.calls["put"] <= 4


@pytest.mark.parametrize("others_get_on", [True, False])
def test_wait_for_a_connection_counts_only_while_nothing_moves(others_get_on):
    class Pooled(Plain):
        def stat(self, key):
            for _ in range(30 if key == "waits" else 0):
                time.sleep(0.1)
                if others_get_on:
                    other = threading.Thread(target=scheme.stat, args=["quick"])
                    other.start()
                    other.join()
                tffs.report_waiting()
            return tffs.Stat(size=1)

    scheme = Scheme(Pooled(), timeout=2, retries=0)
    if others_get_on:
        assert scheme.stat("waits").size == 1
    else:
        with fails("DEADLINE_EXCEEDED"):
            scheme.stat("waits")


@pytest.fixture
def now(monkeypatch):
    """A clock that moves only when the test says so."""
    now = [0.0]
    monkeypatch.setattr(clock, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(clock, "_last_look_and_time_lost", (0.0, 0.0))
    monkeypatch.setattr(clock, "waiters", set())
    return now


def test_time_spent_suspended_does_not_count(now):
    class Suspended(Plain):
        def stat(self, key):
            while not clock.waiters:
                time.sleep(0.01)
            now[0] += 3600
            time.sleep(0.3)
            tffs.io_timeout()
            return tffs.Stat(size=1)

    assert Scheme(Suspended(), retries=0).stat("f").size == 1


def test_read_ahead_that_was_on_its_way_during_a_suspension_does_not_fail_the_next_read(now):
    resumed, earlier_tasks = threading.Event(), tasks.running.copy()

    class Suspended(Rich):
        def read_into(self, key, offset, buffer):
            if offset:
                resumed.wait()
            return super().read_into(key, offset, buffer)

    (store := Suspended())["f"] = data = noise(MIB)
    reader = Scheme(store).open("f")
    first = read_at(reader, 0, 256 << 10)
    now[0] += 3600  # Nobody is waiting, so the clock cannot tell that the process stood still.
    resumed.set()
    while tasks.running - earlier_tasks:
        time.sleep(0.01)
    assert first + read_on(reader, len(first)) == data


def begin(link, size=8 * MIB, is_upload=False):
    link.wait_for_turn(attempt := Attempt(Token(allowance=120), size, may_be_repeated=True, is_upload=is_upload))
    return attempt


@pytest.mark.parametrize(("seconds", "at_once"), [(32, 2), (0.1, 16)])
def test_as_many_transfers_run_at_once_as_the_link_can_carry(now, seconds, at_once):
    link = NetworkLink(timeout=60)
    first = [begin(link) for _ in range(4)]
    now[0] += seconds
    for attempt in first:
        link.end(attempt, attempt.size)
    running = []
    threads = [threading.Thread(target=lambda: running.append(begin(link)), daemon=True) for _ in range(16)]
    for thread in threads:
        thread.start()
    while len(running) < at_once:
        time.sleep(0.01)
    time.sleep(0.3)
    assert len(running) == at_once
    now[0] += 61  # Half of their time has gone with nothing moving, so the others go ahead.
    for thread in threads:
        thread.join()


@pytest.mark.parametrize(("peer_seconds", "crawls"), [(0.1, True), (9, False)])
def test_transfer_crawls_only_beside_a_much_faster_one(now, peer_seconds, crawls):
    link = NetworkLink(timeout=60)
    slow, peer = begin(link), begin(link)
    now[0] = peer_seconds
    link.end(peer, peer.size)
    now[0], slow.moved = 10, MIB
    assert link.is_crawling(slow) == crawls


def test_upload_does_not_crawl_because_downloads_are_faster(now):
    link = NetworkLink(timeout=60)
    upload, download = begin(link, is_upload=True), begin(link)
    now[0] = 0.1
    link.end(download, download.size)
    now[0], upload.moved = 10, MIB
    assert not link.is_crawling(upload)


@pytest.mark.parametrize("others", ["are uploads", "belong to the parent process"])
def test_download_does_not_wait_for_transfers_that_are_not_in_its_way(monkeypatch, others):
    link = NetworkLink(timeout=60)
    for _ in range(4):
        begin(link, is_upload=others == "are uploads")
    if others == "belong to the parent process":
        monkeypatch.setattr(fork, "this_process", lambda: -1)
    monkeypatch.setattr(cancellation, "sleep", lambda seconds: pytest.fail("it waits"))
    assert begin(link).shared_with == 8 * MIB


def test_read_that_crawls_is_made_again():
    crawling = [True]

    class OneBadConnection(Rich):
        def read_into(self, key, offset, buffer):
            if offset > MIB and crawling and crawling.pop():
                for _ in range(1200):
                    time.sleep(0.05)
                    tffs.report_progress(1)
                raise AssertionError("it was left to crawl")
            return super().read_into(key, offset, buffer)

    (store := OneBadConnection())["f"] = data = noise(8 * MIB)
    assert Scheme(store, timeout=20).read("f") == data


class Throttling(Plain):
    def __init__(self, *waits):
        super().__init__()
        self.waits, self.asked_at = list(waits), []

    def stat(self, key):
        self.asked_at.append(time.monotonic())
        if self.waits:
            raise tffs.StatusError(tffs.Code.UNAVAILABLE, "slow down", retry_after=self.waits.pop())
        return tffs.Stat(size=1)


def test_retry_after_is_obeyed_and_a_long_wait_is_announced_once(caplog, monkeypatch):
    monkeypatch.setattr(backend, "_NOTICE_RETRIES_AFTER", 0.2)
    with caplog.at_level(logging.WARNING, "tffs"):
        Scheme(store := Throttling(0.4, 0.4, 0.4)).stat("f")
    assert store.asked_at[-1] - store.asked_at[0] >= 1.2
    assert caplog.messages == ["tffs: still trying to stat lake://f: slow down"]


def test_retry_after_beyond_the_deadline_fails_at_once():
    with fails("UNAVAILABLE", "asks to wait 3600 s"):
        Scheme(store := Throttling(3600)).stat("f")
    assert len(store.asked_at) == 1
