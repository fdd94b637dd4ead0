"""Reading from a file that the plugin holds open."""

import time

from tffs.base import Reader
from tffs.core.calls import recent_replies
from tffs.core.calls.backend import Backend
from tffs.core.read.ahead import AHEAD_SHARE, Buffer
from tffs.core.read.source import checked_count

_STEP = 4 << 20
_LONG_WAIT = 1e-3
_NOTHING = memoryview(b"")


class HandleReader:
    """Reads go straight to the file, until a run of them keeps waiting, for the store or for a busy thread's GIL.

    Then each request fetches as much as the run has read, and serves several of TensorFlow's.
    """

    def __init__(self, backend: Backend, path: str, file: Reader) -> None:
        self._backend, self._path, self._file = backend, path, file
        # Threads may race on these two, which only steer.
        self._run = 0, 0
        self._is_slow = False
        self._ahead: tuple[int, memoryview, Buffer | None] = 0, _NOTHING, None

    def fill(self, offset: int, buffer: memoryview) -> int:
        recent_replies.drop()
        start = self._run[0] if offset == self._run[1] else offset
        count = 0
        while count < len(buffer) and (got := self._read_some(offset + count, buffer[count:], offset - start)):
            count += got
        self._run = start, offset + count
        return count

    def _read_some(self, offset: int, buffer: memoryview, run: int) -> int:
        start, data, _ = self._ahead
        if not start <= offset < start + len(data):
            self._ahead = 0, _NOTHING, None
            size = min(run, _STEP)
            own = Buffer.within_budget(size, AHEAD_SHARE) if self._is_slow and size > len(buffer) else None
            if not own and not self._backend.remote:
                return self._request(offset, buffer)
            # A remote request may outlive this call, so it gets memory of its own.
            target = own.view if own else memoryview(bytearray(min(len(buffer), _STEP)))
            start, data = offset, target[: self._request(offset, target)]
            if own:
                self._ahead = start, data, own
        wanted = data[offset - start : offset - start + len(buffer)]
        buffer[: len(wanted)] = wanted
        return len(wanted)

    def _request(self, offset: int, target: memoryview) -> int:
        def read() -> int:
            return checked_count(self._file.read_into(offset, target), len(target))

        before = time.perf_counter() - time.thread_time()
        count = self._backend.request("read", self._path, read, size=len(target), moved=int)
        self._is_slow = time.perf_counter() - time.thread_time() - before > _LONG_WAIT
        return count

    def cleanup(self) -> None:
        recent_replies.drop()
        self._ahead = 0, _NOTHING, None
        if self._backend.remote:
            self._backend.start(self._file.close)
        else:
            self._file.close()
