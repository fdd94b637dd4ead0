"""Reading from a file that the plugin holds open."""

import time

from tffs.base import Reader, Stat
from tffs.core.budget import AHEAD_SHARE, Buffer
from tffs.core.calls import recent_replies
from tffs.core.calls.backend import Backend
from tffs.core.read.reader import FileReader
from tffs.core.read.versions import MARK_SIZE, Mark, check_growth, mark_of, replaced, same_version
from tffs.errors import Code, StatusError

_STEP = 4 << 20
_LONG_WAIT = 1e-3
_NOTHING = memoryview(b"")


def open_file(backend: Backend, path: str) -> Reader | None:
    """The plugin's open file, or None if it reads this one by ranges."""
    try:
        return backend.request("open", path, backend.plugin.open_reader, path) if backend.holds_files else None
    except StatusError as error:
        if error.code is not Code.UNIMPLEMENTED:
            raise
        return None


class HandleReader(FileReader):
    """Reads go straight to the file, until a run of them keeps waiting, for the store or for a busy thread's GIL.

    Then each request fetches as much as the run has read, and serves several of TensorFlow's.
    """

    def __init__(self, backend: Backend, path: str, file: Reader, stat: Stat) -> None:
        super().__init__(backend, path, stat)
        self._file = file
        self.requests = 0
        # Threads may race on these two, which only steer.
        self._run = 0, 0
        self._is_slow = False
        self._ahead: tuple[int, memoryview, Buffer | None] = 0, _NOTHING, None

    def _fill(self, offset: int, buffer: memoryview) -> int:
        start = self._run[0] if offset == self._run[1] else offset
        count = 0
        while count < len(buffer) and (got := self._read_some(offset + count, buffer[count:], offset - start)):
            self._mark = mark_of(offset + count, buffer[count : count + got])
            count += got
        self._run = start, offset + count
        return count

    def _move_to(self, told: Stat) -> None:
        if not self._reaches_past(told.size):
            return
        # The open file would be cut short. That is right only if it had that size, and has grown since.
        if told.size < self._stat.size:
            raise replaced()
        beyond = memoryview(bytearray(MARK_SIZE))
        mark = mark_of(told.size, beyond[: self._request(told.size, beyond)])
        self._close(self._open_if_grown(told, self._backend.stat(self._path), mark))

    def _reaches_past(self, size: int) -> bool:
        return self._request(size, memoryview(bytearray(1))) > 0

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
        before = time.perf_counter() - time.thread_time()
        try:
            count = self._backend.read(self._path, offset, target, self._file)[0]
        except StatusError as error:
            if error.code is not Code.ABORTED or not self._follow_growth():
                raise
            count = self._backend.read(self._path, offset, target, self._file)[0]
        finally:
            self.requests += 1
        self._is_slow = time.perf_counter() - time.thread_time() - before > _LONG_WAIT
        return count

    def _follow_growth(self) -> bool:
        """The plugin's reader has found its file changed. Open it again, and go on if it has only grown."""
        if same_version(self._stat, seen := self._backend.stat(self._path)):
            return False
        grown = self._open_if_grown(self._stat, seen, self._evidence())
        old, self._file, self._stat = self._file, grown, seen
        self._close(old)
        return True

    def _open_if_grown(self, known: Stat, seen: Stat, mark: Mark) -> Reader:
        """Open the file that now has this name. It must be longer than `known`, and hold the marked bytes."""
        backend, path = self._backend, self._path
        file: Reader = backend.request("open", path, backend.plugin.open_reader, path)
        try:
            check_growth(known, seen, lambda at, into: backend.read(path, at, into, file)[0], mark)
        except BaseException:
            self._close(file)
            raise
        return file

    def cleanup(self) -> None:
        recent_replies.drop()
        self._ahead = 0, _NOTHING, None
        self._close(self._file)

    def _close(self, file: Reader) -> None:
        if self._backend.remote:
            self._backend.start(file.close)
        else:
            file.close()
