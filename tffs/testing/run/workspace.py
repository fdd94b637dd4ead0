"""The directory that a run works in: making it, running a case in it, and removing it."""

import contextlib
import dataclasses
import functools
import time
import traceback
import uuid
from collections.abc import Callable

from tffs.base import ObjectStore
from tffs.errors import TRANSIENT, Code, StatusError, redact, redact_uri
from tffs.testing.drivers import Driver
from tffs.testing.faults import reachability
from tffs.testing.run import connect
from tffs.testing.run.settings import RunSettings, UnusableError
from tffs.testing.spec.catalog import Case
from tffs.testing.spec.outcomes import FAILED, PASSED, UNSUPPORTED, MismatchError, VerdictError, explain
from tffs.testing.spec.sandbox import MIB, Sandbox, Traits, below, describe

_REFUSALS = (Code.UNIMPLEMENTED, Code.PERMISSION_DENIED)
_PLUGIN_FAULTS = (Code.UNKNOWN, Code.INTERNAL)
_LARGEST_PART = 32 * MIB
_DEEPEST = 32
_ANNOUNCING_INTERVAL = 0.25


class Workspace:
    def __init__(
        self, driver: Driver, uri: str, settings: RunSettings, name: str, announce: Callable[[str], None]
    ) -> None:
        self._driver, self._uri, self._settings = driver, uri, settings
        self._name, self._announce = name, announce
        self._traits = Traits()
        self._shared: dict[int, str] = {}

    def _at(self, uri: str) -> Sandbox:
        return Sandbox(self._driver, uri, self._settings, self._traits, self._announce)

    def absent_parents(self) -> list[str]:
        """The URI and those above it that do not exist yet, nearest first. Making the directory will make them too."""
        absent, uri = [], self._uri.rstrip("/")
        while uri and not uri.endswith((":", ":/")) and _code(self._at(uri).exists, "") is Code.NOT_FOUND:
            absent.append(uri)
            uri = uri.rpartition("/")[0].rstrip("/")
        return absent

    def create(self) -> Traits:
        top = self._at(self._uri)
        try:
            plugin = connect.plugin_of(self._uri)
        except StatusError as error:
            raise UnusableError(describe(error)) from None
        if plugin:
            self._traits = Traits(remote=plugin.remote, raw_paths=plugin.raw_paths)
        if isinstance(plugin, ObjectStore):
            self._traits = dataclasses.replace(self._traits, flat=True, part_size=min(plugin.part_size, _LARGEST_PART))
        try:
            top.makedirs(self._name)
        except StatusError as error:
            if error.code in _REFUSALS:
                self._check_readable(top, error)
                self._traits = dataclasses.replace(self._traits, refusal=describe(error))
            elif error.code not in _PLUGIN_FAULTS or not plugin:  # A plugin's own fault is for the cases to report.
                raise UnusableError(f"cannot make a directory to work in: {describe(error)}") from None
            elif reason := reachability.why_unreachable(top, self._name):
                raise UnusableError(f"the store seems to be down, since every call fails: {reason}") from None
        except VerdictError as error:
            raise UnusableError(f"cannot make a directory to work in: {error}") from None
        if not plugin and not self._traits.refusal:
            creates_parents = _code(top.write, f"{self._name}/{uuid.uuid4().hex[:8]}/file", b"x") is Code.OK
            self._traits = dataclasses.replace(self._traits, flat=creates_parents)
            top.release()
        return self._traits

    def _check_readable(self, top: Sandbox, refusal: StatusError) -> None:
        try:
            with contextlib.suppress(VerdictError):
                top.exists("")
        except StatusError as error:
            if error.code not in _PLUGIN_FAULTS:
                raise UnusableError(f"cannot write, {describe(refusal)}, nor read, {describe(error)}") from None

    def run(self, case: Case) -> tuple[str, str, bool]:
        """The outcome, its message, and whether the next case can run in this process."""
        outcome, message = self._judge(case)
        # A new process can tell whether the store is down, or whether only this process has lost its connection.
        suspect = outcome == FAILED and any(code.name in message for code in reachability.SIGNS_OF_AN_OUTAGE)
        lost = suspect and reachability.why_unreachable(self._at(self._uri), "" if self._traits.refusal else self._name)
        return outcome, message, not lost

    def for_benchmark(self) -> Sandbox:
        """The directory, or a read-only scheme's data. Steps are announced rarely, since that takes time too."""
        announced = time.monotonic()

        def announce(step: str) -> None:
            nonlocal announced
            if time.monotonic() > announced + _ANNOUNCING_INTERVAL:
                announced = time.monotonic()
                self._announce(step)

        root = self._uri if self._traits.refusal else below(self._uri, self._name)
        return Sandbox(self._driver, root, self._settings, self._traits, announce)

    def _judge(self, case: Case) -> tuple[str, str]:
        if self._traits.refusal and not case.any_data:
            return UNSUPPORTED, f"the scheme is read-only: {self._traits.refusal}"
        storage = self._at(self._uri)
        try:
            try:
                if not self._traits.refusal and case.area != "reference":
                    self._enter(storage, case)
                case.body(storage)
            except StatusError as error:
                if error.code is Code.UNIMPLEMENTED:
                    return UNSUPPORTED, describe(error)
                raise MismatchError(f"OK from {storage.steps[-1]}", describe(error)) from None
        except MismatchError as error:
            return FAILED, explain(error.steps or storage.steps, error.expected, error.got, case.rule)
        except VerdictError as error:
            return error.outcome, str(error)
        except UnusableError:
            raise
        except Exception:
            return FAILED, explain(storage.steps, "no exception", redact(traceback.format_exc(-3).strip()), case.rule)
        finally:
            storage.release()
        return PASSED, ""

    def _enter(self, storage: Sandbox, case: Case) -> None:
        """Move `storage` to a new directory, or to the one that holds what the case reads."""
        if known := self._shared.get(id(case.reads)):
            storage.root = known
        else:
            storage.root = below(self._uri, f"{self._name}/{uuid.uuid4().hex[:8]}")
            # A plugin that gets one of these wrong should fail the cases about it, and not all of them.
            if _code(storage.mkdir, "") is not Code.OK:
                storage.makedirs("")
            storage.steps.clear()
            if case.reads is None:
                return
            storage.given(case.reads)
            self._shared[id(case.reads)] = storage.root
        storage.steps.clear()
        storage.note(f"(given {', '.join(case.reads or ())})")

    def remove(self, parents: list[str]) -> str | None:
        """Remove the directory, and the `parents` that were made for it. Return a warning if it remains."""
        if self._traits.refusal:
            return None
        top = self._at(self._uri)
        by_hand = functools.partial(_remove_by_hand, top, depth=_DEEPEST)
        # A listing that stops after one page needs more than one pass.
        for remove in (top.rmtree, by_hand, by_hand):
            _code(remove, self._name)
            # In an outage each further call would spend a whole retry budget.
            if (found := _code(top.exists, self._name)) is Code.NOT_FOUND or found in TRANSIENT:
                break
        if found is not Code.NOT_FOUND:
            return f"could not remove {redact_uri(top.uri(self._name))}"
        for parent in map(self._at, parents):
            # Somebody else may have begun to use it, and the plugin under test is not trusted to refuse then.
            with contextlib.suppress(StatusError, VerdictError):
                if not parent.listdir(""):
                    parent.rmdir("")
        return None


def _remove_by_hand(storage: Sandbox, path: str, depth: int) -> None:
    """Treat each path as a file and as a directory, since a faulty plugin may have made it both."""
    _code(storage.remove, path)
    with contextlib.suppress(StatusError, VerdictError):
        names = {name.rstrip("/").rpartition("/")[2] for name in (storage.listdir(path) if depth else ())}
        for name in names - {"", ".", ".."}:
            _remove_by_hand(storage, f"{path}/{name}", depth - 1)
    _code(storage.rmdir, path)


def _code(operation: Callable[..., object], *arguments: object) -> Code:
    try:
        operation(*arguments)
    except StatusError as error:
        return error.code
    except VerdictError:
        return Code.UNKNOWN
    return Code.OK
