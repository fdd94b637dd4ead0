"""What real directories and flat keys have in common: opening files, and the questions that both answer."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from tffs.base import Filesystem, ObjectStore, Stat
from tffs.core import paths
from tffs.core.budget import AHEAD_SHARE, Buffer
from tffs.core.calls import tasks
from tffs.core.calls.backend import Backend, PathRoot
from tffs.core.read.ahead import FIRST_REQUEST, PlannedRange
from tffs.core.read.handle import HandleReader, open_file
from tffs.core.read.pinned import RangeSource
from tffs.core.read.ranged import RangeReader
from tffs.core.write.spool import Spool
from tffs.core.write.writer import BufferedWriter
from tffs.errors import Code, StatusError

T = TypeVar("T")
U = TypeVar("U")

Listing = dict[str, Stat | None]
"""The names in a directory, each with its `Stat` if that came for free."""

DIRECTORY = Stat(is_dir=True)
NO_PARENT = "the parent directory does not exist; `tf.io.gfile.makedirs` creates a directory with its parents"
ABSENT = Code.NOT_FOUND, Code.FAILED_PRECONDITION
"""How a path fails that is missing, or that lies below a file."""

_PIECE = 4 << 20
_LARGEST_RANGE = 32 << 20


def missing(what: str = "no such file or directory") -> StatusError:
    return StatusError(Code.NOT_FOUND, what)


def wrong_kind(what: str, number: int | None = None) -> StatusError:
    """`number` is the errno. `etils.epath` looks in `what` for "is a directory", "not a directory" and "not empty"."""
    error = StatusError(Code.FAILED_PRECONDITION, what)
    error.errno = number
    return error


class UndeletedError(StatusError):
    """Part of a tree remains."""

    def __init__(self, first: StatusError, files: int, dirs: int) -> None:
        super().__init__(first.code, f"{files} files and {dirs} directories remain: {first}")
        self.undeleted_files, self.undeleted_dirs = files, dirs


def unless(codes: Code | tuple[Code, ...], function: Callable[..., T], *arguments: Any) -> T | None:
    """The function's result, or None if it fails with one of `codes`."""
    try:
        return function(*arguments)
    except StatusError as error:
        if error.code not in (codes if isinstance(codes, tuple) else (codes,)):
            raise
        return None


def outcome(function: Callable[..., T], *arguments: Any) -> T | StatusError:
    """The function's result or its failure, for when that matters only in some cases."""
    try:
        return function(*arguments)
    except StatusError as error:
        if error.code is Code.CANCELLED:
            raise
        return error


def value(result: T | StatusError) -> T:
    if isinstance(result, StatusError):
        raise result
    return result


class Replacement(Protocol):
    """A writer whose `close` publishes, and whose `discard` leaves the file as it was."""

    def append(self, data: memoryview) -> None: ...

    def close(self) -> None: ...

    def discard(self) -> None: ...


