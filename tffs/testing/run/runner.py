"""Running cases on one URI in a worker process, which is replaced when it hangs or dies."""

import contextlib
import time
import uuid
from typing import Any

from tffs.errors import redact_uri
from tffs.testing.faults import outage
from tffs.testing.run.channel import Worker
from tffs.testing.run.settings import RunSettings, UnusableError
from tffs.testing.spec.catalog import Case
from tffs.testing.spec.outcomes import FAILED, PASSED, Result, explain
from tffs.testing.spec.sandbox import below

_START_SECONDS = 300.0
_GRACE_SECONDS = 3.0
_SHORTEST_LIMIT = 3.0


class _LostError(Exception):
    """The worker hung or died."""


class Runner:
    """Call `close` at the end, whatever has happened: it removes the directory."""

    def __init__(self, uri: str, settings: RunSettings, command: str = "check") -> None:
        self.uri, self.settings = uri, settings
        self.refusal: str | None = None
        """Why the scheme is read-only, if it is."""
        self.warnings: list[str] = []
        self._name = f"tffs-{command}-{uuid.uuid4().hex[:16]}"
        self._worker: Worker | None = None
        self._busy = self._store_is_stopped = False
        self._dirty = self._has_run = False
        self._parents: list[str] | None = None
        self._steps: list[str] = []
        self._hung_operations: set[str] = set()
        self._slowest_step = 0.0

    def start(self) -> None:
        if self._worker:
            return
        try:
            self._connect()
            self._dirty = True
            # A store that is down may take a whole deadline to say so, and its own words are the better message.
            (self.refusal,) = self._ask("create", seconds=self.settings.timeout * 2)
        except _LostError as error:
            raise UnusableError(f"{self._steps[-1] if self._steps else 'starting'}: {error}") from None
        self._dirty = not self.refusal

    def run(self, case: Case) -> Result:
        self.start()
        self._has_run = True
        began = time.monotonic()
        try:
            outcome, message, can_go_on = self._ask("run", case.name)
            if not can_go_on:
                self._dismiss()
        except _LostError as error:
            expected = f"an answer to {self._steps[-1]}" if self._steps else "an answer"
            outcome, message = FAILED, explain(self._steps, expected, str(error), case.rule)
        if case.ends_process and outcome == PASSED:
            steps = [*self._steps, "(exit)"]
            if trouble := self._finish(judge_exit=True):
                outcome, message = FAILED, explain(steps, "the process to exit with code 0", trouble, case.rule)
        seconds = round(time.monotonic() - began, 3)
        return Result(case.name, redact_uri(self.uri), outcome, message, case.area, self.settings.driver, seconds)

    def measure(self, size: int, files: int) -> dict[str, Any]:
        """The figures of `tffs bench`."""
        self.start()
        self._has_run = True
        try:
            (figures,) = self._ask("measure", size, files)
        except _LostError as error:
            raise UnusableError(str(error)) from None
        return dict(figures)

    def close(self) -> None:
        if self._worker and self._busy:  # An interrupted case may finish, so that it leaves no upload half done.
            with contextlib.suppress(_LostError, UnusableError):
                self._await(until=time.monotonic() + _GRACE_SECONDS)
        self._finish(judge_exit=False)

    def _finish(self, judge_exit: bool) -> str | None:
        """Remove the directory and end the worker. Return what was wrong with its exit."""
        try:
            self._restart_store()
            if self._dirty or judge_exit:
                if not self._worker:
                    self._connect()
                (warning,) = self._ask("remove", seconds=self.settings.timeout * 4)
                self.warnings += filter(None, [warning])
        except (_LostError, UnusableError) as error:
            self.warnings.append(f"could not remove {redact_uri(below(self.uri, self._name))}: {error}")
        self._dirty = False
        worker, self._worker = self._worker, None
        if not worker:
            return None
        with contextlib.closing(worker):
            if not judge_exit:
                worker.send("remove")
                worker.wait(_GRACE_SECONDS)  # The plugin's exit handlers may have something to stop.
            elif (code := worker.wait(self.settings.timeout)) != 0:
                return ("a hang; " if code is None else "") + worker.autopsy(hung=code is None)
        return None

    def _dismiss(self) -> None:
        """End the worker and keep the directory. The next case starts a new worker."""
        if worker := self._worker:
            self._worker = None
            worker.close()

    def _restart_store(self) -> None:
        """A worker that hangs, dies or is interrupted during an outage leaves the store stopped."""
        if self._store_is_stopped and self.settings.start_store:
            self._store_is_stopped = False
            outage.run_command(self.settings.start_store)

    def _connect(self) -> None:
        self._restart_store()
        self._steps = []
        self._worker = Worker(self.uri, self.settings)
        self._busy = True
        self._worker.send("work", self._name, self._parents)
        self._await(seconds=_START_SECONDS)

    def _ask(self, *message: object, seconds: float | None = None) -> list[Any]:
        assert self._worker
        self._steps, self._busy = [], True
        self._worker.forget_output()
        self._worker.send(*message)
        return self._await(seconds=seconds)

    def _await(self, *, seconds: float | None = None, until: float | None = None) -> list[Any]:
        assert self._worker
        worker = self._worker
        while True:
            began = time.monotonic()
            limit = max(until - began, 0) if until else seconds or self._limit()
            try:
                if not limit:
                    raise TimeoutError
                kind, *content = worker.receive(limit)
            except TimeoutError:
                self._worker = None
                self._hung_operations.add(self._operation())
                raise _LostError(f"a hang: no answer in {limit:.3g} s; {worker.autopsy(hung=True)}") from None
            except EOFError:
                self._worker = None
                raise _LostError(f"a crash: {worker.autopsy(hung=False)}") from None
            if self._steps:
                self._slowest_step = max(self._slowest_step, time.monotonic() - began)
            if kind == "step":
                self._steps += content
                if content[0] in (outage.STOPPING, outage.STARTING):
                    self._store_is_stopped = content[0] == outage.STOPPING
            elif kind == "parents":
                self._parents = content[0]
            elif kind == "unusable":
                worker.wait(_GRACE_SECONDS)
                worker.close()
                self._worker, self._dirty = None, self._dirty and self._has_run
                raise UnusableError(content[0])
            else:
                self._busy = False
                return content

    def _operation(self) -> str:
        return self._steps[-1].partition("(")[0] if self._steps else ""

    def _limit(self) -> float:
        """An operation that has hung once gets less time, or a plugin that always hangs there would take hours."""
        if self._operation() and self._operation() in self._hung_operations:
            return min(self.settings.timeout, max(_SHORTEST_LIMIT, 10 * self._slowest_step))
        return self.settings.timeout
