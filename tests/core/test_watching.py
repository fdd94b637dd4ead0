"""What a running job shows of its storage: `tffs.stats`, `TFFS_STATS`, the log and the profiler's trace."""

import logging
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tests.core.stores import Plain, Rich
from tests.support.processes import run_python
from tests.support.schemes import Scheme, fails, read_at
from tffs.core.calls import backend, metrics, stats_report


def started(kind=Plain, remote=True, **keywords):
    store = kind()
    store.remote, store["a"] = remote, b"alpha"
    lake = Scheme(store, **keywords)
    lake.stat("a")
    tffs.stats(reset=True)
    return store, lake


def figures(operation):
    return tffs.stats()["lake"][operation]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def raising(*errors):
    left = list(errors)

    def before(method):
        if left:
            raise left.pop(0)

    return before


@pytest.mark.parametrize("remote", [True, False])
def test_callers_that_wait_side_by_side_count_once_and_show_while_they_wait(remote):
    (store, lake), release = started(remote=remote), threading.Event()
    store.before = lambda method: release.wait(60)
    began = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(lake.stat, "a")
        until(lambda: store.calls["stat"] == 5)
        until(lambda: figures("stat")["waited"] > 0.2)
        stalled = figures("stat")
        release.set()
    assert (stalled["in_flight"], stalled["requests"]) == (4, 0)
    ended = figures("stat")
    assert 0.2 < ended["waited"] <= time.perf_counter() - began
    assert (ended["in_flight"], ended["requests"]) == (0, 4)
    assert figures("stat") == ended


def test_read_ahead_that_nobody_waits_for_is_not_time_waited():
    (store, lake), release = started(Rich), threading.Event()
    store["large"] = bytes(4 << 20)
    reader = lake.open("large")
    store.before = lambda method: release.wait(60)
    read_at(reader, 0, 256 << 10)
    until(lambda: figures("read")["in_flight"])
    waited = figures("read")["waited"]
    time.sleep(0.05)
    assert figures("read")["waited"] == waited
    release.set()
    reader.cleanup()


def test_waiting_for_the_parts_of_an_upload_counts_under_put_part():
    store, lake = started(Rich)
    store.before = lambda method: time.sleep(0.3 if method == "put_part" else 0)
    lake.write("large", bytes(2 * store.part_size))
    assert figures("put_part")["waited"] > 0 and "read" not in tffs.stats()["lake"]


def test_reset_keeps_what_is_in_flight():
    (store, lake), release = started(), threading.Event()
    store.before = lambda method: release.wait(60)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lake.stat, "a")
        until(lambda: store.calls["stat"] == 2)
        tffs.stats(reset=True)
        in_flight = figures("stat")["in_flight"]
        release.set()
    assert (in_flight, figures("stat")["in_flight"], figures("stat")["requests"]) == (1, 0, 1)


def test_failures_leave_out_what_is_not_found():
    store, lake = started()
    with fails("NOT_FOUND"):
        lake.stat("absent")
    assert figures("stat")["errors"] and not figures("stat")["failures"]
    tffs.stats(reset=True)
    store.before = raising(ConnectionError())
    lake.stat("a")
    assert (figures("stat")["errors"], figures("stat")["failures"]) == (1, 1)


def test_call_that_never_answers_is_logged_while_it_stalls_and_is_one_failure(monkeypatch, caplog):
    monkeypatch.setattr(backend, "_NOTICE_STALL_AFTER", 0.1)
    (store, lake), release = started(timeout=2), threading.Event()

    def stall(method):
        release.wait(60)
        raise TimeoutError

    store.before = stall
    with fails("DEADLINE_EXCEEDED"):
        lake.stat("a")
    (line,) = caplog.messages
    assert re.fullmatch(r"tffs: still trying to stat lake://a: no progress for \d s", line)
    release.set()
    until(lambda: not figures("stat")["in_flight"])
    assert figures("stat")["failures"] == 1


def test_unexpected_exception_is_logged_once_with_its_traceback_and_without_secrets(caplog):
    store, lake = started()

    def parse_the_reply(method):
        raise KeyError("https://ann:" + "hush@example.com/a")

    store.before = parse_the_reply
    for _ in range(2):
        with fails("UNKNOWN"):
            lake.stat("a")
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert "stat lake://a" in record.message and "in parse_the_reply" in record.message
    assert record.message.endswith("KeyError: 'https://***@example.com/a'")


def test_report_gives_the_figures_of_its_period_even_if_the_program_resets_them(capfd):
    store, lake = started(Rich)
    before = stats_report._Moment()
    store.before = raising(ConnectionError(), ConnectionError())
    assert lake.read("a") == b"alpha"
    metrics.record_cache("lake", hits=3, misses=1)
    for seconds in (2, 2, 2, 40):
        request = metrics.Request("lake", "put", "a", 0)
        request.began -= seconds
        request.end(1)
    tffs.stats(reset=True)
    stats_report._print("the last", before, stats_report._Moment())
    report = capfd.readouterr().err
    assert re.search(r"lake:// put: waited 0%, requests 4, .* MB/s, median 2\.\d s, worst (39|40)\.\d s\n", report)
    assert re.search(r"lake:// read: .* MB/s, .* retries 2, failures 2 UNAVAILABLE, cache hits 75%\n", report)


def test_variable_reports_at_intervals_and_at_exit_without_tensorflow():
    program = """
        import sys, time, tffs
        tffs.filesystem("memory").pipe_file("a/b", b"text")
        time.sleep(1)
        assert "tensorflow" not in sys.modules
    """
    report = run_python(program, env={"TFFS_STATS": "0.2"}).stderr
    assert re.search(r"tffs: process \d+ waited on storage for \d+% of the last [\d.]+ s", report)
    assert "memory:// put: " in re.split(r"% of all [\d.]+ s\n", report)[1]


@pytest.mark.parametrize("text", ["soon", "-1", "nan", "inf", "1e-9"])
def test_variable_that_is_no_interval_is_refused(monkeypatch, text):
    monkeypatch.setenv("TFFS_STATS", text)
    with pytest.raises(tffs.RegistrationError, match="TFFS_STATS must be"):
        stats_report.read_environment()


@pytest.mark.every_version
def test_waits_show_in_the_profilers_trace_and_the_last_report_has_what_was_published_at_exit(tmp_path):
    program = """
        import sys, time, tensorflow as tf, tffs
        from tests.core.stores import Plain
        from tffs.core.calls import metrics

        store = Plain()
        store["data/shard#1"], store.before = b"text", lambda method: time.sleep(0.1)
        tffs.register("slow", store)
        assert metrics.start_trace("slow", "read", "a") is None
        with tf.profiler.experimental.Profile(sys.argv[1]):
            list(tf.data.TextLineDataset("slow://data/shard#1").prefetch(1))
        left_open = tf.io.gfile.GFile("slow://log", "w")
        left_open.write("line")
    """
    report = run_python(program, tmp_path, env={"TFFS_STATS": "3600"}).stderr
    (trace,) = (file.read_bytes() for file in tmp_path.rglob("*.xplane.pb"))
    assert b"tffs read" in trace and b"slow://data/shard%231" in trace
    assert "slow:// put: " in report
