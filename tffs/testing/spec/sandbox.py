"""What a case works with: one directory of a scheme, a log of its steps, and ways to say what it expects."""

import contextlib
import random
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from tffs.base import Stat
from tffs.errors import Code, StatusError, redact, redact_uri
from tffs.testing.drivers import Driver, ReadHandle, WriteHandle
from tffs.testing.run.settings import RunSettings
from tffs.testing.spec.outcomes import MismatchError, UnseenError, UnsupportedError

T = TypeVar("T")
U = TypeVar("U")

Tree = Mapping[str, bytes | None]
"""Relative paths, each with a file's content or None for a directory. Parents need not be named."""

KIB, MIB = 1 << 10, 1 << 20
STEP = 256 * KIB

_THREADS = 8
_MOST_READ = 256 * MIB

_brief = reprlib.Repr()
_brief.maxlist = _brief.maxtuple = 12
_brief.maxstring = _brief.maxother = 120


class Ranges(Protocol):
    """A file's right content, which may be too large to hold."""

    def __getitem__(self, part: slice, /) -> bytes: ...


@dataclass(frozen=True)
class Traits:
    """What is known of a scheme before the first case."""

    refusal: str | None = None
    """Why it cannot be written, if it cannot."""
    flat: bool = False
    """Whether it is an object store, and so may use their named deviations."""
    remote: bool = True
    raw_paths: bool = False
    part_size: int = 8 * MIB


def noise(size: int, seed: int = 0) -> bytes:
    """Bytes that differ at every offset, so that a misplaced range shows."""
    return random.Random(seed).randbytes(size)


def show(value: object) -> str:
    if isinstance(value, bytes):
        return repr(value) if len(value) <= 24 else f"<{len(value):,} bytes>"
    if isinstance(value, Code):
        return value.name
    return _brief.repr(value)


def describe(error: StatusError) -> str:
    return f"{error.code.name} ({redact(error.message)})"


def below(uri: str, path: str) -> str:
    return f"{uri}{'' if uri.endswith('/') else '/'}{path}" if path else uri


def with_parents(tree: Tree) -> dict[str, bytes | None]:
    parents = {path[:end]: None for path in tree for end, letter in enumerate(path) if letter == "/"}
    return dict(sorted({**parents, **tree}.items()))


