"""The suite finds each fault, and its message points at it."""

import contextlib

import pytest

from tests.testing import fragile_plugins
from tests.testing.broken_plugins import Raw
from tests.testing.checking import SCHEMES, Report
from tests.testing.faults import FAULTS
from tffs.testing.run.runner import Runner
from tffs.testing.run.settings import RunSettings
from tffs.testing.spec import catalog

CASES = {case.name: case for case in catalog.all_cases()}


def run(scheme, case):
    timeout = 10 if scheme == "deadlocks" else None
    with contextlib.closing(Runner(f"{scheme}://", RunSettings.checked("abi", SCHEMES[1], [], timeout))) as runner:
        return runner.run(CASES[case])


def test_there_are_enough_faults_on_both_levels():
    raw = [plugin for plugin, *_ in FAULTS.values() if issubclass(plugin, Raw)]
    assert len(raw) >= 15
    assert len(FAULTS) - len(raw) >= 45
    assert sum(plugin.__module__ == fragile_plugins.__name__ for plugin, *_ in FAULTS.values()) >= 20


@pytest.mark.parametrize("scheme", FAULTS)
def test_fault_is_caught_by_a_message_that_points_at_it(scheme):
    _, case, words = FAULTS[scheme]
    result = run(scheme, case)
    assert result.outcome == "failed"
    for word in (*words, "expected: ", "got: ", "rule: ", "steps:"):
        assert word in result.message, result.message


@pytest.mark.parametrize("scheme", ["cloud", "folders", "raw"])
def test_plugin_without_the_fault_has_no_failure(scheme):
    # The built-in plugins' runs cover a thousand entries for all but paged listings.
    report = Report(f"{scheme}://", *SCHEMES, "-k", "" if scheme == "cloud" else "not 1000_entries")
    report.assert_no_failure()
    assert not report.cases("unsupported")
    assert len(report.cases("passed")) >= 200


def test_model_shrinks_to_the_shortest_sequence():
    message = run("renameleavesanemptyfile", "random_operations_agree_with_a_reference_model").message
    steps = [line.split(". ", 1)[1].partition("(")[0] for line in message.partition("steps:\n")[2].splitlines()]
    assert steps[:2] == ["write", "rename"], message
    assert len(steps) == 3, message
