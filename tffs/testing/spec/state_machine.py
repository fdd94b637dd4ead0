"""The Hypothesis state machine that gives a scheme and the reference model the same operations."""

import contextlib
import tempfile
import time
import uuid
from collections.abc import Iterator
from typing import Any

import hypothesis
from hypothesis import configuration, stateful, strategies

from tffs.errors import Code, StatusError
from tffs.testing.spec.outcomes import MismatchError, UnsupportedError
from tffs.testing.spec.reference_model import NoParentError, Reference, RefusedError
from tffs.testing.spec.sandbox import Sandbox, describe, show

_STEPS = 25
_SHRINK_SECONDS = 60

Call = tuple[Any, ...]
"""The name of an operation, and its arguments."""

Place = tuple[str, int, str]
"""A kind of path that exists, an index into those, and what to add. Purely random paths would nearly all be missing."""


def _places(*choices: tuple[str, str]) -> strategies.SearchStrategy[Place]:
    return strategies.sampled_from([(kind, index, addition) for index in range(6) for kind, addition in choices])


_FILE, _DIRECTORY = ("file", ""), ("directory", "")
_NEW = [("directory", name) for name in ("b", "ab", "a.b", "a")]
_mostly_file = _places(*[_FILE] * 4, _DIRECTORY, _NEW[0])
_mostly_directory = _places(*[_DIRECTORY] * 4, _FILE, _NEW[0])
_mostly_new = _places(*_NEW, _FILE, _FILE, _DIRECTORY, ("directory", "b/a"), ("file", "a"))
_content = strategies.sampled_from([b"x", b"", b"yy", b"\0zzz"])
_pattern = strategies.sampled_from(["*", "a*", "*/*", "a/*", "*/a?", "?/*/*", "*/b"])

_START: list[Call] = [("write", "a", b""), ("makedirs", "ab/ab"), ("write", "ab/a", b"one")]
_END: Call = ("list_and_read_everything",)


class _Trial:
    """One sequence of calls, in a directory of its own."""

    def __init__(self, parent: Sandbox) -> None:
        parent.steps.clear()
        parent.makedirs(name := uuid.uuid4().hex[:8])
        self.model = Reference()
        self.calls: list[Call] = []
        self.failure: MismatchError | None = None
        self._fs = Sandbox(parent.driver, parent.uri(name), parent.settings, parent.traits, parent.note)

    def apply(self, *call: Any) -> None:
        self.calls.append(call)
        try:
            try:
                self._compare(*call)
            except StatusError as error:
                if error.code is not Code.UNIMPLEMENTED:
                    raise MismatchError(f"OK from {self._fs.steps[-1]}", describe(error)) from None
        except UnsupportedError:
            pass  # The model has not changed either.
        except MismatchError as error:
            self.failure, error.steps = error, list(map(_spell, self.calls))
            raise
        finally:
            self._fs.release()

    def _compare(self, operation: str, *arguments: Any) -> None:
        fs, after = self._fs, Reference(self.model.tree)
        if (operation,) == _END:
            return fs.expect_tree(self.model.tree)
        if operation == "glob":
            return fs.expect_matches(arguments[0], self.model.matches(*arguments))
        try:
            expected = getattr(after, operation)(*arguments)
        except RefusedError as refusal:
            may_deviate = fs.traits.flat and isinstance(refusal, NoParentError)
            if not may_deviate and fs.status(getattr(fs, operation), *arguments) is Code.OK:
                raise MismatchError(f"an error from {_spell(self.calls[-1])}", "OK") from None
            return None
        got = getattr(fs, operation)(*arguments)
        if operation == "stat":
            got = "a directory" if got.is_dir else got.size
        fs.expect(got, expected, f"the result of {_spell(self.calls[-1])}")
        self.model = after
        return None


def _spell(call: Call) -> str:
    return f"{call[0]}({', '.join(map(show, call[1:]))})"


