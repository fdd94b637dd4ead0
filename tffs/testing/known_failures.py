"""The file in which a project lists the cases that it knows to fail, so that its CI fails only on new ones."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tffs.errors import cause_of
from tffs.testing.spec import catalog
from tffs.testing.spec.outcomes import FAILED, PASSED, Result


def read(path: str | os.PathLike[str] | None) -> frozenset[str]:
    """The names in the file, which has one on each line. A `#` starts a comment."""
    if path is None:
        return frozenset()
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise ValueError(f"cannot read the known failures in {path}: {cause_of(error)}") from None
    return frozenset(name for line in lines if (name := line.partition("#")[0].strip()))


def outdated(known: Collection[str], results: Sequence[Result]) -> Iterator[str]:
    """A remark on each name that can be taken out of the file."""
    names = {case.name for case in catalog.all_cases()}
    for name in sorted(known):
        outcomes = {result.outcome for result in results if result.case == name}
        if name not in names:
            yield f"the known failure {name!r} is not the name of a case"
        elif PASSED in outcomes and FAILED not in outcomes:
            yield f"the known failure {name} passes now"
