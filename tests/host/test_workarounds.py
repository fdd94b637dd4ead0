"""Each workaround is needed, is installed only with a scheme, and leaves other tools working."""

import sys

import pytest
import tensorflow as tf

pytestmark = pytest.mark.every_version


def fails(run):
    return run.code != 0


# For each workaround, the program that shows the failure, and how to recognise it.
WITHOUT = {
    "iterators": ("exceptions/unwinding", fails),
    "deferral": ("workarounds/signal_in_a_write", fails),
    "ctrl_c": ("signals/stalled", fails),
    "detect": ("collector/under_the_plugins_lock", fails),
    "destructors": ("collector/in_its_own_read", fails),
    "summary_creation": ("collector/while_creating_a_summary", fails),
    "fork": ("workarounds/child_writes", lambda run: run.facts),
    "sequence": ("exit/unclosed_files", fails),
    "keep_alive": ("exit/live_pipelines", fails),
    "park_threads": ("workarounds/thread_at_teardown", lambda run: fails(run) or run.facts["ended"]),
    "finalizers": ("exit/client_closed_by_finalizer", lambda run: not run.read("text")),
    "compressed_records": ("exit/unclosed_files", lambda run: not run.read("zipped")),
    "dataset_locks": ("exit/half_filled_cache", lambda run: run.read("cache_0.lockfile")),
    "copy_target": ("copies/failed_copies", lambda run: run.read("old") != b"old"),
}


@pytest.mark.parametrize("name", WITHOUT)
def test_the_failure_returns_without_the_workaround(request, name):
    if name == "park_threads" and sys.version_info >= (3, 13, 8):
        pytest.skip("this Python puts such threads to sleep itself")
    program, went_wrong = WITHOUT[name]
    backend = request.getfixturevalue("s3" if name in ("copy_target", "sequence") else "local")
    run = backend.run(program, without=name, deadline=8 if went_wrong is fails else 120)
    assert went_wrong(run), run
    assert not any(mistake in run.stderr for mistake in ("NameError", "AttributeError", "ImportError")), run


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="later versions construct an exception before pybind11 looks")
def test_ctrl_c_turns_into_another_error_if_it_is_raised_in_tensorflows_constructor(local):
    assert "RuntimeError" in local.run("signals/stalled", without="error_constructors").stderr


@pytest.mark.skipif(tf.__version__ < "2.19", reason="2.16 runs no Python code while it looks the types up")
def test_a_handler_hangs_in_the_first_conversion_of_a_tensor_without_the_workaround(local):
    assert local.run("signals/first_conversion", without="numpy_warmup", deadline=4).code == "hang"


def test_a_job_that_loses_a_file_loses_its_own_status_without_the_workaround(local):
    assert local.run("exit/failed_publish", arguments=[3], without="exit_status").code == 120


def test_a_signal_inside_the_plugin_arrives_after_the_write(local):
    assert local.run("workarounds/signal_in_a_write").expect() == {"size": 4}


def test_threads_that_are_still_reading_are_not_ended_by_a_slow_teardown(local):
    assert local.run("workarounds/thread_at_teardown").expect() == {"ended": 0}


def test_nothing_changes_until_a_scheme_is_registered(local):
    assert local.run("workarounds/state_before_registering").expect() == {"untouched": True, "changed": True}


def test_a_private_detail_that_has_changed_gives_one_warning_that_names_the_lost_guarantee(local):
    run = local.run("workarounds/changed_private_detail")
    run.expect(quiet=False)
    assert run.stderr.count("can no longer guarantee") == 1
    assert "an exception in a dataset loop" in run.stderr and "OwnedIterator has a __del__" in run.stderr
    assert run.read("text") == b"text"


def test_signals_are_deferred_when_another_thread_registers(local):
    assert local.run("workarounds/signal_in_a_write", arguments=["thread"]).expect() == {"size": 4}


def test_handlers_look_and_work_as_before_for_signal_and_asyncio(local):
    assert local.run("workarounds/signal_and_asyncio").expect() == {"seen": 1}


@pytest.mark.parametrize("tool", ["coverage", "debugger"])
def test_coverage_and_debuggers_see_the_plugin_and_go_on_after_an_interrupt(local, tool):
    assert local.run("workarounds/under_a_tracer", arguments=[tool]).expect(quiet=False) == {"seen": [True, True]}
