"""A program ends with its own code, silently, and with its data published, whatever it leaves open."""

import gzip
import signal

import pytest

from tests.host.records import count_whole, split
from tests.host.runs import repeated


def expect_own_ending(run):
    run.expect([0, 3, 1][run.seed % 3], quiet=run.seed % 3 != 2)
    if run.seed % 3 == 2:
        assert run.stderr.startswith("Traceback") and run.stderr.endswith("ValueError: planted\n"), run
    return run.facts


@repeated(50, quick=5)
def test_exit_is_clean_with_live_pipelines_and_sessions(backend, seeds):
    for run in backend.run_each("exit/live_pipelines", seeds):
        expect_own_ending(run)


@repeated(50, quick=3)
def test_exit_publishes_unclosed_files_and_summaries(backend, seeds):
    for run in backend.run_each("exit/unclosed_files", seeds):
        facts = expect_own_ending(run)
        assert run.read("text") == b"x" * facts["count"]
        assert count_whole(run.read("plain")) == count_whole(gzip.decompress(run.read("zipped"))) == facts["count"]
        assert len(run.read("large")) == (9 << 20 if run.seed % 4 == 0 else 10)
        assert len(split(run.read(facts["events"]))) == 1 + 7


@repeated(50, quick=2)
def test_atexit_handlers_can_write_whenever_they_were_registered(backend, seeds):
    for run in backend.run_each("exit/atexit_handlers", seeds):
        expect_own_ending(run)
        assert run.read("shared") == b"after before finalizer "
        assert [run.read(name) for name in ("before", "after", "finalizer")] == [b"before", b"after", b"finalizer"]


@repeated(10)
def test_exit_is_clean_while_daemon_threads_read_and_write(backend, seeds):
    for run in backend.run_each("exit/daemon_threads", seeds):
        expect_own_ending(run)
        assert count_whole(gzip.decompress(run.read("zipped"))) > 0


@repeated(10)
def test_exit_is_clean_while_daemon_threads_hold_the_methods_of_a_record_writer(backend, seeds):
    for run in backend.run_each("exit/held_record_methods", seeds):
        expect_own_ending(run)
        assert all(count_whole(gzip.decompress(run.read(name))) for name in ("written", "flushed", "locked"))


@pytest.mark.every_version
def test_exit_does_not_wait_for_a_stalled_prefetch(stalling):
    stalling.run("exit/stalled_prefetch").expect()


@pytest.mark.every_version
def test_a_crash_does_not_overwrite_an_old_object_with_unflushed_bytes(s3):
    run = s3.run("exit/uncaught_exception")
    run.expect(1, quiet=False)
    expected = {"old": b"old", "zipped": b"old", "new": b"new", "flushed": b"first new", "appended": b"oldnew"}
    assert {name: run.read(name) for name in expected} == expected
    assert "/old keeps its old content" in run.stderr and run.stderr.count("keeps its old content") == 2


@pytest.mark.every_version
@pytest.mark.parametrize(("ending", "code"), [("return", 120), ("0", 120), ("3", 3), ("raise", 1), ("caught", 3)])
def test_a_final_publish_that_fails_is_reported_fails_the_job_and_spoils_no_other(request, ending, code):
    backend = request.getfixturevalue("s3" if ending == "return" else "local")
    run = backend.run("exit/failed_publish", arguments=[ending])
    run.expect(code, quiet=False)
    (line,) = [line for line in run.stderr.splitlines() if line.startswith("tffs") or ending != "raise"]
    assert "/bad were not published at exit: PERMISSION_DENIED" in line
    assert run.read("good") == (run.folder / "native/text").read_bytes() == b"text"


@pytest.mark.every_version
@pytest.mark.parametrize(("also", "code"), [("nothing", 120), ("a", 120), ("w", 0), ("flush", 0), ("close", 0)])
def test_a_dropped_writer_that_is_lost_fails_the_job_unless_it_was_told_or_wrote_again(local, also, code):
    run = local.run("exit/dropped_writer", arguments=[also])
    run.expect(code, quiet=False)
    assert ("/dropped was never closed" in run.stderr) == bool(code)


@pytest.mark.every_version
@pytest.mark.parametrize("moment", ["heap", "upload", "finalizer", "always"])
def test_sigterm_during_the_exit_loses_no_file(s3, moment):
    run = s3.run("exit/terminated_while_exiting", arguments=[moment], deadline=60)
    # Python takes its handlers away near the end, and from then on the signal kills.
    facts = run.expect(-signal.SIGTERM, quiet=False) if moment == "always" else run.expect()
    assert facts["handled"] and run.read("text") == b"text"
    assert count_whole(gzip.decompress(run.read("zipped"))) == 1
    assert len(split(run.read(facts["events"]))) == 2


@pytest.mark.every_version
def test_ctrl_c_ends_an_exit_that_has_stalled_and_the_loss_is_reported(stalling):
    run = stalling.run("exit/interrupted_while_stalled", deadline=25)
    run.expect(120, quiet=False)
    assert [line for line in run.stderr.splitlines() if line.startswith("tffs: ") and "/stalled " in line], run


@pytest.mark.every_version
def test_files_are_published_before_a_client_library_closes_its_connections(backend):
    run = backend.run("exit/client_closed_by_finalizer")
    run.expect()
    assert run.read("text") == b"text"


@pytest.mark.every_version
def test_exit_removes_the_lock_of_a_half_filled_cache(backend):
    run = backend.run("exit/half_filled_cache")
    run.expect(quiet=False)
    assert run.read("cache_0.lockfile") is None and not list(run.folder.glob("native/*.lockfile"))


@pytest.mark.every_version
def test_a_call_during_teardown_fails_loudly(local):
    run = local.run("exit/call_during_teardown")
    run.expect(quiet=False)
    assert run.read("text") == b"text"
    assert run.stderr.endswith("use an atexit handler, not __del__")


@pytest.mark.every_version
def test_python_still_closes_its_own_files_when_the_plugin_is_defined_in_the_program(local):
    run = local.run("exit/plugin_defined_in_program")
    run.expect()
    assert run.read("text") == (run.folder / "native/text").read_bytes() == b"text"


@pytest.mark.every_version
def test_exit_is_clean_with_a_live_data_service(backend):
    backend.run("exit/live_data_service").expect(3)


@pytest.mark.every_version
@pytest.mark.parametrize("others", [0, 2])
def test_a_compressed_file_may_be_flushed_and_closed_after_exit_has_finished_it(backend, others):
    run = backend.run("exit/close_after_exit_finished", arguments=[others], deadline=30)
    assert run.expect() == {"refused": True}
    assert all(count_whole(gzip.decompress(run.read(str(number)))) == 1 for number in range(1 + others))
