"""The list of cases, and how a module adds to it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

from tffs.testing.spec.sandbox import Sandbox, Tree

# In the order of a run: what is basic comes first, so that the first failure is the plainest.
AREAS = (
    "contract",
    "reads",
    "writes",
    "names",
    "safety",
    "freshness",
    "glob",
    "agreement",
    "reference",
    "methods",
    "races",
    "disk",
    "workloads",
    "model",
    "scale",
    "cost",
    "errors",
    "faults",
    "process",
)

Body = Callable[[Sandbox], None]


@dataclass(frozen=True)
class Case:
    name: str
    area: str
    rule: str
    body: Body
    row: str | None = None
    """The check of TensorFlow's own plugin suite that this one covers."""
    reads: Tree | None = None
    """Files that the case only reads. Cases that name the same tree share one copy of it."""
    any_data: bool = False
    """Whether it can instead run on whatever a read-only scheme holds."""
    ends_process: bool = False
    """Whether the exit of the process, which follows the body, is part of the case."""


_cases: dict[str, Case] = {}


def case(
    rule: str,
    *,
    name: str | None = None,
    row: str | None = None,
    reads: Tree | None = None,
    any_data: bool = False,
    ends_process: bool = False,
) -> Callable[[Body], Body]:
    """Add a function as a case of the area that its module is named for."""

    def add(body: Body) -> Body:
        area = body.__module__.rpartition(".")[2]
        new = Case(name or body.__name__, area, rule, body, row, reads, any_data, ends_process)
        if _cases.setdefault(new.name, new) is not new:
            raise ValueError(f"two cases are named {new.name}")
        return body

    return add


def all_cases() -> list[Case]:
    for area in AREAS:
        importlib.import_module(f"tffs.testing.cases.{area}")
    return sorted(_cases.values(), key=lambda found: AREAS.index(found.area))
