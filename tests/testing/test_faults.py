"""The outages that the suite makes, and its report when it cannot make one. test_broken_plugins.py has its catches."""

import shlex
import socket
from pathlib import Path

import pytest

from tests.support.processes import run_python
from tests.testing import client_library
from tests.testing.checking import SCHEMES, Report, check

ONE_OUTAGE = "outage_is_retried_and_is_not_a_missing_file"
SWITCHED = ("switched://", "--import", "tests.testing.switched_store")


@pytest.mark.every_version
def test_cut_off_reaches_c_code_in_every_thread_of_one_process_and_is_undone():
    with client_library.Server() as server, socket.create_connection(server.server_address) as ours:
        lines = run_python(Path(__file__).with_name("cut_off.py").read_text(), server.port).stdout.splitlines()
        ours.sendall(b"1\n")
        assert ours.recv(1)
        server.shutdown()
    assert lines == [
        "before: OK",
        "the old connection gives b''",
        "during: ECONNREFUSED",
        "during, on an older thread: ECONNREFUSED",
        "a child exits with 0",
        "a socket pair gives b'x'",
        "some were refused: True",
        "after: OK",
    ]


def test_sound_plugin_passes_every_outage():
    report = Report("networked://", *SCHEMES, "-k", "(faults or cost) and not (upload or failed_append)")
    report.assert_no_failure()
    assert not report.cases("skipped")


def test_fault_that_could_not_be_made_is_skipped_and_the_report_says_why():
    finished = check("bare://", "raw://", *SCHEMES, "-k", "outage_is or was_lost or were_lost or data_fails")
    assert finished.returncode == 1  # Nothing passed on raw://.
    assert "no outage was made, because the plugin answered without a connection" in finished.stdout
    assert "raw tables and native plugins have no methods" in finished.stdout
    assert finished.stdout.split()[-7:] == ["total", "1", "passed,", "14", "skipped", "15", "skipped"]


def test_plugin_without_a_version_is_told_so():
    finished = check("unversioned://", *SCHEMES, "-k", "rewrite_at_the_same_size")
    assert "SKIPPED rewrite_at_the_same_size_changes_the_version" in finished.stdout
    assert "the plugin gives no version" in finished.stdout


def test_plugin_that_never_reconnects_fails_only_the_outage():
    report = Report("neverreconnects://", *SCHEMES, "-k", f"{ONE_OUTAGE} or exits_cleanly")
    assert list(report.cases("failed")) == [ONE_OUTAGE]
    assert list(report.cases("passed")) == ["process_exits_cleanly_after_using_the_scheme"]


def test_client_that_outlasts_the_outage_is_skipped():
    report = Report("patient://", *SCHEMES, "--timeout", 6, "-k", f"{ONE_OUTAGE} or retried_and_is_not_a_short_file")
    assert len(report.cases("skipped")) == 2
    assert "kept trying for all 4 s" in report.cases("skipped")[ONE_OUTAGE]


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The options that stop and start `switched://`, which must be left running."""
    monkeypatch.setenv("STORE_IS_STOPPED", str(marker := tmp_path / "store is stopped"))
    yield "--stop-store", f"touch {shlex.quote(str(marker))}", "--start-store", f"rm {shlex.quote(str(marker))}"
    assert not marker.exists()


def test_commands_make_the_outage_of_a_store_that_has_no_connection(commands):
    assert list(Report(*SWITCHED, "-k", ONE_OUTAGE).cases("skipped")) == [ONE_OUTAGE]
    assert list(Report(*SWITCHED, *commands, "-k", ONE_OUTAGE).cases("passed")) == [ONE_OUTAGE]


def test_store_is_started_again_when_the_plugin_crashes_in_the_outage(commands):
    report = Report(*SWITCHED, *commands, "-k", ONE_OUTAGE, env={"CRASH_WHEN_STOPPED": "1"})
    assert "exited with code 9" in report.cases("failed")[ONE_OUTAGE]


def test_command_that_fails_ends_the_run_with_2(commands):
    finished = check(*SWITCHED, "--stop-store", "echo no such unit; exit 5", "--start-store", "true", "-k", ONE_OUTAGE)
    assert finished.returncode == 2
    assert "exited with code 5. no such unit" in finished.stderr