class _Machine(stateful.RuleBasedStateMachine):
    def __init__(self, trial: _Trial) -> None:
        super().__init__()
        self._trial = trial

    def _path(self, place: Place) -> str:
        (kind, index, addition), model = place, self._trial.model
        known = sorted(filter(model.is_file if kind == "file" else model.is_dir, model.tree))
        if kind == "directory" and addition:
            known.insert(0, "")
        return "/".join(filter(None, [known[index % len(known)] if known else "", addition])) or "a"

    @stateful.initialize()
    def begin(self) -> None:
        for call in _START:
            self._trial.apply(*call)

    @stateful.rule(operation=strategies.sampled_from(["write", "append"]), place=_mostly_new, content=_content)
    def write(self, operation: str, place: Place, content: bytes) -> None:
        self._trial.apply(operation, self._path(place), content)

    @stateful.rule(operation=strategies.sampled_from(["mkdir", "makedirs"]), place=_mostly_new)
    def make(self, operation: str, place: Place) -> None:
        self._trial.apply(operation, self._path(place))

    @stateful.rule(place=_mostly_file)
    def delete_file(self, place: Place) -> None:
        self.delete("remove", place)

    @stateful.rule(operation=strategies.sampled_from(["rmdir", "rmtree"]), place=_mostly_directory)
    def delete(self, operation: str, place: Place) -> None:
        self._trial.apply(operation, self._path(place))
        if not any(map(self._trial.model.is_file, self._trial.model.tree)):
            self.begin()  # In an empty tree, nearly every call would only fail.

    @stateful.rule(operation=strategies.sampled_from(["rename", "copy"]), source=_mostly_file, place=_mostly_new)
    def move(self, operation: str, source: Place, place: Place) -> None:
        if self._path(source) != self._path(place):  # Onto itself, success and an error are both right.
            self._trial.apply(operation, self._path(source), self._path(place))

    @stateful.rule(source=_mostly_directory, place=_mostly_new)
    def move_directory(self, source: Place, place: Place) -> None:
        self.move("rename", source, place)

    @stateful.rule(place=_mostly_file | _mostly_directory, pattern=_pattern)
    def ask(self, place: Place, pattern: str) -> None:
        path = self._path(place)
        self._trial.apply("stat", path)
        self._trial.apply("listdir" if self._trial.model.is_dir(path) else "read", path)
        self._trial.apply("glob", pattern)

    def teardown(self) -> None:
        if not self._trial.failure:
            self._trial.apply(*_END)


def _simpler(calls: list[Call]) -> Iterator[list[Call]]:
    """The sequence with some calls left out, or with one nested path moved to the top."""
    for width in (8, 4, 2, 1):
        for index in range(0, len(calls) - width, max(width // 2, 1)):
            yield calls[:index] + calls[index + width :]
    used = {item for call in calls if call[0] != "glob" for item in call[1:] if isinstance(item, str)}
    for path in sorted(path for path in used if "/" in path):
        fresh = next(name for name in map("p{}".format, range(len(used) + 1)) if name not in used)
        yield [tuple(fresh if item == path else item for item in call) for call in calls]


def _shortest(fs: Sandbox, trial: _Trial) -> _Trial:
    """Simplify for as long as the sequence still fails.

    Hypothesis's own shrinking works on its choices, whose meaning shifts with the tree. It takes hundreds of replays,
    which a remote store cannot afford, and often leaves needless calls in.
    """
    until, candidates = time.monotonic() + _SHRINK_SECONDS, _simpler(trial.calls)
    while time.monotonic() < until and (calls := next(candidates, None)):
        replay = _Trial(fs)
        with contextlib.suppress(MismatchError):
            for call in calls:
                replay.apply(*call)
        if replay.failure:
            trial, candidates = replay, _simpler(replay.calls)
    return trial


def explore(fs: Sandbox, sequences: int, seed: int) -> None:
    """Raise the mismatch of the shortest failing sequence that can be found."""
    trials: list[_Trial] = []

    @hypothesis.seed(seed)
    def new_machine() -> _Machine:
        trials.append(_Trial(fs))
        return _Machine(trials[-1])

    settings = hypothesis.settings(
        max_examples=sequences,
        stateful_step_count=_STEPS,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    with tempfile.TemporaryDirectory() as home:
        configuration.set_hypothesis_home_dir(home)  # Or it leaves its caches in the user's working directory.
        try:
            stateful.run_state_machine_as_test(new_machine, settings=settings)  # type: ignore[arg-type, no-untyped-call, unused-ignore]
        except Exception:
            if not (failed := [trial for trial in trials if trial.failure]):
                raise
            raise _shortest(fs, failed[0]).failure or AssertionError from None
        finally:
            configuration.set_hypothesis_home_dir(None)
