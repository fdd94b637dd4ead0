"""One path, on a scheme or on this machine. Names are literal, and failures are `OSError`s."""

import contextlib
import errno
import functools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tffs.base import Stat
from tffs.core import paths
from tffs.core.cache import access
from tffs.core.calls import changes, recent_replies, tasks
from tffs.core.dirs.flat import FlatDirectories
from tffs.core.dirs.store import Listing, Replacement, Store, outcome
from tffs.core.operations import Operations
from tffs.errors import RegistrationError, redact_uri
from tffs.files.os_errors import ABSENT, as_os_errors
from tffs.files.reading import ReadableFile
from tffs.files.writing import Draft, RawWriter
from tffs.schemes import lookup, registry

_URI = re.compile(r"([A-Za-z][A-Za-z0-9.+_-]*):(//|/|$)(.*)", re.DOTALL)


def locate(path: "str | bytes | os.PathLike[Any]") -> "Location":
    """The location of a URI or of a local path. `s3:/a`, as pathlib spells it, is a URI, and `./s3:/a` is not."""
    text = os.fsdecode(path)
    if match := _URI.match(text):
        scheme, slashes, rest = match.groups()
        if scheme == "file" and slashes:
            return _local(rest if slashes == "//" else f"/{rest}")
        try:
            return on_scheme(f"{scheme}://{rest}")
        except RegistrationError:
            if slashes == "//":
                raise
    return _local(text)


def on_scheme(uri: str) -> "Location":
    return Location(uri, uri, lookup.binding_of(uri).operations)


def _local(path: str) -> "Location":
    if not path:
        raise FileNotFoundError(errno.ENOENT, "the path is empty", path)
    # The core resolves `..` by the text alone, where the operating system would first follow a link.
    folder, name = os.path.split(path.rstrip("/") or "/")
    absolute = os.path.realpath(path) if name in paths.UNREACHABLE else os.path.join(os.path.realpath(folder), name)
    return Location(path, f"file://{absolute}", _this_machine())


@functools.cache
def _this_machine() -> Any:
    """The local plugin, apart from whatever the user has bound to `local://`."""
    return registry.prepare("file", "tffs.plugins.local:Local", {"retries": 0}, origin="built-in").operations


