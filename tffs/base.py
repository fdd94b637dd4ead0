"""What a plugin author implements.

Subclass `Filesystem` if the store has real directories, or `ObjectStore` if it has flat keys. A plugin only does
I/O. Status codes, exact reads, glob, append, read-ahead, retries and deadlines come from tffs.

- A path is everything after `://`, cleaned: `demo://a//b/../c/` arrives as `a/c`, and the root as the empty string.
- To fail, raise an ordinary exception, or `StatusError` for an exact code. `FileNotFoundError` must mean that the
  path is absent, and nothing else. After `ConnectionError` or `TimeoutError` the call is made again.
- Methods are called from many threads at once. Any of them may be an `async def`, which runs on an event loop.
- What a plugin can do follows from the methods that it defines. A shortcut may raise `NotImplementedError`, before
  it has changed anything, to have tffs take the long way.
- Names like `__tffs_endpoint__` are optional hooks, spelled so that they cannot clash with a plugin's own names. They
  are found like any other attribute, on the class or on the instance.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol


@dataclass(frozen=True, kw_only=True, slots=True)
class Stat:
    """What is known about one file or directory."""

    size: int = 0
    is_dir: bool = False
    mtime: float = 0.0
    """Seconds since the epoch."""
    version: str | None = None
    """Any text that changes with the content, such as an ETag. Without it, size and mtime stand in."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Page:
    """One reply of a paged listing."""

    entries: Sequence[tuple[str, Stat]]
    """Whole keys. In a delimited listing, a group of keys is its common prefix, with the final slash."""
    token: str | None = None
    """What to pass to get the next page, or None on the last."""


class Reader(Protocol):
    """A file that is held open for reading. Many threads may read at once."""

    def read_into(self, offset: int, buffer: memoryview, /) -> int:
        """Put bytes from `offset` in `buffer` and return their count, which is 0 only at the end of the file.

        A reader that finds its file changed fails with ABORTED. tffs then opens it again, and goes on if it has grown.
        """

    def close(self) -> None:
        """Release the file."""


class Writer(Protocol):
    """A file that is held open for writing. One thread uses it at a time."""

    def write_at(self, offset: int, data: memoryview, /) -> int:
        """Store bytes at `offset`, which is where the last ones ended, and return their count.

        After a failure the same offset comes again. A writer that cannot go back to it must keep failing.
        """

    def flush(self, durable: bool, /) -> None:
        """Make the bytes visible to readers and, if `durable`, safe from a crash of the machine."""

    def close(self) -> None:
        """Release the file."""


class Upload(Protocol):
    """An object that is sent in parts, several at once. Any call may be repeated after a transient failure."""

    def put_part(self, index: int, data: BinaryIO, /) -> None:
        """Store part `index`, counted from 0. `data` is seekable."""

    def copy_part(self, index: int, source: str, offset: int, size: int, version: str | None, /) -> None:
        """Store a range of the key `source` as part `index`, and fail with ABORTED if it is not at `version`.

        Raise `NotImplementedError` to have tffs read the range and call `put_part`.
        """

    def complete(self, count: int, /) -> Stat | None:
        """Publish parts 0 to `count - 1` as the object, and return its `Stat` if the store's reply gives it.

        Without one, a writer that goes on after a flush knows its own object only by its size and its last bytes.
        """

    def abort(self) -> None:
        """Discard the parts, and leave the object as it was."""


class _Plugin:
    """What `Filesystem` and `ObjectStore` share."""

    remote: bool = True
    """Whether calls may be slow or stall. If not, they get no deadline, thread or read-ahead."""

    raw_paths: bool = False
    """Whether to get everything after `://` exactly as written. No path is then a pattern or has a parent."""

    __tffs_cache__: Mapping[str, Any] | None = None
    """Keywords of `tffs.cache`, to have all of the plugin's files cached. An empty mapping takes the defaults."""

    def stat(self, path: str, /) -> Stat:
        """Describe `path`, or raise `FileNotFoundError`. An `ObjectStore` is asked only about exact keys."""
        raise NotImplementedError("the plugin defines no stat()")

    def read(self, path: str, offset: int, size: int, /) -> bytes:
        """Return up to `size` bytes from `offset`, and none only at the end of the file. `size` is never 0."""
        raise NotImplementedError("the plugin defines no read()")

    def delete(self, path: str, /) -> None:
        """Remove one file."""
        raise NotImplementedError("the plugin defines no delete()")

    # Shortcuts.

    def read_into(self, path: str, offset: int, buffer: memoryview, /) -> tuple[int, Stat]:
        """Instead of `read`: fill `buffer`, and return the count and the `Stat` of the version that was read.

        One request then opens and reads a small file. The buffer may be TensorFlow's own, so tffs cannot walk away
        from this call: bound every wait by `tffs.io_timeout()`, and keep no reference to the buffer.
        """
        raise NotImplementedError

    def open_reader(self, path: str, /) -> Reader:
        """Instead of `read`: hold the file open. Reads then go straight to it, without read-ahead."""
        raise NotImplementedError

    def copy(self, source: str, target: str, /) -> None:
        """Copy one file inside the store, replacing `target`."""
        raise NotImplementedError

    def delete_tree(self, path: str, /) -> None:
        """Remove a directory and all below it."""
        raise NotImplementedError

    def translate_error(self, error: Exception, /) -> Exception:
        """Turn an exception of the store's client library into one that tffs knows.

        It also gets those of the constructor, and the plugin then has only the attributes that were set so far.
        """
        return error

    @classmethod
    def check_options(cls, options: dict[str, Any], /) -> None:
        """Raise if the keywords meant for the constructor are wrong. It runs in `register`, so it does no I/O."""

    def __tffs_endpoint__(self, path: str, /) -> str | None:
        """Text that differs whenever `path` could lead to another file, such as the server's URL.

        With it, processes share what they cache. It runs for each listed file, so it must not ask the store.
        """
        return None

    def __tffs_close__(self) -> None:
        """Release the connections: at exit, or when the scheme is unregistered or rebound and its files are closed.

        It is called once, after every other method has returned, and has five seconds. It is not called for a plugin
        that was given to `register` already built, nor in a forked child for the parent's plugin.
        """


