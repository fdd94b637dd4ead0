"""What a plugin does when things go wrong: a write that fails, a reply that is lost, and an outage."""

import errno
import io
from collections.abc import Callable, Collection
from typing import Any, BinaryIO

from tffs.core.calls import layer
from tffs.errors import Code, StatusError
from tffs.testing.faults.interception import NO_METHODS, intercepted
from tffs.testing.faults.trial import through_an_outage
from tffs.testing.run import connect
from tffs.testing.spec import sample
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError, UnseenError, UnsupportedError
from tffs.testing.spec.rules import ABORT, ABSENCE, OLD_OBJECT, OUTAGE, REPEAT, VERSION
from tffs.testing.spec.sandbox import MIB, Sandbox, Tree, describe, noise

OLD, NEW = b"the old content", b"new content, which is longer"


def _needs_uploads(fs: Sandbox) -> None:
    if (plugin := connect.plugin_of(fs.root)) is None:
        raise UnseenError(NO_METHODS)
    if not layer.defines(plugin, "start_upload"):
        raise UnseenError("the plugin has no start_upload()")
    if getattr(plugin, "part_size", 0) > fs.traits.part_size:
        raise UnseenError(f"the plugin's parts are larger than {fs.traits.part_size // MIB} MiB")


def _given(fs: Sandbox, tree: Tree) -> None:
    fs.given(tree)
    fs.steps[:] = [f"(given {', '.join(tree) or 'nothing'})"]


# Writes that fail.