class Sandbox:
    """Paths are relative to the case's directory. An error that the case does not expect fails it."""

    def __init__(
        self, driver: Driver, root: str, settings: RunSettings, traits: Traits, announce: Callable[[str], None]
    ) -> None:
        self.driver, self.root, self.settings, self.traits = driver, root, settings, traits
        self.steps: list[str] = []
        self.last_error: StatusError
        self._announce = announce
        self._files: list[LoggedFile] = []

    def uri(self, path: str) -> str:
        return below(self.root, path)

    def note(self, step: str) -> None:
        """Log a step before it is taken, so that it is known even if the process dies in it."""
        self.steps.append(step)
        self._announce(step)

    def quiet(self) -> "Sandbox":
        """The same directory with a log of its own, for work whose steps would bury those of the case."""
        return Sandbox(self.driver, self.root, self.settings, self.traits, lambda step: None)

    def release(self) -> None:
        while self._files:
            self._files.pop().drop()

    def call(self, slot: str, *paths: str, extra: Sequence[object] = ()) -> Any:
        self.note(f"{slot}({', '.join(repr(path or '.') for path in paths)})")
        return getattr(self.driver, slot)(*map(self.uri, paths), *extra)

    # One operation each.

    def open(self, path: str, step: int = STEP) -> "LoggedReader":
        self._files.append(reader := LoggedReader(self, path, self.call("new_random_access_file", path, extra=[step])))
        return reader

    def create(self, path: str, *, syncs: bool = False) -> "LoggedWriter":
        self._files.append(writer := LoggedWriter(self, path, self.call("new_writable_file", path, extra=[syncs])))
        return writer

    def extend(self, path: str) -> "LoggedWriter":
        self._files.append(writer := LoggedWriter(self, path, self.call("new_appendable_file", path)))
        return writer

    def map(self, path: str) -> bytes:
        return bytes(self.call("new_read_only_memory_region_from_file", path))

    def mkdir(self, path: str) -> None:
        self.call("create_dir", path)

    def makedirs(self, path: str) -> None:
        self.call("recursively_create_dir", path)

    def remove(self, path: str) -> None:
        self.call("delete_file", path)

    def rmdir(self, path: str) -> None:
        self.call("delete_dir", path)

    def rmtree(self, path: str) -> None:
        self.expect(self.call("delete_recursively", path), (0, 0), "the undeleted files and directories")

    def rename(self, source: str, target: str) -> None:
        self.call("rename_file", source, target)

    def copy(self, source: str, target: str) -> None:
        self.call("copy_file", source, target)

    def exists(self, path: str) -> None:
        self.call("path_exists", path)

    def all_exist(self, paths: Sequence[str], with_statuses: bool) -> tuple[bool, list[Code]]:
        self.note(f"paths_exist({show(list(paths))}, {'statuses' if with_statuses else 'NULL'})")
        return self.driver.paths_exist([self.uri(path) for path in paths], with_statuses)

    def stat(self, path: str) -> Stat:
        stat: Stat = self.call("stat", path)
        return stat

    def isdir(self, path: str) -> None:
        self.call("is_directory", path)

    def size(self, path: str) -> int:
        return int(self.call("get_file_size", path))

    def listdir(self, path: str) -> list[str]:
        return sorted(self.call("get_children", path))

    def glob(self, pattern: str) -> list[str]:
        self.note(f"get_matching_paths({pattern or '.'!r})")
        return sorted(self.driver.get_matching_paths(below(escape(self.root, self.traits), pattern)))

    # Several operations.

    def write(self, path: str, *pieces: bytes) -> None:
        self.create(path).finish(pieces)

    def append(self, path: str, *pieces: bytes) -> None:
        self.extend(path).finish(pieces)

    def replace(self, path: str, content: bytes, by: str = "rename") -> None:
        """Write under another name, and then `rename` or `copy` that."""
        self.write("replacement", content)
        self.call(f"{by}_file", "replacement", path)

    def read(self, path: str, step: int = MIB) -> bytes:
        """A whole file, read as `tf.io.read_file` does: until the plugin says that it has ended."""
        reader, content, code = self.open(path, step), bytearray(), Code.OK
        while code is Code.OK:
            if len(content) > _MOST_READ:
                raise MismatchError(f"{path!r} to end", f"over {_MOST_READ:,} bytes")
            data, code = reader.read(len(content), step)
            content += data
        reader.drop()
        return bytes(content)

    def given(self, tree: Tree) -> None:
        """Create and publish files and directories."""
        for path, content in with_parents(tree).items():
            if content is None:
                self.mkdir(path)
            else:
                self.write(path, *filter(None, [content]))

    def each(self, function: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """`map`, on several threads at once."""
        pool = ThreadPoolExecutor(_THREADS)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)

    def status(self, operation: Callable[..., object], *arguments: object) -> Code:
        """The code of an operation. UNIMPLEMENTED ends the case as unsupported."""
        try:
            operation(*arguments)
        except StatusError as error:
            if error.code is Code.UNIMPLEMENTED:
                raise UnsupportedError(describe(error)) from None
            self.last_error = error
            return error.code
        return Code.OK

    # Expectations.

    def needs(self, driver: str, reason: str) -> None:
        if self.driver.name != driver:
            raise UnseenError(f"needs the {driver} driver: {reason}")

    def expect(self, got: object, expected: object, what: str) -> None:
        if got == expected:
            return
        if isinstance(got, bytes) and isinstance(expected, bytes):
            raise MismatchError(f"{what} to be {show(expected)}", _byte_difference(got, expected))
        if isinstance(got, list) and isinstance(expected, list):
            raise MismatchError(f"{what} to be {show(expected)}", _list_difference(got, expected))
        raise MismatchError(f"{what} to be {show(expected)}", show(got))

    def expect_status(self, codes: Code | Sequence[Code], operation: Callable[..., object], *arguments: object) -> Code:
        codes = [codes] if isinstance(codes, Code) else codes
        first = len(self.steps)
        if (code := self.status(operation, *arguments)) not in codes:
            expected = f"{' or '.join(code.name for code in codes)} from {self.steps[-1 if code else first]}"
            raise MismatchError(expected, describe(self.last_error) if code else "OK")
        return code

    def expect_absent(self, path: str) -> None:
        self.expect_status(Code.NOT_FOUND, self.exists, path)

    def expect_content(self, path: str, content: bytes) -> None:
        self.expect(self.read(path), content, f"the content of {path!r}")

    def expect_listing(self, path: str, names: Iterable[str]) -> None:
        self.expect(self.listdir(path), sorted(names), f"the listing of {path or '.'!r}")

    def expect_matches(self, pattern: str, paths: Iterable[str]) -> None:
        found = self.glob(pattern)
        start = below(self.root, "x")[:-1]
        if strays := [uri for uri in found if not uri.startswith(start) and uri != self.root]:
            raise MismatchError(f"whole URIs that start with {redact_uri(start)}", show(redact_uri(strays[0])))
        self.expect([uri[len(start) :] for uri in found], sorted(paths), f"the matches of {pattern!r}")

    def expect_tree(self, tree: Tree) -> None:
        """The case's directory holds exactly this."""
        tree = with_parents(tree)
        for path, content in {"": None, **tree}.items():
            if content is None:
                split = (entry.rpartition("/") for entry in tree)
                self.expect_listing(path, [name for parent, _, name in split if parent == path])
            else:
                self.expect_content(path, content)


