"""What a plugin does when things go wrong: a write that fails, a reply that is lost, an outage, a stall."""

import errno
import io
from collections.abc import Callable, Collection
from typing import Any, BinaryIO

from tffs.base import Stat
from tffs.core.operations import Operations
from tffs.core.read.versions import same_version
from tffs.errors import Code, StatusError
from tffs.testing.drivers.methods import Methods, expect_the_same_file, needs_uploads
from tffs.testing.faults.interception import intercepted, layered, operations_of, passing
from tffs.testing.faults.outage import outage_for
from tffs.testing.faults.strikes import Striker
from tffs.testing.faults.trial import through_a_stall, through_an_outage
from tffs.testing.spec import sample
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError, UnseenError, UnsupportedError
from tffs.testing.spec.rules import ABORT, METHOD, OLD_OBJECT, OUTAGE, REPEAT, STALL, VERSION
from tffs.testing.spec.sandbox import KIB, MIB, Sandbox, Tree, describe, noise

OLD, NEW = b"the old content", b"new content, which is longer"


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
    needs_uploads(fs)
    _given(fs, {"f": OLD})
    succeeded = _write_failing_data(fs, noise(fs.traits.part_size + 1000), ("upload.put_part", "put"))
    if "start_upload" in succeeded and "upload.abort" not in succeeded:
        raise MismatchError("the upload's abort() to discard its parts", "no abort() that succeeded")
    _expect_old_object(fs, "upload")


@case(OLD_OBJECT)
def close_after_a_failed_append_keeps_the_old_object(fs: Sandbox) -> None:
    """A `with` block closes its file on the way out, also when one of its writes has raised."""
    needs_uploads(fs)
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


# Versions.


@case(VERSION)
def rewrite_at_the_same_size_changes_the_version(fs: Sandbox) -> None:
    methods = Methods(fs)
    earlier: list[Stat] = []
    # Several, so that two of them fall within one second.
    for number, way in enumerate(["write", "write", "write", "remove and write", "rename", "copy"]):
        content = bytes(70 * KIB) + bytes([number]) + bytes(70 * KIB)  # A digest of either end would miss the change.
        if way == "remove and write":
            fs.remove("f")
        if way in ("rename", "copy"):
            fs.replace("f", content, by=way)
        else:
            expect_the_same_file(methods.write("f", content), methods.stat("f"), "the result of put()")
        now = methods.stat("f")
        if now.version is not None and now.version in [stat.version for stat in earlier]:
            raise MismatchError("stat() to give another version after the rewrite", f"{now.version!r} again")
        if earlier and same_version(earlier[-1], now):
            raise UnseenError(
                "the plugin gives no version and the mtime did not change, so a rewrite at the same size can go "
                "unnoticed; set Stat.version if the store has an ETag or a counter"
            )
        earlier.append(now)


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
    needs_uploads(fs)
    content = noise(fs.traits.part_size + 1000)
    _with_a_lost_reply(fs, ("upload.put_part", "upload.complete"), lambda: fs.write("f", content), {"f": content})


@case(OUTAGE)
def outage_is_retried_and_is_not_a_finished_upload(fs: Sandbox) -> None:
    needs_uploads(fs)
    content = noise(fs.traits.part_size + 1000)
    through_an_outage(fs, _UPLOADING, lambda: fs.write("f", content), lambda _: fs.expect_content("f", content))


# Questions that meet an outage or a stall. On a read-only scheme these run on the data that it holds.

_READING = ("read", "read_into", "open_reader", "reader.read_into")
_LISTING = ("scan", "list_page", "listdir")

Question = tuple[Callable[[], object], str]
"""A way to ask, and words for the answer."""


def _length(fs: Sandbox) -> Question:
    path, *_ = sample.some_files(fs, smallest=1)
    return lambda: fs.stat(path).size, f"the length of {path!r}"


def _content(fs: Sandbox) -> Question:
    path, stat = max(sample.some_files(fs, smallest=1).items(), key=lambda file: file[1].size)
    size = min(stat.size, MIB)
    return lambda: fs.open(path, size).read(0, size)[0], f"the content of {path!r}"


def _listing(fs: Sandbox) -> Question:
    sample.some_directories(fs)
    return lambda: fs.listdir(""), "the listing"


def _matches(fs: Sandbox) -> Question:
    sample.some_directories(fs)
    return lambda: len(fs.glob("*")), "the number of matches"


def _asked(name: str, methods: Collection[str], question: Callable[[Sandbox], Question], stall: bool = False) -> None:
    @case(STALL if stall else OUTAGE, name=name, reads=sample.FILES, any_data=True)
    def check(fs: Sandbox) -> None:
        ask, what = question(fs)
        answer = ask()
        (through_a_stall if stall else through_an_outage)(fs, methods, ask, lambda got: fs.expect(got, answer, what))


_asked("outage_is_retried_and_is_not_a_missing_file", ("stat",), _length)
_asked("outage_is_retried_and_is_not_a_short_file", _READING, _content)
_asked("outage_is_retried_and_is_not_an_empty_listing", _LISTING, _listing)
_asked("outage_is_retried_and_is_not_a_glob_without_matches", _LISTING, _matches)
_asked("stall_ends_at_the_deadline_and_is_not_a_short_file", _READING, _content, stall=True)
_asked("stall_ends_at_the_deadline_and_is_not_an_empty_listing", _LISTING, _listing, stall=True)


@case(OUTAGE, reads=sample.FILES, any_data=True)
def outage_while_the_plugin_is_built_is_retried_and_is_not_an_empty_store(fs: Sandbox) -> None:
    path, *_ = sample.some_files(fs, smallest=1)
    original, (_, policy) = operations_of(fs.root), layered(fs.root, passing)

    def length_in(operations: Operations) -> int | None:
        """None if it is absent, which is right for a store that is private to each instance of the plugin."""
        fs.note(f"stat({path!r}) on another instance of the plugin")
        try:
            return operations.stat(fs.uri(path)).size
        except StatusError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            return None

    def expect_the_usual(length: int | None) -> None:
        fs.expect(length, usual, f"the length of {path!r}, on an instance that was built during an outage,")

    try:
        usual = length_in(Operations(original.scheme, original.find_factory, policy))
    except StatusError as error:
        raise UnseenError(f"a second instance of the plugin does not work: {describe(error)}") from None
    built_in_the_outage = Operations(original.scheme, original.find_factory, policy)
    through_an_outage(fs, (), lambda: length_in(built_in_the_outage), expect_the_usual)
    expect_the_usual(length_in(built_in_the_outage))


@case(METHOD, any_data=True)
def endpoint_and_check_options_do_not_ask_the_store(fs: Sandbox) -> None:
    methods = Methods(fs, retries=0)
    options = getattr(operations_of(fs.root).find_factory(), "keywords", {})
    calls = {"__tffs_endpoint__": methods.key("f"), "check_options": dict(options)}
    # A factory may have given the plugin other options than its own, which it is right to refuse.
    names = [name for name in calls if methods.defines(name) and not fs.status(methods.call, name, calls[name])]
    striker = Striker(outage_for(fs.settings, fs.note), (), fs.settings.timeout / 2)
    with striker.strike(""):
        failing = [name for name in names if fs.status(methods.call, name, calls[name])]
    striker.close()
    if failing or striker.strikes[0].was_noticed:
        raise MismatchError(f"{' and '.join(failing or names)} to do no I/O", "a call that needs a connection")
