"""The reference and the guide agree with the compliance suite."""

import collections
import re

from tests.support.documents import blocks_in, text_of
from tests.testing.checking import SCHEMES, check, run_pytest
from tests.testing.faults import all_faults
from tffs.testing.spec import catalog

MANUAL = text_of("docs/reference/compliance.md")
GUIDE = "docs/guides/check-a-scheme.md"


def test_each_of_tensorflows_checks_has_one_counterpart():
    counterparts = [case for case in catalog.all_cases() if case.row]
    assert len(counterparts) == len({case.row for case in counterparts}) == 104
    assert {case.area for case in counterparts} == {"contract"}
    assert "with 104 C++ cases" in MANUAL


def test_areas_have_the_stated_number_of_cases():
    stated = {area: int(count) for area, count in re.findall(r"^\| `(\w+)` \| (\d+) \|", MANUAL, re.MULTILINE)}
    assert stated == collections.Counter(case.area for case in catalog.all_cases())


def test_stated_number_of_broken_plugins_is_true():
    assert f"tested on {len(all_faults())} plugins" in MANUAL


def test_example_of_a_failure_is_what_the_command_prints():
    (example,) = blocks_in("text", GUIDE)
    assert example in check("notruncate://", *SCHEMES, "-k", "overwrite_with_less").stdout


def test_example_for_pytest_runs(tmp_path):
    (example,) = blocks_in("python", GUIDE)
    assert run_pytest(tmp_path, example, "-k", "negates").splitlines()[-1].startswith("2 passed")