def escape(text: str, traits: Traits) -> str:
    """A pattern that matches exactly `text`."""
    return text if traits.raw_paths else "".join(f"\\{letter}" if letter in "*?[]\\" else letter for letter in text)


class LoggedFile:
    def __init__(self, storage: Sandbox, path: str, handle: ReadHandle | WriteHandle) -> None:
        self._storage, self._path = storage, path
        self._handle: Any = handle

    def _call(self, slot: str, *arguments: object) -> Any:
        self._storage.note(f"{slot}({', '.join(map(show, (self._path or '.', *arguments)))})")
        return getattr(self._handle, slot)(*arguments)

    def drop(self) -> None:
        if self._handle:
            with contextlib.suppress(UnseenError):
                self._call("cleanup")
            self._handle = None


class LoggedReader(LoggedFile):
    def read(self, offset: int, size: int) -> tuple[bytes, Code]:
        data, code = self._call("read", offset, size)
        if code is not (proper := Code.OK if len(data) == size else Code.OUT_OF_RANGE):
            raise MismatchError(f"{proper.name} with {len(data):,} of {size:,} bytes", code.name)
        return data, code

    def expect(self, offset: int, size: int, content: Ranges) -> None:
        """Reading a range gives that range of `content`."""
        what = f"the {size:,} bytes at offset {offset:,} of {self._path or '.'!r}"
        self._storage.expect(self.read(offset, size)[0], content[offset : offset + size], what)


class LoggedWriter(LoggedFile):
    def append(self, data: bytes) -> None:
        self._call("append", data)

    def tell(self) -> int:
        return int(self._call("tell"))

    def flush(self) -> None:
        self._call("flush")

    def sync(self) -> None:
        self._call("sync")

    def close(self) -> None:
        self._call("close")

    def finish(self, pieces: Iterable[bytes]) -> None:
        for piece in pieces:
            self.append(piece)
        self.close()
        self.drop()


def _byte_difference(got: bytes, expected: bytes) -> str:
    if expected.startswith(got):
        return f"{show(got)}, which lacks the last {len(expected) - len(got):,} bytes"
    if got.startswith(expected):
        return f"{show(got)}, with {len(got) - len(expected):,} bytes too many"
    offset = next(index for index, (one, other) in enumerate(zip(got, expected, strict=False)) if one != other)
    return f"{show(got)}, which differs from offset {offset:,}"


def _list_difference(got: list[Any], expected: list[Any]) -> str:
    def remarks() -> Iterator[str]:
        if lacking := [item for item in expected if item not in got]:
            yield f"lacks {show(lacking)}"
        if extra := [item for item in got if item not in expected]:
            yield f"also has {show(extra)}"
        if repeated := [item for item in expected if got.count(item) > expected.count(item)]:
            yield f"repeats {show(repeated)}"

    return ", which ".join(filter(None, [show(got), " and ".join(remarks())]))