class Filesystem(_Plugin):
    """A store with real directories.

    Read-only: `stat`, `read` and `listdir`. Writable: also `write`, `delete`, `mkdir`, `rmdir` and `rename`.
    tffs checks what exists, and of which kind, before it asks for a change.
    """

    def listdir(self, path: str, /) -> Iterable[str | tuple[str, Stat]]:
        """The bare names in a directory. Giving each with its `Stat` saves requests in glob and walk."""
        raise NotImplementedError("the plugin defines no listdir()")

    def write(self, path: str, data: BinaryIO, /) -> None:
        """Create or replace a file with all of `data`, which is seekable."""
        raise NotImplementedError("the plugin defines no write()")

    def mkdir(self, path: str, /) -> None:
        """Create one directory, whose parent exists."""
        raise NotImplementedError("the plugin defines no mkdir()")

    def rmdir(self, path: str, /) -> None:
        """Remove one empty directory."""
        raise NotImplementedError("the plugin defines no rmdir()")

    def rename(self, source: str, target: str, /) -> None:
        """Move a file or a directory, replacing a file at `target`. TensorFlow trusts this to be atomic."""
        raise NotImplementedError("the plugin defines no rename()")

    def is_link(self, path: str, /) -> bool:
        """Whether `path` is a symbolic link. A store that has links must say, or deleting a tree follows them."""
        return False

    # Shortcuts.

    def open_writer(self, path: str, append: bool, /) -> Writer:
        """Instead of `write`: create the file, empty it unless `append`, and hold it open."""
        raise NotImplementedError

    def __tffs_links__(self, directory: str, /) -> Iterable[tuple[str, bool]]:
        """Each name in a directory, and whether it is a link. It saves requests where `is_link` lists the parent."""
        raise NotImplementedError

    # Outside TensorFlow, a file is replaced by renaming a new one. With these two it keeps its links and its mode.

    def __tffs_real_path__(self, path: str, /) -> str | None:
        """Where `path` leads when links are followed. None for a device or a pipe, which is written in place."""
        raise NotImplementedError

    def __tffs_copy_mode__(self, source: str, target: str, /) -> None:
        """Give `target` the permissions of `source`."""
        raise NotImplementedError


class ObjectStore(_Plugin):
    """A store with flat keys. tffs shows them as directories, and marks an empty one with the key `path/`.

    Read-only: `stat`, `read` and `scan`. Writable: also `put` and `delete`.
    """

    bucket_depth: int = 0
    """How many leading names of a path make a bucket, which tffs never creates or deletes: 1 for `s3://bucket/key`.

    Listing inside a missing bucket must raise `FileNotFoundError`.
    """

    part_size: int = 8 << 20
    """The smallest part of an `Upload`, other than the last. They are equal up to half of `max_parts`, then grow."""

    max_parts: int = 10_000

    def scan(self, prefix: str, /) -> Iterable[tuple[str, Stat]]:
        """Every key that starts with `prefix`, whole, in any order. tffs may stop early."""
        raise NotImplementedError("the plugin defines no scan()")

    def put(self, key: str, data: BinaryIO, /) -> Stat | None:
        """Create or replace an object with all of `data`, which is seekable. A failure must leave the old one whole.

        Returning the new `Stat` may save a request.
        """
        raise NotImplementedError("the plugin defines no put()")

    # Shortcuts.

    def list_page(self, prefix: str, delimited: bool, token: str | None, limit: int, /) -> Page:
        """Instead of `scan`: about `limit` keys in sorted order, grouped at the next slash if `delimited`."""
        raise NotImplementedError

    def rename(self, source: str, target: str, /) -> None:
        """Move one object, replacing `target`."""
        raise NotImplementedError

    def start_upload(self, key: str, /) -> Upload:
        """Begin a multipart upload. Large files then go out while they are written, and large copies in parallel."""
        raise NotImplementedError

    def delete_many(self, keys: Sequence[str], /) -> Iterable[tuple[str, Exception]]:
        """Remove up to 1,000 keys of one bucket. Return those that remain, each with the reason."""
        raise NotImplementedError