@dataclass(frozen=True)
class Location:
    """A place that may hold a file or a directory."""

    path: str
    """As the user wrote it."""
    uri: str
    operations: Any
    """An `Operations`, or the object behind raw tables."""
    may_use_cache: bool = True

    def __str__(self) -> str:
        return redact_uri(self.path)

    def __truediv__(self, relative: str) -> "Location":
        def joined(start: str) -> str:
            return f"{start}/{relative}" if relative and not start.endswith("/") else start + relative

        return Location(joined(self.path), joined(self.uri), self.operations, self.may_use_cache)

    def past_the_cache(self) -> "Location":
        """The same place, for work that would lose data if it went by an older version."""
        return replace(self, may_use_cache=False)

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("file://")

    @property
    def is_stream(self) -> bool:
        """Whether it is a pipe or a device on this machine, which can be read only once, from its start."""
        path = self.path
        return self.is_local and os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)

    @property
    def name(self) -> str:
        """The last name of the path. It is empty for a root."""
        path = paths.without_scheme(self.uri)
        if not self.is_local and self.store and self.store.plugin.raw_paths:
            path = path.partition("?")[0]
        return paths.clean(path).rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        above = paths.parent(paths.without_scheme(self.uri).rstrip("/"))
        uri = f"{paths.scheme_of(self.uri)}://{above}"
        return replace(self, path=(above or "/") if self.is_local else uri, uri=uri)

    # The way to the core.

    @property
    def store(self) -> Store | None:
        """None for raw tables."""
        with as_os_errors(self.path):
            return self.operations.store if isinstance(self.operations, Operations) else None

    @property
    def is_on_object_store(self) -> bool:
        return isinstance(self.store, FlatDirectories)

    @property
    def is_top(self) -> bool:
        """Whether it is a bucket or the root of a scheme, which tffs never creates or removes."""
        return bool((store := self.store) and store.is_top(self.operations.locate(self.uri)[1]))

    def call(self, operation: str, *others: "Location") -> Any:
        """Run one of the operations that TensorFlow would, on this URI."""
        with as_os_errors(self.path):
            if not hasattr(self.operations, operation):
                raise NotImplementedError(f"this filesystem has no {operation}()")
            return getattr(self.operations, operation)(self.uri, *(other.uri for other in others))

    @contextlib.contextmanager
    def in_store(self, *abilities: str) -> Iterator[tuple[Any, str]]:
        """The store and its path for this place. Naming abilities announces a change that needs them."""
        with as_os_errors(self.path):
            yield self.operations.changing(self.uri, *abilities) if abilities else self.operations.locate(self.uri)

    def canonical(self) -> str:
        """A spelling that is the same for every way of writing this location, through any scheme that leads there."""
        if not self.store:
            return f"{paths.scheme_of(self.uri)}://{paths.clean(paths.without_scheme(self.uri))}"
        with self.in_store() as (store, path):
            if store.backend.kind is _this_machine().store.backend.kind:
                return os.path.realpath(f"/{path}")
            if endpoint := store.plugin.__tffs_endpoint__(path):
                return f"{store.backend.kind.__name__} at {endpoint}/{path}"
            return f"{store.backend.scheme}://{path}"

    # Asking.

    def stat(self) -> Stat:
        if self.may_use_cache or not self.store:
            return self.call("stat")  # type: ignore[no-any-return]
        with self.in_store() as (store, path):
            return store.stat(path)  # type: ignore[no-any-return]

    def find(self) -> Stat | None:
        """As `stat`, but None if nothing is there. Any other failure still raises."""
        try:
            return self.stat()
        except ABSENT:
            return None

    def refuse_existing(self) -> None:
        if self.past_the_cache().find():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(self))

    def check_bucket(self) -> None:
        """Raise if this lies in a bucket that does not exist, also where the plugin only wraps another scheme."""
        if not self.store:
            return
        with self.in_store() as (store, path):
            depth = getattr(store.plugin, "bucket_depth", 0)
            failure: Any = None if depth or not path else outcome(store.backend.stat, path)
        if depth:
            names = paths.clean(paths.without_scheme(self.uri)).split("/")[: max(depth - paths.depth(store.root), 0)]
            with contextlib.suppress(PermissionError):  # Rights to one prefix do not include looking at the bucket.
                if not on_scheme(f"{paths.scheme_of(self.uri)}://{'/'.join(names)}").find():
                    raise FileNotFoundError(errno.ENOENT, f"the bucket of {self} does not exist")
        while isinstance(failure, BaseException) and not hasattr(failure, "tffs_code"):
            failure = failure.__cause__ or failure.__context__
        if isinstance(failure, FileNotFoundError):
            locate(failure.filename).check_bucket()

    def is_link(self) -> bool:
        if not self.store:
            return False
        with self.in_store() as (store, path):
            return path != store.root and bool(store.is_link(path))

    def children(self) -> dict[str, Stat]:
        """The entries of a directory, sorted. Each name is a single one, and never `.` or `..`."""
        listing: Listing
        if self.store:
            with self.in_store() as (store, path):
                listing, each = store.children(path), store.each
        else:
            listing, each = dict.fromkeys(name.rstrip("/") for name in self.call("get_children")), tasks.each
        for name in listing:
            if not paths.is_name(name):
                raise OSError(errno.EINVAL, f"the store lists {name!r}, which is not the name of a file", str(self))
        unknown = [name for name, stat in listing.items() if stat is None]
        found = each(lambda name: (self / name)._stat_as_listed(), unknown)
        return dict(sorted((listing | dict(zip(unknown, found, strict=True))).items()))

    def _stat_as_listed(self) -> Stat:
        """A link that leads nowhere has no `stat`. It is listed as an empty file, and reading it fails."""
        try:
            return self.find() or Stat()
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.EACCES) and self.is_link():
                return Stat()
            raise

    # Reading.

    def open(self) -> ReadableFile:
        if self.may_use_cache or not self.store:
            reader = self.call("new_random_access_file")
            # Directly after an open, `stat` costs no request and describes the version that was opened.
            return ReadableFile(self.path, reader, self.stat)
        with self.in_store() as (store, path):
            recent_replies.drop()
            reader, stat = store.open_reader(path)
        return ReadableFile(self.path, reader, lambda: stat)

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        """The file's content, or a slice of it. A slice with both ends given costs one request."""
        if self.store and end is not None and 0 <= (start or 0) < end:
            with self.in_store() as (store, path):
                as_of, first = changes.latest(), start or 0
                if reply := access.read_range(store, path, first, end - first):
                    # A plugin that wraps this scheme asks next which version it has read.
                    recent_replies.offer(store.backend, "stat", path, {path: reply[1]}, as_of)
                    return reply[0]
        with self.open() as file:
            first, last, _step = slice(start, end).indices(file.size)
            file.seek(first)
            return file.read() if end is None else file.read(max(last - first, 0))

    # Writing.

    def create(self, is_checked: bool = False) -> Draft:
        """Begin a new content for the file. Missing parents are made.

        `is_checked` says that a scan has just shown that no directory is here and no file above.
        """

        def begin() -> Any:
            if not self.store:
                return self._replace_in_raw_tables()
            with self.in_store("write") as (store, path):
                return store.open_replacement(path, is_checked)

        return self._draft(begin)

    def append(self) -> Draft:
        opened = functools.partial(self.call, "new_appendable_file")
        return self._draft(opened if self.store else lambda: RawWriter(opened()))

    def _draft(self, open_writer: Callable[[], Replacement]) -> Draft:
        try:
            return Draft(str(self), open_writer())
        except FileNotFoundError:
            self.parent.makedirs()
            return Draft(str(self), open_writer())

    def _replace_in_raw_tables(self) -> RawWriter:
        if (found := self.find()) and found.is_dir:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(self))
        written = self.parent / paths.temporary_name() if hasattr(self.operations, "rename_file") else self
        return RawWriter(
            written.call("new_writable_file"),
            after_close=lambda: written is self or written.call("rename_file", self),
            after_discard=lambda: written.call("delete_file"),
        )

    def makedirs(self) -> None:
        self.call("recursively_create_dir")
