"""The Hypothesis state machine that gives a scheme and the reference model the same operations."""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import hypothesis
from hypothesis import configuration, stateful, strategies

from tffs.errors import Code, StatusError
from tffs.testing.outcomes import MismatchError, UnsupportedError
from tffs.testing.reference import NoParentError, Reference, RefusedError
from tffs.testing.storage import Storage, describe, show

_STEPS = 25
_SHRINK_SECONDS = 30

# An index into the paths that exist, and what to add to that path. Purely random paths would nearly always be missing.
Place = tuple[int, str]
_index = strategies.integers(0, 30)
_known = strategies.tuples(_index, strategies.sampled_from(["", "", "", "a"]))
_new = strategies.tuples(_index, strategies.sampled_from(["a", "ab", "a.b", "b", "a/b", ""]))
_content = strategies.sampled_from([b"x", b"", b"yy", b"\0zzz"])
_pattern = strategies.sampled_from(["*", "a*", "*/*", "a/*", "*/a?", "?/*/*", "*/b"])


class _EnoughError(BaseException):
    """Stops Hypothesis, which on a slow store would shrink for minutes."""


class _Search:
    def __init__(self, fs: Storage) -> None:
        self.fs = fs
        self.numbers = itertools.count()
        self.shortest: MismatchError | None = None
        self.until = float("inf")

    def found(self, failure: MismatchError) -> None:
        if not self.shortest or len(failure.steps or ()) <= len(self.shortest.steps or ()):
            self.shortest = failure
        self.until = min(self.until, time.monotonic() + _SHRINK_SECONDS)


class _Machine(stateful.RuleBasedStateMachine):
    def __init__(self, search: _Search) -> None:
        super().__init__()
        if time.monotonic() > search.until:
            raise _EnoughError
        self._search, self._model, self._failed = search, Reference(), False
        self._sequence: list[str] = []
        search.fs.steps.clear()
        search.fs.makedirs(name := str(next(search.numbers)))
        self._fs = Storage(search.fs.driver, search.fs.uri(name), search.fs.traits, search.fs.note)

    def _path(self, place: Place) -> str:
        index, addition = place
        known = sorted(self._model.tree)
        if addition and index % 8 != 7:  # Now and then, go below a file.
            known = ["", *filter(self._model.is_dir, known)]
        return "/".join(filter(None, [known[index % len(known)] if known else "", addition])) or "a"

    @contextlib.contextmanager
    def _step(self, operation: str, *arguments: object) -> Iterator[None]:
        self._sequence.append(f"{operation}({', '.join(map(show, arguments))})")
        try:
            try:
                yield
            except StatusError as error:
                if error.code is Code.UNIMPLEMENTED:
                    raise UnsupportedError from None
                raise MismatchError(f"OK from {self._fs.steps[-1]}", describe(error)) from None
        except UnsupportedError:
            self._sequence.pop()
        except MismatchError as error:
            self._failed, error.steps = True, self._sequence
            self._search.found(error)
            raise
        finally:
            self._fs.release()

    def _both(self, operation: str, *arguments: Any) -> None:
        """The model goes first, on a copy that is kept only if the scheme can do the operation."""
        after = Reference()
        after.tree = dict(self._model.tree)
        try:
            expected = getattr(after, operation)(*arguments)
        except RefusedError as refusal:
            if not (isinstance(refusal, NoParentError) and self._fs.traits.flat):
                with self._step(operation, *arguments):
                    if self._fs.status(getattr(self._fs, operation), *arguments) is Code.OK:
                        raise MismatchError(f"an error from {self._sequence[-1]}", "OK") from None
            return
        with self._step(operation, *arguments):
            self._fs.expect(getattr(self._fs, operation)(*arguments), expected, f"the result of {self._sequence[-1]}")
            self._model = after

    @stateful.initialize(files=strategies.lists(strategies.sampled_from(["a", "ab/a", "b/a/b"]), unique=True))
    def begin(self, files: list[str]) -> None:
        for path in files:
            if "/" in path:
                self._both("makedirs", path.rpartition("/")[0])
            self._both("write", path, path.encode())

    @stateful.rule(operation=strategies.sampled_from(["write", "append"]), place=_new | _known, content=_content)
    def write(self, operation: str, place: Place, content: bytes) -> None:
        self._both(operation, self._path(place), content)

    @stateful.rule(operation=strategies.sampled_from(["mkdir", "makedirs"]), place=_new)
    def make(self, operation: str, place: Place) -> None:
        self._both(operation, self._path(place))

    @stateful.rule(operation=strategies.sampled_from(["remove", "rmdir", "rmtree"]), place=_known)
    def delete(self, operation: str, place: Place) -> None:
        self._both(operation, self._path(place))

    @stateful.rule(operation=strategies.sampled_from(["rename", "copy"]), source=_known, place=_new)
    def move(self, operation: str, source: Place, place: Place) -> None:
        # Onto itself, success and an error are both right.
        if self._path(source) != self._path(place):
            self._both(operation, self._path(source), self._path(place))

    @stateful.rule(place=_known, pattern=_pattern)
    def ask(self, place: Place, pattern: str) -> None:
        path = self._path(place)
        self._both("listdir" if self._model.is_dir(path) else "read", path)
        if path in self._model.tree:
            with self._step("stat", path):
                stat = self._fs.stat(path)
                size = len(self._model.read(path)) if self._model.is_file(path) else None
                self._fs.expect(None if stat.is_dir else stat.size, size, "the length, or None for a directory,")
        with self._step("glob", pattern):
            self._fs.expect_matches(pattern, self._model.matches(pattern))

    def teardown(self) -> None:
        if not self._failed:
            with self._step("list and read everything"):
                self._fs.expect_tree(self._model.tree)


def explore(fs: Storage, sequences: int, seed: int) -> None:
    """Raise the mismatch of the shortest failing sequence that was found."""
    search = _Search(fs)
    settings = hypothesis.settings(
        max_examples=sequences,
        stateful_step_count=_STEPS,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    with tempfile.TemporaryDirectory() as home:
        configuration.set_hypothesis_home_dir(home)  # Or it leaves its caches in the user's working directory.
        try:
            factory = hypothesis.seed(seed)(lambda: _Machine(search))
            stateful.run_state_machine_as_test(factory, settings=settings)  # type: ignore[no-untyped-call]
        except (Exception, _EnoughError):
            if not search.shortest:
                raise
        finally:
            configuration.set_hypothesis_home_dir(None)
    if search.shortest:
        raise search.shortest
