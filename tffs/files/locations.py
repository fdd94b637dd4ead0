"""One interface for a path on a scheme and a path on this machine. Names are literal, and failures are `OSError`s."""

import contextlib
import errno
import functools
import io
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from typing import Any

from tffs.base import ObjectStore, Stat
from tffs.core import paths
from tffs.core.calls import tasks
from tffs.core.calls.layer import unwrap
from tffs.core.operations import Operations, abilities
from tffs.errors import redact_uri
from tffs.files.os_errors import ABSENT, as_os_errors
from tffs.files.reading import FileReader
from tffs.files.writing import Draft
from tffs.schemes import lookup

_URI = re.compile(r"[A-Za-z][A-Za-z0-9.+_-]*://")


def locate(path: str | os.PathLike[str]) -> "Location":
    """The location of a URI or of a local path."""
    text = os.fsdecode(path)
    if text.startswith("file://") or not _URI.match(text):
        return LocalLocation(text.removeprefix("file://"))
    return SchemeLocation(text, lookup.binding_of(text).operations)


def temporary_name() -> str:
    return f".tffs-{uuid.uuid4().hex}.tmp"


class Location(ABC):
    """A place that may hold a file or a directory."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __str__(self) -> str:
        return redact_uri(self.path)

    @property
    @abstractmethod
    def name(self) -> str:
        """The last name of the path. It is empty for a root."""

    @property
    @abstractmethod
    def parent(self) -> "Location": ...

    @abstractmethod
    def __truediv__(self, relative: str) -> "Location": ...

    @abstractmethod
    def canonical(self) -> str:
        """A spelling that is the same for every way of writing this location."""

    @abstractmethod
    def stat(self) -> Stat: ...

    def find(self) -> Stat | None:
        """As `stat`, but None if nothing is there. Any other failure still raises."""
        try:
            return self.stat()
        except ABSENT:
            return None

    @abstractmethod
    def children(self) -> dict[str, Stat]:
        """The entries of a directory, sorted. Each name is a single one, and never `.` or `..`."""

    @abstractmethod
    def open(self) -> io.BufferedReader: ...

    @abstractmethod
    def create(self) -> Draft:
        """Begin a new content for the file. Missing parents are made."""

    @abstractmethod
    def makedirs(self) -> None: ...


class LocalLocation(Location):
    @property
    def name(self) -> str:
        return os.path.basename(os.path.abspath(self.path))

    @property
    def parent(self) -> "LocalLocation":
        return LocalLocation(os.path.dirname(os.path.abspath(self.path)))

    def __truediv__(self, relative: str) -> "LocalLocation":
        return LocalLocation(os.path.join(self.path, relative) if relative else self.path)

    def canonical(self) -> str:
        return os.path.realpath(self.path)

    def stat(self) -> Stat:
        found, is_dir = os.stat(self.path), os.path.isdir(self.path)
        return Stat(size=0 if is_dir else found.st_size, is_dir=is_dir, mtime=found.st_mtime)

    def children(self) -> dict[str, Stat]:
        return {name: (self / name).find() or Stat() for name in sorted(os.listdir(self.path))}

    def open(self) -> io.BufferedReader:
        return open(self.path, "rb")

    def create(self) -> Draft:
        if os.path.exists(self.path) and not os.path.isfile(self.path):  # A device or a pipe must not be replaced.
            device = open(self.path, "wb")  # noqa: SIM115 (the draft closes it)
            return Draft(str(self), device.write, device.close, device.close)
        target = self.canonical()
        os.makedirs(os.path.dirname(target), exist_ok=True)
        file = open(os.path.join(os.path.dirname(target), temporary_name()), "xb")  # noqa: SIM115 (likewise)
        with contextlib.suppress(OSError):
            shutil.copymode(target, file.name)

        def publish() -> None:
            file.close()
            os.replace(file.name, target)

        def discard() -> None:
            os.remove(file.name)
            file.close()

        return Draft(str(self), file.write, publish, discard)

    def makedirs(self) -> None:
        os.makedirs(self.path, exist_ok=True)


class SchemeLocation(Location):
    """A URI with the operations of its scheme, which are an `Operations` or the object behind raw tables."""

    def __init__(self, uri: str, operations: Any) -> None:
        super().__init__(uri)
        self.operations = operations

    def call(self, operation: str, *others: "Location") -> Any:
        """Run one of the scheme's operations on this URI."""
        with as_os_errors(self.path):
            if not hasattr(self.operations, operation):
                raise NotImplementedError(f"this filesystem has no {operation}()")
            return getattr(self.operations, operation)(self.path, *(other.path for other in others))

    @functools.cached_property
    def _plugin(self) -> Any:
        """None for raw tables."""
        with as_os_errors(self.path):
            return unwrap(self.operations.store.plugin) if isinstance(self.operations, Operations) else None

    @property
    def name(self) -> str:
        path = self.path.partition("://")[2]
        if self._plugin is not None and self._plugin.raw_paths:
            path = path.partition("?")[0]
        return paths.clean(path).rpartition("/")[2]

    @property
    def parent(self) -> "SchemeLocation":
        scheme, _, path = self.path.partition("://")
        return SchemeLocation(f"{scheme}://{paths.parent(path.rstrip('/'))}", self.operations)

    def __truediv__(self, relative: str) -> "SchemeLocation":
        separator = "/" if relative and not self.path.endswith("/") else ""
        return SchemeLocation(self.path + separator + relative, self.operations)

    def canonical(self) -> str:
        scheme, _, path = self.path.partition("://")
        return f"{scheme}://{paths.clean(path)}"

    def stat(self) -> Stat:
        stat: Stat = self.call("stat")
        return stat

    def children(self) -> dict[str, Stat]:
        if self._plugin is not None:
            listing = self.call("get_children_with_stats")
        else:
            listing = dict.fromkeys(name.rstrip("/") for name in self.call("get_children"))
        for name in listing:
            if name in paths.UNREACHABLE or "/" in name or "\0" in name:
                raise OSError(errno.EINVAL, f"the store lists {name!r}, which is not the name of a file", str(self))
        unknown = [name for name, stat in listing.items() if stat is None]
        # A broken link has no `stat`. It is listed as an empty file, and reading it fails.
        found = tasks.each(lambda name: (self / name).find() or Stat(), unknown)
        return dict(sorted((listing | dict(zip(unknown, found, strict=True))).items()))

    def open(self) -> FileReader:
        reader = self.call("new_random_access_file")
        # Directly after an open, `stat` costs no request and describes the version that was opened.
        return FileReader(self.path, reader, self.stat)

    def create(self) -> Draft:
        if isinstance(self._plugin, ObjectStore):  # An object keeps its old content until its writer is closed.
            return self._draft(self.call("new_writable_file"))
        if (found := self.find()) and found.is_dir:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(self))
        # Opening a file in a real directory empties it, so the bytes go to another name first.
        written = self.parent / temporary_name() if self._can_rename() else self
        draft = self._draft(written._open_writer("new_writable_file"))

        def publish() -> None:
            draft.publish()
            if written is not self:
                written.call("rename_file", self)

        def discard() -> None:
            draft.discard()
            written.call("delete_file")

        return Draft(str(self), draft.write, publish, discard)

    def append(self) -> Draft:
        return self._draft(self._open_writer("new_appendable_file"))

    def shares_object_store(self, other: Location) -> bool:
        """Whether both are in one object store, which copies without a download and leaves a target whole."""
        return getattr(other, "operations", None) is self.operations and isinstance(self._plugin, ObjectStore)

    def _can_rename(self) -> bool:
        if self._plugin is None:
            return hasattr(self.operations, "rename_file")
        return not self._plugin.raw_paths and abilities(self._plugin)["rename"] is None

    def _open_writer(self, operation: str) -> Any:
        try:
            return self.call(operation)
        except FileNotFoundError:
            self.parent.makedirs()
            return self.call(operation)

    def _draft(self, writer: Any) -> Draft:
        def write(data: memoryview) -> None:
            with as_os_errors(self.path):
                writer.append(bytes(data) if self._plugin is None else data)  # A raw writer may keep it.

        def publish() -> None:
            with as_os_errors(self.path):
                writer.close()
                if hasattr(writer, "cleanup"):
                    writer.cleanup()

        def discard() -> None:
            # A writer of raw tables may have no `discard`. Its `cleanup` could publish, so that is not called either.
            if hasattr(writer, "discard"):
                writer.discard()

        return Draft(str(self), write, publish, discard)

    def makedirs(self) -> None:
        self.call("recursively_create_dir")
