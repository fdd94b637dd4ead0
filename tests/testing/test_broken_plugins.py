"""The suite finds each fault, and its message points at it."""

import pytest

from tests.testing import fragile_plugins, sound_stores
from tests.testing.broken_plugins import Raw
from tests.testing.checking import COSTLY, SCHEMES, Report
from tests.testing.faults import all_faults
from tests.testing.mutations import first_failure, known_settings

FAULTS = all_faults()


def message_on(scheme):
    fault = FAULTS[scheme]
    failure = first_failure(scheme, fault.plugin, known_settings(fault.timeout), fault.case)
    assert failure, f"{fault.case} did not fail"
    return failure.message


def test_there_are_enough_faults_on_both_levels():
    raw = [plugin for plugin, *_ in FAULTS.values() if issubclass(plugin, Raw)]
    assert len(raw) >= 15
    assert len(FAULTS) - len(raw) >= 45
    assert sum(plugin.__module__ == fragile_plugins.__name__ for plugin, *_ in FAULTS.values()) >= 20
    for kind in (sound_stores.Database, sound_stores.Disk, sound_stores.Dataset):
        assert sum(issubclass(plugin, kind) for plugin, *_ in FAULTS.values()) >= 10


@pytest.mark.parametrize("scheme", FAULTS)
def test_fault_is_caught_by_a_message_that_points_at_it(scheme):
    message = message_on(scheme)
    for word in (*FAULTS[scheme].words, "expected: ", "got: ", "rule: ", "steps:"):
        assert word in message, message


@pytest.mark.parametrize("scheme", ["cloud", "folders", "raw"])
def test_plugin_without_the_fault_has_no_failure(scheme):
    # The built-in plugins' runs cover a thousand entries for all but paged listings.
    report = Report(f"{scheme}://", *SCHEMES, "-k", "" if scheme == "cloud" else "not 1000_entries")
    report.assert_no_failure()
    assert not report.cases("unsupported")
    assert len(report.cases("passed")) >= 200


@pytest.mark.parametrize("scheme", ["database", "disk"])
def test_store_without_the_fault_passes_the_cases_that_catch_its_variants(scheme, tmp_path):
    """`make mutations` runs the whole suite on them."""
    cases = f"(methods or races or disk or errors or cost or directory_named or directory_whose) and not ({COSTLY})"
    report = Report(f"{scheme}://", *SCHEMES, "-k", cases, env={"STORE_FOLDER": str(tmp_path)})
    report.assert_no_failure()
    assert len(report.cases("passed")) >= 25


def test_read_only_scheme_gets_reads_cost_threads_fork_and_faults(tmp_path):
    report = Report("dataset://", *SCHEMES, "--reference", sound_stores.write_reference(tmp_path))
    report.assert_no_failure()
    catching = {fault.case for fault in FAULTS.values() if issubclass(fault.plugin, sound_stores.Dataset)}
    assert catching <= report.cases("passed").keys()
    assert len(report.cases("passed")) >= 65


def test_plugin_is_not_blamed_when_a_stall_would_meet_an_earlier_read_ahead():
    case = "stall_ends_at_the_deadline_and_is_not_a_short_file"
    report = Report("slowend://", *SCHEMES, "-k", case)
    report.assert_no_failure()
    assert case in report.cases("passed")


def test_model_shrinks_to_the_shortest_sequence():
    message = message_on("renameleavesanemptyfile")
    steps = [line.split(". ", 1)[1].partition("(")[0] for line in message.partition("steps:\n")[2].splitlines()]
    assert steps[:2] == ["write", "rename"], message
    assert len(steps) == 3, message
