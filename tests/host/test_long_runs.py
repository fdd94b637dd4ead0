"""Rebinding under load, many threads, and many calls: every byte is right and nothing piles up."""

import pytest

from tests.host.runs import SEED, repeated


@repeated(10)
def test_open_files_finish_on_their_old_backend_when_the_scheme_is_rebound(backend, seeds):
    for run in backend.run_each("long_runs/rebinding", seeds):
        run.expect()
        assert run.read("copy") == b"x" * 600


@pytest.mark.parametrize(
    "rounds", [pytest.param(3, marks=pytest.mark.every_version), pytest.param(100, marks=pytest.mark.stress)]
)
def test_32_threads_get_back_every_byte(backend, rounds, report):
    (run,) = backend.run_each("long_runs/many_threads", [SEED if rounds > 3 else 0], arguments=[rounds], deadline=550)
    report(f"{run.expect()['checked'] >> 20} MiB checked")
    assert run.facts["checked"] > rounds << 20


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param(2000, marks=pytest.mark.every_version),
        pytest.param(100_000, marks=[pytest.mark.stress, pytest.mark.timeout(3600)]),
    ],
)
def test_memory_descriptors_threads_and_handles_level_off(backend, calls, report):
    facts = backend.run("long_runs/many_calls", arguments=[calls], deadline=3500).expect()
    growth = {name: facts["end"][name] - facts["warm"][name] for name in facts["end"]}
    report(f"growth over the last four fifths: {growth}")
    assert facts["end"]["handles"] == 0
    assert growth["descriptors"] <= 8 and growth["threads"] <= 8
    assert growth["blocks"] < 1000 and growth["bytes"] < 8 << 20


@pytest.mark.every_version
def test_tensorflows_threads_keep_their_thread_states_and_leave_none_behind(backend):
    facts = backend.run("long_runs/thread_states").expect()
    assert facts["longest_run"] >= 20
    assert facts["states"] <= 10
