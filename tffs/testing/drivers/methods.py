"""Calling a plugin's own methods, for the promises in `tffs.base` that TensorFlow's operations cannot reach cheaply."""

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import Any

from tffs.base import Stat
from tffs.core import paths
from tffs.core.calls import layer
from tffs.core.calls.backend import Backend
from tffs.core.dirs import listing
from tffs.errors import Code, StatusError
from tffs.testing.faults import interception
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.sandbox import MIB, Sandbox, show


class Methods:
    """Calls get tffs's deadline, retries and status codes, and none of its checks. Paths are those of the sandbox."""

    def __init__(
        self, fs: Sandbox, interceptor: interception.Interceptor = interception.passing, **policy: Any
    ) -> None:
        self._fs, self._operations = fs, interception.operations_of(fs.root)
        self._backend = Backend(self._operations.scheme, *interception.layered(fs.root, interceptor, **policy))
        self.plugin = layer.unwrap(self._backend.plugin)
        self._completed: list[object] = []
        self._root = self.key("")

    def key(self, path: str) -> str:
        """The path as the plugin gets it."""
        return self._operations.locate(self._fs.uri(path))[1]

    def defines(self, name: str) -> bool:
        return self._backend.defines(name)

    def call(self, name: str, *arguments: object, on: object = None, then: Callable[[Any], Any] | None = None) -> Any:
        """Call a method of the plugin, or of `on`, which it has opened. `then` consumes a result that may be lazy.

        Bytes are passed as a file. A method that is missing or declines ends the case as skipped.
        """
        if not (self.defines(name) if on is None else hasattr(on, name)):
            raise UnseenError(f"the plugin has no {name}()")
        self._fs.note(f"the plugin's {name}({', '.join(map(self._show, arguments))})")
        method = getattr(self._backend.plugin if on is None else on, name)

        def attempt() -> Any:
            result = method(*(io.BytesIO(each) if isinstance(each, bytes) else each for each in arguments))
            return then(result) if then else result

        try:
            result = self._backend.change("check", self._root, attempt)
        except StatusError as error:
            if error.code is Code.UNIMPLEMENTED:
                raise UnseenError(f"the plugin's {name}() declines: {error}") from None
            raise
        if name == "complete":
            self._completed.append(on)
        return result

    def _show(self, argument: object) -> str:
        return show(argument.removeprefix(f"{self._root}/") if isinstance(argument, str) else argument)

    def stat(self, path: str) -> Stat:
        stat: Stat = self.call("stat", self.key(path))
        return stat

    def read(self, path: str, offset: int, size: int) -> tuple[bytes, Stat | None]:
        """One request, by the method that tffs would choose. It may come back short, and without a `Stat`."""
        buffer, reader = memoryview(bytearray(size)), None
        with contextlib.suppress(UnseenError):
            reader = self.call("open_reader", self.key(path))
        self._fs.note(f"the plugin's read({path!r}, {offset}, {size})")
        try:
            count, stat = self._backend.read(self.key(path), offset, buffer, reader)
        finally:
            if reader is not None:
                self.call("close", on=reader)
        return bytes(buffer[:count]), stat

    def listing(self, path: str, limit: int | None = None) -> dict[str, Stat | None]:
        """The names in a directory, each with its `Stat` if the plugin gives one. It may stop at `limit` keys."""
        if self._fs.traits.flat:
            self._fs.note(f"the plugin's listing of {path or '.'!r}")
            prefix = paths.as_prefix(self.key(path))
            return listing.entries(prefix, listing.list_keys(self._backend, prefix, delimited=True, limit=limit)[0])
        entries = self.call("listdir", self.key(path), then=list)
        pairs = ((entry, None) if isinstance(entry, str) else entry for entry in entries)
        return {name.rstrip("/"): stat for name, stat in pairs if name.rstrip("/") not in paths.UNREACHABLE}

    def write(self, path: str, content: bytes) -> Any:
        """Create or replace a file, and return what the plugin says of it."""
        try:
            writer = self.call("open_writer", self.key(path), False)
        except UnseenError:
            return self.call("put" if self._fs.traits.flat else "write", self.key(path), content)
        offset, view = 0, memoryview(content)
        try:
            while offset < len(content) and (count := self.call("write_at", offset, view[offset:], on=writer)):
                offset += count
            self.call("flush", False, on=writer)
        finally:
            self.call("close", on=writer)
        return None

    @contextlib.contextmanager
    def upload(self, path: str) -> Iterator[object]:
        """An upload that is aborted at the end of the block, unless it was completed."""
        upload = self.call("start_upload", self.key(path))
        try:
            yield upload
        finally:
            if not any(upload is each for each in self._completed):
                with contextlib.suppress(StatusError, UnseenError):
                    self.call("abort", on=upload)


def needs_uploads(fs: Sandbox) -> None:
    """End the case as skipped, unless the plugin has uploads in parts that the suite can afford to fill."""
    if not (methods := Methods(fs)).defines("start_upload"):
        raise UnseenError("the plugin has no start_upload()")
    if methods.plugin.part_size > fs.traits.part_size:
        raise UnseenError(f"the plugin's parts are larger than {fs.traits.part_size // MIB} MiB")


def expect_the_same_file(given: Stat | None, stat: Stat, source: str) -> None:
    """Readers and the cache compare these, and take a difference for a change of the file."""
    if given and (given.is_dir or given.size != stat.size or len({given.version, stat.version} - {None}) > 1):
        raise MismatchError(f"{source} to agree with stat(), which gives {stat}", str(given))