class Store(ABC):
    """TensorFlow's view of one plugin, by cleaned path."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.plugin = backend.plugin
        root = backend.policy.root
        if isinstance(root, PathRoot) and issubclass(backend.kind, Filesystem) and not backend.remote:
            root = root.absolute
        root = paths.without_scheme(root) if "://" in root else root
        self.root = root.rstrip("/") if self.plugin.raw_paths else paths.clean(root)

    @abstractmethod
    def stat(self, path: str) -> Stat: ...

    @abstractmethod
    def probe_directory(self, path: str) -> tuple[bool, Listing | None]:
        """Whether `path` is a directory, and its listing if that came for free."""

    @abstractmethod
    def children(self, path: str) -> Listing: ...

    @abstractmethod
    def candidates(self, path: str, start: str) -> Listing:
        """At least the entries whose names begin with `start`, or none if `path` is no directory."""

    def descendants(self, path: str, start: str, depth: int) -> list[str] | None:
        """The relative paths of `depth` names that begin with `start`, if one small listing gives them all."""
        return None

    @abstractmethod
    def open_writer(self, path: str, append: bool) -> BufferedWriter: ...

    @abstractmethod
    def open_replacement(self, path: str, is_checked: bool) -> Replacement:
        """Begin a new content, which takes the place of the old only when it is whole.

        `is_checked` says that the caller has just seen that the path can hold a file.
        """

    @abstractmethod
    def create_dir(self, path: str) -> None: ...

    @abstractmethod
    def create_dirs(self, path: str) -> None: ...

    @abstractmethod
    def delete_file(self, path: str) -> None: ...

    @abstractmethod
    def delete_dir(self, path: str) -> None: ...

    @abstractmethod
    def delete_tree(self, path: str) -> None: ...

    @abstractmethod
    def rename(self, source: str, target: str) -> None: ...

    @abstractmethod
    def copy(self, source: str, target: str) -> None: ...

    @abstractmethod
    def _check_readable(self, path: str, found: Stat | None) -> Stat:
        """Return what the plugin found at `path` if it is a file. Otherwise raise the reason."""

    def is_top(self, path: str) -> bool:
        """Whether `path` is a directory that tffs never creates, moves or removes."""
        return path == self.root

    def is_link(self, path: str) -> bool:
        return False

    def find(self, path: str) -> Stat | None:
        """What the plugin has at exactly `path`."""
        return unless(Code.NOT_FOUND, self.backend.stat, path)

    def each(self, function: Callable[[T], U], items: Iterable[T]) -> list[U]:
        return tasks.each(function, items, self.backend.width)

    def together(self, *functions: Callable[[], Any]) -> list[Any]:
        """Ask several things in one round trip."""
        return self.each(lambda function: function(), functions)

    def change(self, method: str, *arguments: str, size: int = 0, already: Code | None = None) -> None:
        """Call a plugin method that changes its last path."""
        function = getattr(self.plugin, method)
        self.backend.change(method, arguments[-1], function, *arguments, size=size, already=already)

    def move(self, source: str, target: str, moving: Stat, replacing: Stat | None) -> bool:
        """Call the plugin's `rename`, with the time that a copy would get, since some stores rename by copying."""
        attempts = 0

        def rename() -> None:
            nonlocal attempts
            attempts += 1
            self.plugin.rename(source, target)

        size = 0 if moving.is_dir else moving.size
        self.backend.change("rename", target, rename, size=size, already=Code.NOT_FOUND, also=[source])
        # A repeated rename that finds no source has worked, unless somebody else removed the source in between.
        if attempts > 1 and (size or moving.version or moving.mtime):
            found = self.find(target)
            is_the_old_one = found == replacing and found != moving and bool(found and (found.version or found.mtime))
            if not found or is_the_old_one or not (moving.is_dir or found.size == moving.size):
                raise StatusError(Code.ABORTED, "the source or the target was changed by somebody else meanwhile")
        return True

    def try_to_remove(self, method: str, path: str) -> StatusError | None:
        """The reason why `path` remains, if it does."""
        failure = outcome(self.change, method, path)
        return failure if failure and failure.code is not Code.NOT_FOUND else None

    def shortcut(self, method: str, *arguments: str, size: int = 0, already: Code | None = None) -> bool:
        """As `change`, for an optional method. False means that the long way is needed."""
        try:
            if is_defined := self.backend.defines(method):
                self.change(method, *arguments, size=size, already=already)
        except StatusError as error:
            if error.code is not Code.UNIMPLEMENTED:
                raise
            return False
        return is_defined

    def open_reader(self, path: str) -> tuple[RangeReader | HandleReader, Stat]:
        """A reader that goes to the store, whether or not the path is cached."""
        buffer = Buffer.within_budget(FIRST_REQUEST, AHEAD_SHARE) if self.opens_by_reading(path) else None
        stat, first = self.look_up(path, buffer)
        if (file := open_file(self.backend, path)) is not None:
            return HandleReader(self.backend, path, file, stat), stat
        source = RangeSource(self.backend, path, stat, first)
        source.may_fetch_whole = True
        return RangeReader(source), stat

    def opens_by_reading(self, path: str) -> bool:
        """Whether one request should fetch the version of a file and its start together."""
        backend = self.backend
        return backend.reports_version and backend.remote and not backend.holds_files and not self.is_top(path)

    def look_up(self, path: str, buffer: Buffer | None = None) -> tuple[Stat, PlannedRange | None]:
        """The `Stat` of a file that is to be read. Given a `buffer`, it comes with the start of the file."""
        if not buffer:
            return self._check_readable(path, self.find(path)), None
        count, found = unless(Code.NOT_FOUND, self.backend.read, path, 0, buffer.view) or (0, None)
        return self._check_readable(path, found), PlannedRange(0, count, buffer, None) if count else None

    def read_range(self, path: str, offset: int, size: int) -> tuple[bytes, Stat | None] | None:
        """A range of a file and its version, by one request. None if the reply is not plainly that."""
        backend = self.backend
        if backend.holds_files or not (backend.reports_version or issubclass(backend.kind, ObjectStore)):
            return None
        if self.is_top(path) or not 0 < size <= _LARGEST_RANGE:
            return None
        buffer = memoryview(bytearray(size))
        count, stat = unless(ABSENT, backend.read, path, offset, buffer) or (0, None)
        is_whole = count == size or (count and stat and offset + count == stat.size)
        return (bytes(buffer[:count]), stat) if is_whole and not (stat and stat.is_dir) else None

    def pieces(self, path: str) -> Iterator[memoryview]:
        """A file's content. Each piece is valid until the next is asked for."""
        reader, stat = self.open_reader(path)
        try:
            buffer = memoryview(bytearray(min(max(stat.size + 1, FIRST_REQUEST), _PIECE)))
            offset, count = 0, len(buffer)
            while count == len(buffer):
                count = reader.fill(offset, buffer)
                offset += count
                if count:
                    yield buffer[:count]
        finally:
            reader.cleanup()

    def download(self, path: str) -> Spool:
        spool = Spool()
        for piece in self.pieces(path):
            spool.append(piece)
        return spool


def write_all(writer: BufferedWriter, pieces: Iterable[bytes | memoryview]) -> None:
    """Write and close, or discard the writer if anything fails."""
    try:
        for piece in pieces:
            writer.append(piece)
        writer.close()
    except BaseException:
        outcome(writer.discard)
        raise


def check_rename_target(source: str, target: str, is_dir: bool, found: Stat | None, has_entries: bool) -> None:
    if is_dir and target.startswith(paths.as_prefix(source)):
        raise StatusError(Code.INVALID_ARGUMENT, "a directory cannot move into itself")
    if found and found.is_dir != is_dir:
        if found.is_dir:
            raise wrong_kind("the target is a directory", errno.EISDIR)
        raise wrong_kind("the target is not a directory", errno.ENOTDIR)
    if has_entries:
        raise wrong_kind(
            "the target is a directory that is not empty. To finish a rename that stopped halfway, rename each file "
            "that is left in the source with overwrite=True, and then remove the source",
            errno.ENOTEMPTY,
        )
