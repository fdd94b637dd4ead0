"""A second process on the same scheme, which stands for somebody else who uses the store."""

import contextlib
from typing import Any

from tffs.errors import Code, StatusError
from tffs.testing.drivers import Driver
from tffs.testing.run.channel import Channel, Worker
from tffs.testing.run.settings import RunSettings
from tffs.testing.spec.outcomes import MismatchError, UnseenError, VerdictError
from tffs.testing.spec.sandbox import Sandbox, Traits, show

_PULSE_SECONDS, _START_PULSES = 0.5, 600

_worker: Worker | None = None
_obstacle: str | None = None


def dismiss() -> None:
    if _worker:
        _worker.close()


def serve(channel: Channel, driver: Driver, settings: RunSettings) -> None:
    """The peer's side. Bytes travel as Latin-1."""
    with contextlib.suppress(EOFError):
        while True:
            root, operation, path, *pieces = channel.receive()
            storage = Sandbox(driver, root, settings, Traits(), lambda step: None)
            try:
                result = getattr(storage, operation)(path, *(piece.encode("latin-1") for piece in pieces))
                channel.send(Code.OK, result and result.decode("latin-1"))
            except StatusError as error:
                channel.send(error.code, error.message)
            except VerdictError as error:
                channel.send(Code.UNKNOWN, str(error))
            finally:
                storage.release()


class Peer:
    """Making one ends the case as skipped if the store is private to each process, as `memory://` is."""

    def __init__(self, storage: Sandbox) -> None:
        global _worker, _obstacle
        self._storage = storage
        if not _worker and not _obstacle:
            _worker = Worker(storage.root, storage.settings, own_group=False)
            _obstacle = self._meet(_worker)
            storage.steps.clear()
        if _obstacle:
            raise UnseenError(_obstacle)

    def _meet(self, worker: Worker) -> str | None:
        for _ in range(_START_PULSES):
            self._storage.note("(wait for a second process to start)")
            try:
                kind, *reason = worker.receive(_PULSE_SECONDS)
                break
            except TimeoutError:
                continue
            except EOFError:
                return "a second process dies as it starts"
        else:
            return "a second process does not start"
        if kind != "done":
            return f"a second process cannot use the scheme: {reason[0]}"
        worker.send("serve")
        self._storage.write("greeting", b"hello")
        code = self._storage.status(self._ask, "exists", "greeting")
        self._storage.remove("greeting")
        return f"a second process does not see this one's files ({code.name})" if code else None

    def _ask(self, operation: str, path: str, *pieces: bytes) -> Any:
        assert _worker
        self._storage.note(f"another process: {operation}({', '.join(map(show, (path, *pieces)))})")
        _worker.send(self._storage.root, operation, path, *(piece.decode("latin-1") for piece in pieces))
        try:
            code, result = _worker.receive()
        except EOFError:
            raise MismatchError("an answer from the other process", "its death") from None
        if code:
            raise StatusError(code, result)
        return result

    def write(self, path: str, content: bytes) -> None:
        self._ask("write", path, content)

    def append(self, path: str, content: bytes) -> None:
        self._ask("append", path, content)

    def remove(self, path: str) -> None:
        self._ask("remove", path)

    def read(self, path: str) -> bytes:
        return str(self._ask("read", path) or "").encode("latin-1")
