"""SFTP, FTP and archives report the bytes that they move, so that a slow transfer does not time out."""

import threading

import pytest

import tffs
from tests.plugins.archives.making import tar_of
from tests.support.schemes import Scheme, noise, read_at
from tffs.plugins.network.sequential_reader import holding

CONTENT = noise(3 << 20)


@pytest.fixture
def reports(monkeypatch):
    counts = []
    monkeypatch.setattr(tffs, "report_progress", counts.append)
    return counts


@pytest.mark.parametrize("server", ["sftp", "ftp"])
def test_transfer_reports_every_byte_in_small_steps(request, reports, server):
    scheme = Scheme.on(request.getfixturevalue(server))
    scheme.write("f", CONTENT)
    assert (reports[0], sum(reports)) == (0, len(CONTENT))
    assert scheme.read("f") == CONTENT
    assert sum(reports) == 2 * len(CONTENT)
    assert max(reports) <= 256 << 10


def test_indexing_a_compressed_tar_reports_progress(reports):
    assert Scheme("tar", fo=tar_of({"f": CONTENT})).get_children("") == ["f"]
    assert sum(reports) >= len(CONTENT)


def test_attempt_that_is_stopped_during_a_jump_is_continued_where_it_was(monkeypatch):
    scheme = Scheme("tar", fo=(file := tar_of({"f": CONTENT})))
    reader, stops = scheme.open("f"), [TimeoutError(), TimeoutError()]

    def stop_late(count):
        if stops and file.count > len(CONTENT) / 2:
            raise stops.pop()

    file.count = 0
    monkeypatch.setattr(tffs, "report_progress", stop_late)
    assert read_at(reader, len(CONTENT) - 10, 10) == CONTENT[-10:]
    assert not stops
    assert file.count < 1.1 * len(CONTENT)


def test_wait_for_a_lock_is_reported(monkeypatch):
    (lock := threading.Lock()).acquire()
    monkeypatch.setattr(tffs, "report_waiting", lock.release)  # Only a report lets the wait end.
    with holding(lock):
        assert lock.locked()
    assert not lock.locked()
