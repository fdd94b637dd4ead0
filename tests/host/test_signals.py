"""A signal at any moment reaches the program, and leaves whole records and working checkpoints behind."""

import dataclasses
import gzip
import statistics

import pytest

from tests.host.records import count_whole, record
from tests.host.runs import repeated


@repeated(100, quick=9)
def test_a_signal_during_writes_arrives_and_tears_nothing(backend, seeds):
    for run in backend.run_each("signals/writing", seeds):
        facts = run.expect()
        assert facts["arrived"], run
        content, size = run.read("data") or b"", facts["size"]
        if facts["kind"] == "gfile":
            count = len(content) // size
            assert content == b"".join(record(index, size) for index in range(count)), run
        else:
            count = count_whole(gzip.decompress(content) if facts["kind"] == "gzip" else content, size)
        assert count - facts["done"] in (0, 1), run


controls_by_seeds = {}


@repeated(100, quick=12)
def test_a_signal_during_reads_arrives_as_reliably_as_on_native_files(backend, local, seeds, report):
    native = dataclasses.replace(local, root=local.root.removeprefix("local://"))
    if seeds not in controls_by_seeds:
        controls_by_seeds[seeds] = native.run_each("signals/reading", seeds)
    runs, controls = backend.run_each("signals/reading", seeds), controls_by_seeds[seeds]
    for run in runs:
        # TensorFlow itself loses some signals in a dataset loop, where it calls Python and ignores the error.
        assert run.expect(quiet=False)["arrived"] or run.facts["through_dataset"], run
    lost, lost_natively = (sum(not run.facts.get("arrived") for run in each) for each in (runs, controls))
    report(f"{lost} of {len(runs)} lost, and {lost_natively} on native files")
    # Equal rates differ by more than four standard deviations in under one trial in 10,000.
    assert lost - lost_natively <= 4 * (lost + lost_natively) ** 0.5


@repeated(100, quick=7)
def test_ctrl_c_arrives_while_the_backend_stalls(stalling, seeds, report):
    seconds = [run.expect()["seconds"] for run in stalling.run_each("signals/stalled", seeds, width=4)]
    report(f"arrived after a median of {statistics.median(seconds):.2f} s, and at most {max(seconds):.2f} s")


@pytest.mark.every_version
def test_ctrl_c_during_the_open_of_a_file_that_then_stalls_arrives(stalling):
    assert stalling.run("signals/during_open").expect() == {"arrived": True}


@repeated(8)
def test_ctrl_c_arrives_by_the_deadline_while_a_prefetch_thread_stalls(stalling, seeds):
    for run in stalling.run_each("signals/stalled_prefetch", seeds, width=4):
        assert run.expect(quiet=False) == {"arrived": True}


@pytest.mark.every_version
def test_a_close_that_ctrl_c_cuts_short_still_lands_before_the_next_use_and_before_exit(stalling):
    run = stalling.run("signals/interrupted_close")
    assert run.expect() == {"read-slow": 116, "exit-slow": True}
    assert count_whole(run.read("exit-slow")) == 1


@pytest.mark.every_version
def test_a_handler_that_only_sets_a_flag_does_not_cancel_a_slow_call_until_a_second_ctrl_c(stalling):
    run = stalling.run("signals/handler_that_sets_a_flag")
    assert run.expect() == {"seen": 1, "cancelled": True}
    assert run.read("slow") == b"text"


@pytest.mark.every_version
def test_a_failed_close_never_masks_an_interrupt_and_never_looks_successful(backend):
    run = backend.run("signals/failed_close")
    expected = ["KeyboardInterrupt", "KeyboardInterrupt", "SystemExit", "KeyboardInterrupt", "PermissionDeniedError"]
    assert run.expect(quiet=False) == {"outcomes": expected}
    assert all(f"/{name}: " in run.stderr for name in "abcd")


@repeated(100, quick=4)
def test_a_sigterm_handler_saves_a_checkpoint_with_its_iterator_and_closes_a_writer(backend, seeds):
    for run in backend.run_each("signals/checkpoint_on_sigterm", seeds):
        facts = run.expect()
        assert (facts["resumes_at"] - facts["done"]) % 400 in (0, 1), run
        assert count_whole(run.read("log")) - facts["done"] in (0, 1), run


@pytest.mark.every_version
def test_a_handler_can_read_a_tensor_when_it_interrupts_the_first_such_read(local):
    assert local.run("signals/first_conversion").expect() == {"seen": 7}


@repeated(10)
def test_a_storm_of_signals_runs_handlers_only_between_calls(backend, seeds):
    for run in backend.run_each("signals/storm", seeds):
        assert run.expect() == {"ran": True, "inside": False}
        assert count_whole(run.read("data")) == 20_000


@pytest.mark.every_version
def test_ctrl_c_interrupts_a_handler_that_was_itself_deferred(backend):
    assert backend.run("signals/ctrl_c_in_deferred_handler").expect() == {"arrived": True}
