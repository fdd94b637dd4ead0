"""A report that an author can act on: few words for one cause, a quick stop, and known failures."""

import json
from xml.etree import ElementTree

import pytest

from tests.support.processes import free_port
from tests.testing.checking import SCHEMES, Report, check, run_pytest
from tffs.testing import report
from tffs.testing.spec.outcomes import Result, explain

BROKEN = ("notruncate://", *SCHEMES)
KNOWN, SOUND = "overwrite_with_less_leaves_no_tail", "write_creates_a_file"


def test_failures_with_one_cause_are_shown_once():
    output = check("raiseskeyerror://", *SCHEMES, "-k", "contract").stdout
    assert int(output.split()[-2]) > 90
    assert output.count("FAILED") == 1
    assert "more, which --json lists" in output
    assert len(output.splitlines()) < 30


@pytest.mark.parametrize(
    ("first", "second", "groups"),
    [
        (
            ("OK", "UNKNOWN (stat x://a/1: KeyError: 'a/1')"),
            ("OK", "UNKNOWN (rename x://b to x://c: KeyError: 'b')"),
            1,
        ),
        (("OK", "UNKNOWN (stat x://a: KeyError: 'a')"), ("OK", "UNKNOWN (stat x://a: TypeError: 'a')"), 2),
        (("NOT_FOUND from stat('a')", "OK"), ("NOT_FOUND from stat('d/b')", "OK"), 1),
        (("NOT_FOUND from stat('a')", "OK"), ("NOT_FOUND from delete_file('a')", "OK"), 2),
    ],
)
def test_cause_is_what_remains_without_paths_and_numbers(first, second, groups):
    results = [Result("c", "x://", "failed", explain([], *pair, "rule"), "area", "abi", 0) for pair in (first, second)]
    assert report.as_text(results).count("FAILED") == groups


def test_store_that_is_down_exits_with_2_even_if_its_error_is_not_translated(tmp_path):
    (config := tmp_path / "down.py").write_text(
        "import tffs, tests.testing.fragile_plugins as plugins\n"
        f"tffs.register('down', plugins.Untranslated, port={free_port()})"
    )
    finished = check("down://", "--import", config)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "the store seems to be down" in finished.stderr
    assert "client_library.ClientError): return ConnectionError" in finished.stderr


def test_store_that_goes_down_during_the_run_ends_it_with_2(tmp_path):
    arguments = "switched://", "--import", "tests.testing.switched_store", "-k", "copy_keeps_the_bytes or glob"
    found = Report(*arguments, env={"STORE_IS_STOPPED": str(tmp_path / "stopped")})
    assert found.code == 2
    assert list(found.cases("failed")) == ["copy_keeps_the_bytes"]


def test_x_stops_at_the_first_failure():
    found = Report("notruncate://", "memory://", *SCHEMES, "-x", "-k", f"{SOUND} or {KNOWN} or glob")
    assert found.code == 1
    assert found.results[-1]["case"] == KNOWN
    assert len(found.cases("failed")) == 1


def test_known_failure_does_not_fail_the_run_or_stop_it(tmp_path):
    (known := tmp_path / "known.txt").write_bytes(f"\ufeff{KNOWN}  # later\r\n\r\n{SOUND}\r\nmistyped\r\n".encode())
    options = "--known-failures", known, "-x", "--junit", tmp_path / "junit.xml", "--json"
    finished = check(*BROKEN, *options, "-k", f"{SOUND} or {KNOWN} or glob_caret")
    assert finished.returncode == 0
    outcomes = [(result["outcome"], result["known"]) for result in json.loads(finished.stdout)["results"]]
    assert outcomes == [("passed", False), ("failed", True), ("passed", False)]
    assert f"the known failure {SOUND} passes now" in finished.stderr
    assert "'mistyped' is not the name of a case" in finished.stderr
    (suite,) = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (suite.get("failures"), suite.get("skipped")) == ("0", "1")


def test_failure_that_is_not_known_fails_the_run(tmp_path):
    (known := tmp_path / "known.txt").write_text(KNOWN)
    finished = check(*BROKEN, "--known-failures", known, "-k", f"{KNOWN} or overwrite_with_nothing")
    assert finished.returncode == 1
    assert f"FAILED {KNOWN}" not in finished.stdout
    assert finished.stdout.endswith("1 failed, 1 known\n")


def test_known_failure_is_an_expected_failure_in_pytest(tmp_path):
    (tmp_path / "known.txt").write_text("glob_caret_negates_a_set")
    source = """
        import tffs.testing
        from tffs.plugins.memory import Memory

        class Blind(Memory):
            def scan(self, prefix):
                return [entry for entry in super().scan(prefix) if entry[0].endswith("/")]

        test_compliance = tffs.testing.suite("blind://", plugin=Blind, known_failures="known.txt")
    """
    last = run_pytest(tmp_path, source, "-k", "negates").splitlines()[-1]
    assert last.startswith("1 failed")
    assert "1 xfailed" in last
