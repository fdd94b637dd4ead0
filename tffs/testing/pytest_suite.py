"""The suite as a parametrized pytest test."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pytest

from tffs.errors import redact_uri
from tffs.testing import known_failures
from tffs.testing.run.runner import Runner
from tffs.testing.run.settings import RunSettings, UnusableError
from tffs.testing.spec import catalog
from tffs.testing.spec.outcomes import FAILED, PASSED, Result


@dataclass
class _Run:
    runner: Runner
    known: frozenset[str]
    obstacle: str | None = None
    results: list[Result] = field(default_factory=list)

    def judge(self, case: catalog.Case) -> None:
        try:
            result = None if self.obstacle else self.runner.run(case)
        except UnusableError as error:
            result, self.obstacle = None, f"{redact_uri(self.runner.uri)}: {error}"
        if result is None:
            pytest.fail(str(self.obstacle), pytrace=False)
        self.results.append(result)
        if result.outcome == FAILED and case.name in self.known:
            pytest.xfail("a known failure")
        if result.outcome == FAILED:
            pytest.fail(result.message, pytrace=False)
        if result.outcome != PASSED:
            pytest.skip(f"{result.outcome}: {result.message}")

    def close(self) -> None:
        self.runner.close()
        for warning in (*self.runner.warnings, *known_failures.outdated(self.known, self.results)):
            warnings.warn(f"tffs {warning}", stacklevel=1)
        # A share of the cases, as under -k or xdist, may well hold none that can pass.
        outcomes = [result.outcome for result in self.results]
        if len(outcomes) == len(catalog.all_cases()) and not {PASSED, FAILED} & set(outcomes):
            pytest.fail(f"{redact_uri(self.runner.uri)}: no case passed", pytrace=False)


def build(
    uris: Sequence[str], fixture: str | None, settings: RunSettings, known_failures_file: str | os.PathLike[str] | None
) -> Callable[..., None]:
    if bool(uris) == bool(fixture):
        raise TypeError("suite() takes either URIs or the name of a fixture that gives one")
    known = known_failures.read(known_failures_file)
    runs: dict[str, _Run] = {}
    targets = [pytest.param(uri, id=redact_uri(uri)) for uri in uris] or [pytest.param(None, id=fixture)]

    @pytest.mark.parametrize("tffs_case", catalog.all_cases(), ids=lambda case: f"{case.area}-{case.name}")
    @pytest.mark.parametrize("tffs_uri", targets)
    def test(request: pytest.FixtureRequest, tffs_uri: str | None, tffs_case: catalog.Case) -> None:
        uri = tffs_uri or request.getfixturevalue(str(fixture))
        if not isinstance(uri, str) or not uri:
            pytest.fail(f"the fixture {fixture} must give a URI, and gave {uri!r}", pytrace=False)
        if uri not in runs:
            runs[uri] = _Run(Runner(uri, settings), known)
            # Finalizers run last to first, so the directory goes while the fixture's server is still up.
            request.node.getparent(pytest.Module).addfinalizer(lambda: runs.pop(uri).close())
        runs[uri].judge(tffs_case)

    return test
