"""What a copy, a move or a sync will do, worked out and checked before anything changes."""

import errno
from collections.abc import Iterable
from dataclasses import dataclass, field

from tffs.base import Stat
from tffs.core import paths
from tffs.core.calls import tasks
from tffs.files.locations import Location
from tffs.files.tree import walk


@dataclass(frozen=True)
class Step:
    """One file to copy, or one directory to make."""

    source: Location
    target: Location
    stat: Stat = field(compare=False)

    def __str__(self) -> str:
        return str(self.source)


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    problems: list[OSError] = field(default_factory=list)
    """What is already known to be impossible to copy. The rest is still copied."""

    def add(self, source: Location, target: Location, stat: Stat | None = None) -> "Plan":
        """Have `target` hold the file or the tree at `source`, which `stat` describes if it is given."""
        self.steps.append(step := Step(source, target, stat or source.stat()))
        if step.stat.is_dir:
            refuse_nesting(source, target)
            tree = walk(source)
            self.steps += [Step(source / path, target / path, found) for path, found in tree.entries.items()]
            self.problems += tree.problems.values()
        return self

    def add_each(self, source: Location, target: Location, names: Iterable[str]) -> "Plan":
        """As `add`, for some of a directory's entries."""
        for part in tasks.each(lambda name: Plan().add(source / name, target / name), names):
            self.steps += part.steps
            self.problems += part.problems
        return self

    def checked(self) -> list[Step]:
        """The steps that need doing. Raise if one of them would undo another.

        A directory with entries comes into being with them, so it needs no step.
        """
        named = {(step.source.canonical(), step.target.canonical()): step for step in self.steps}
        sources = {source for source, _ in named}
        parents = {parent for _, target in named for parent in paths.ancestors(target)}
        claimed: dict[str, Step] = {}
        for (source, target), step in named.items():
            if source == target:
                raise _refusal(step, "it cannot be copied onto itself")
            if step.stat.is_dir and target.startswith(f"{source}/"):
                raise _refusal(step, f"a directory cannot be copied into itself, {step.target}")
            if target in sources:
                raise _refusal(step, f"its target, {step.target}, is among the paths that are copied")
            other = claimed.setdefault(target, step)
            if other is not step and not (other.stat.is_dir and step.stat.is_dir):
                raise _refusal(step, f"it has the same target as {other.source}, which is {step.target}")
            if target in parents and not step.stat.is_dir:
                raise _refusal(step, f"its target, {step.target}, must be a directory for other files")
        return [step for target, step in claimed.items() if target not in parents]


def is_inside(inner: Location, outer: Location) -> bool:
    """Whether two locations are the same, or the first lies below the second."""
    return f"{inner.canonical()}/".startswith(f"{outer.canonical().removesuffix('/')}/")


def refuse_nesting(source: Location, target: Location) -> None:
    if is_inside(target, source):
        raise OSError(errno.EINVAL, f"a directory cannot be copied into itself, {target}", str(source))


def _refusal(step: Step, why: str) -> OSError:
    return OSError(errno.EINVAL, f"{why}; nothing was changed", str(step.source))
