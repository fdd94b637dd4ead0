"""How a case can end, and the exceptions that end it so."""

from collections.abc import Sequence
from dataclasses import dataclass

PASSED, FAILED, UNSUPPORTED, DEVIATION, SKIPPED = OUTCOMES = ("passed", "failed", "unsupported", "deviation", "skipped")

_FIRST_STEPS, _LAST_STEPS = 8, 22


@dataclass(frozen=True)
class Result:
    case: str
    uri: str
    outcome: str
    message: str
    area: str
    driver: str
    seconds: float
    known: bool = False
    """Whether it is a failure that the file of known failures names."""

    @property
    def is_new_failure(self) -> bool:
        return self.outcome == FAILED and not self.known


class VerdictError(Exception):
    """Ends a case with any outcome but `passed`."""

    outcome: str


class MismatchError(VerdictError):
    outcome = FAILED

    def __init__(self, expected: str, got: str, steps: Sequence[str] | None = None) -> None:
        """`steps` replaces those that the case has logged."""
        super().__init__(f"expected {expected}, got {got}")
        self.expected, self.got, self.steps = expected, got, steps


class UnsupportedError(VerdictError):
    """The plugin lacks the ability, and says so."""

    outcome = UNSUPPORTED


class DeviationError(VerdictError):
    """The plugin departs from TensorFlow's header in a way that the semantics name."""

    outcome = DEVIATION


class UnseenError(VerdictError):
    """This run cannot observe what the case is about."""

    outcome = SKIPPED


def explain(steps: Sequence[str], expected: str, got: str, rule: str) -> str:
    """The message of a failure."""
    lines = [f"{number:>4}. {step}" for number, step in enumerate(steps, 1)]
    if (hidden := len(lines) - _FIRST_STEPS - _LAST_STEPS) > 1:
        lines[_FIRST_STEPS:-_LAST_STEPS] = [f"      ({hidden} more steps)"]
    got = got.replace("\n", "\n          ")
    return "\n".join([f"expected: {expected}", f"got:      {got}", f"rule:     {rule}", "steps:", *lines])