class _FailingHalfway(io.BytesIO):
    """The same bytes as `data`, on a disk that cannot read their second half."""

    def __init__(self, data: BinaryIO) -> None:
        super().__init__(content := data.read())
        self._size, self._readable = len(content), len(content) // 2

    def read(self, size: int | None = -1, /) -> bytes:
        if self.tell() < self._size and (size is None or size < 0 or self.tell() + size > self._readable):
            raise OSError(errno.EIO, "the suite made this read fail")
        return super().read(size)

    read1 = read

    def readinto(self, buffer: Any, /) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _write_failing_data(fs: Sandbox, content: bytes, methods: Collection[str]) -> list[str]:
    """Write over `f`, and make the data that `methods` get fail. Return the names of the calls that succeeded."""
    succeeded: list[str] = []
    spoiled: list[str] = []

    def spoil(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        # The empty write that opens a file, and the first part of an upload, get through.
        if name in methods and arguments[0] != 0 and arguments[1].seek(0, io.SEEK_END):
            arguments[1].seek(0)
            arguments = arguments[0], _FailingHalfway(arguments[1])
            spoiled.append(name)
        result = function(*arguments)
        succeeded.append(name)
        return result

    with intercepted(fs.root, spoil):
        fs.note("(from here on, reading the data that is being written fails halfway)")
        code = fs.status(fs.write, "f", content)
        fs.release()
    if not spoiled:
        raise UnseenError("the plugin writes through open_writer(), whose data cannot fail")
    if code is Code.OK:
        raise MismatchError("the write to fail", f"OK, because the plugin's {spoiled[0]}() hid the error of its data")
    return succeeded


@case(OLD_OBJECT)
def write_whose_data_fails_halfway_is_an_error_and_keeps_the_old_object(fs: Sandbox) -> None:
    _given(fs, {"f": OLD})
    _write_failing_data(fs, noise(min(3 * MIB, fs.traits.part_size - 1)), ("put", "write"))
    if fs.traits.flat:  # In a real directory, opening a file for writing has emptied it already.
        _expect_old_object(fs, "put()")


@case(ABORT)
def upload_whose_part_fails_is_aborted_and_keeps_the_old_object(fs: Sandbox) -> None:
    _needs_uploads(fs)
    _given(fs, {"f": OLD})
    succeeded = _write_failing_data(fs, noise(fs.traits.part_size + 1000), ("upload.put_part", "put"))
    if "start_upload" in succeeded and "upload.abort" not in succeeded:
        raise MismatchError("the upload's abort() to discard its parts", "no abort() that succeeded")
    _expect_old_object(fs, "upload")


@case(OLD_OBJECT)
def close_after_a_failed_append_keeps_the_old_object(fs: Sandbox) -> None:
    """A `with` block closes its file on the way out, also when one of its writes has raised."""
    _needs_uploads(fs)
    _given(fs, {"f": OLD})
    refusing = True

    def refuse_uploads(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        if refusing and name == "start_upload":
            raise OSError(errno.ENOSPC, "the suite refused this upload")
        return function(*arguments)

    with intercepted(fs.root, refuse_uploads):
        writer, part = fs.create("f"), noise(fs.traits.part_size)
        if not any(fs.status(writer.append, part) for _ in range(3)):
            raise UnseenError("no append failed")
        refusing = False
        fs.status(writer.close)
        writer.drop()
    _expect_old_object(fs, "append")


def _expect_old_object(fs: Sandbox, failed: str) -> None:
    what = f"the old content of 'f', after a failed {failed},"
    if fs.status(fs.exists, "f") is Code.NOT_FOUND:
        raise MismatchError(f"{what} to be whole", "no object at all")
    fs.expect(fs.read("f"), OLD, what)


# Errors that the plugin does not expect.


class _UnusablePath(str):
    """A path whose first use raises, which makes a failure inside a plugin that has no connection to cut."""

    has_failed = False

    def _use(self) -> str:
        if not self.has_failed:
            self.has_failed = True
            raise RuntimeError("the suite made this call fail")
        return str.__str__(self)

    def __hash__(self) -> int:
        return hash(self._use())

    def __format__(self, specification: str) -> str:
        return format(self._use(), specification)

    def encode(self, *arguments: Any, **keywords: Any) -> bytes:
        return self._use().encode(*arguments, **keywords)


@case(ABSENCE, reads=sample.FILES, any_data=True)
def unexpected_error_inside_stat_is_not_a_missing_file(fs: Sandbox) -> None:
    path, *_ = sample.some_files(fs, smallest=1)
    handed_out: list[_UnusablePath] = []

    def spoil(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        if name != "stat":
            return function(*arguments)
        handed_out.append(_UnusablePath(arguments[0]))
        return function(handed_out[-1])

    with intercepted(fs.root, spoil):
        fs.note("(from here on, stat() meets a RuntimeError when it first uses its path)")
        code = fs.status(fs.exists, path)
    if not any(path.has_failed for path in handed_out):
        raise UnseenError("the plugin's stat() does not use its path in a way that the suite can make fail")
    if code is Code.NOT_FOUND:
        remark = "The plugin's stat() turns every exception into FileNotFoundError, so an outage would too."
        raise MismatchError("an error other than NOT_FOUND, since the file exists", f"NOT_FOUND\n{remark}")


# Versions.


@case(VERSION)
def rewrite_at_the_same_size_changes_the_version(fs: Sandbox) -> None:
    seen = []

    def watch(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        if name == "stat" and arguments[0].rpartition("/")[2] == "f":
            seen.append(result)
        return result

    before = None
    for content in (b"one", b"two", b"six", b"ten"):  # Several, so that two of them fall within one second.
        fs.write("f", content)
        with intercepted(fs.root, watch):
            fs.stat("f")
        now = seen[-1]
        if before and now.version is not None and now.version == before.version:
            raise MismatchError("stat() to give another version after the rewrite", f"{now.version!r} again")
        if before and now.version is None and now.mtime == before.mtime:
            raise UnseenError(
                "the plugin gives no version and the mtime did not change, so a rewrite at the same size can go "
                "unnoticed; set Stat.version if the store has an ETag or a counter"
            )
        before = now


# Changes whose reply is lost, and changes that meet an outage.


def _with_a_lost_reply(fs: Sandbox, methods: Collection[str], change: Callable[[], None], after: Tree) -> None:
    lost: list[str] = []

    def lose_first_reply(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        if name in methods and name not in lost:
            lost.append(name)
            fs.note(f"(the plugin's {name}() succeeds, but its reply is lost, so tffs calls it again)")
            raise ConnectionResetError(errno.ECONNRESET, "the suite lost this reply")
        return result

    if not fs.traits.remote:
        raise UnseenError("the plugin says `remote = False`, so it has no replies to lose")
    try:
        with intercepted(fs.root, lose_first_reply):
            change()
    except StatusError as error:
        if error.code is Code.UNIMPLEMENTED:
            raise UnsupportedError(describe(error)) from None
        if lost[-1:] == ["writer.write_at"]:
            return  # A writer that cannot go back to an offset is right to fail.
        repeated = " and ".join(f"{name}()" for name in lost) or "nothing"
        raise MismatchError(f"the change to succeed, with {repeated} repeated", describe(error)) from None
    fs.expect_tree(after)


def _change(name: str, methods: Collection[str], before: Tree, change: Callable[[Sandbox], None], after: Tree) -> None:
    """Two cases for one kind of change. `methods` are those through which a plugin may make it."""

    @case(REPEAT, name=f"{name}_whose_reply_was_lost_can_be_repeated")
    def lost_reply(fs: Sandbox) -> None:
        _given(fs, before)
        # To repeat these after they have worked would leak a file or close it twice, whatever the plugin does.
        _with_a_lost_reply(fs, set(methods) - {"open_writer", "writer.close"}, lambda: change(fs), after)

    @case(OUTAGE, name=f"outage_is_retried_and_is_not_a_finished_{name}")
    def outage(fs: Sandbox) -> None:
        _given(fs, before)
        through_an_outage(fs, methods, lambda: change(fs), lambda _: fs.expect_tree(after))


def _remove_both(fs: Sandbox) -> None:
    fs.remove("f")
    fs.rmtree("d")


def _copy_and_rename(fs: Sandbox) -> None:
    fs.copy("f", "g")
    fs.rename("g", "h")


_WRITING = ("put", "write", "open_writer", "writer.write_at", "writer.flush", "writer.close")
_REMOVING = ("delete", "delete_many", "delete_tree", "rmdir")
_UPLOADING = ("start_upload", "upload.put_part", "upload.complete")

_change("write", _WRITING, {"f": OLD}, lambda fs: fs.write("f", NEW), {"f": NEW})
_change("mkdir", ("mkdir", "put"), {}, lambda fs: fs.mkdir("d"), {"d": None})
_change("removal", _REMOVING, {"f": OLD, "d/a": OLD, "d/b": OLD, "kept": OLD}, _remove_both, {"kept": OLD})
_change("copy_or_rename", ("copy", "rename", "put"), {"f": NEW, "h": OLD}, _copy_and_rename, {"f": NEW, "h": NEW})


@case(REPEAT)
def upload_whose_replies_were_lost_can_be_repeated(fs: Sandbox) -> None:
    _needs_uploads(fs)
    content = noise(fs.traits.part_size + 1000)
    _with_a_lost_reply(fs, ("upload.put_part", "upload.complete"), lambda: fs.write("f", content), {"f": content})


@case(OUTAGE)
def outage_is_retried_and_is_not_a_finished_upload(fs: Sandbox) -> None:
    _needs_uploads(fs)
    content = noise(fs.traits.part_size + 1000)
    through_an_outage(fs, _UPLOADING, lambda: fs.write("f", content), lambda _: fs.expect_content("f", content))


# Questions that meet an outage. On a read-only scheme these run on the data that it holds.


def _expect_the_same_answer(fs: Sandbox, methods: Collection[str], ask: Callable[[], object], what: str) -> None:
    answer = ask()
    through_an_outage(fs, methods, ask, lambda got: fs.expect(got, answer, what))


@case(OUTAGE, reads=sample.FILES, any_data=True)
def outage_is_retried_and_is_not_a_missing_file(fs: Sandbox) -> None:
    path, *_ = sample.some_files(fs, smallest=1)
    _expect_the_same_answer(fs, ("stat",), lambda: fs.stat(path).size, f"the length of {path!r}")


@case(OUTAGE, reads=sample.FILES, any_data=True)
def outage_is_retried_and_is_not_a_short_file(fs: Sandbox) -> None:
    path, stat = max(sample.some_files(fs, smallest=1).items(), key=lambda file: file[1].size)
    size, methods = min(stat.size, MIB), ("read", "read_into", "open_reader", "reader.read_into")
    _expect_the_same_answer(fs, methods, lambda: fs.open(path, size).read(0, size)[0], f"the content of {path!r}")


@case(OUTAGE, reads=sample.FILES, any_data=True)
def outage_is_retried_and_is_not_an_empty_listing(fs: Sandbox) -> None:
    sample.some_directories(fs)
    _expect_the_same_answer(fs, ("scan", "list_page", "listdir"), lambda: fs.listdir(""), "the listing")


@case(OUTAGE, reads=sample.FILES, any_data=True)
def outage_is_retried_and_is_not_a_glob_without_matches(fs: Sandbox) -> None:
    sample.some_directories(fs)
    _expect_the_same_answer(fs, ("scan", "list_page", "listdir"), lambda: len(fs.glob("*")), "the number of matches")
