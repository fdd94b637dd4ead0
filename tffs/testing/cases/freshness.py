"""No stale answer, whether the change came from this process or from another."""

from collections.abc import Callable

from tffs.errors import Code
from tffs.testing.run.second_process import Peer
from tffs.testing.spec.catalog import case
from tffs.testing.spec.rules import FRESH, GROWTH, WRITE
from tffs.testing.spec.sandbox import Sandbox


def _expect_everywhere(fs: Sandbox, content: bytes | None) -> None:
    """Ask about `f` by every route, which also fills any cache."""
    if content is None:
        for operation in (fs.exists, fs.stat, fs.read):
            fs.expect_status(Code.NOT_FOUND, operation, "f")
    else:
        fs.exists("f")
        fs.expect(fs.stat("f").size, len(content), "the length")
        fs.expect_content("f", content)
    names = [] if content is None else ["f"]
    fs.expect_listing("", names)
    fs.expect_matches("f*", names)


def _seen(name: str, before: bytes | None, after: bytes | None, change: Callable[[Sandbox], None]) -> None:
    @case(FRESH, name=name)
    def check(fs: Sandbox) -> None:
        fs.given({} if before is None else {"f": before})
        _expect_everywhere(fs, before)
        change(fs)
        _expect_everywhere(fs, after)


def _replace_by(operation: str) -> Callable[[Sandbox], None]:
    def change(fs: Sandbox) -> None:
        fs.write("other", b"replacement")
        getattr(fs, operation)("other", "f")
        if operation == "copy":
            fs.remove("other")

    return change


_seen("new_file_is_seen_at_once", None, b"new", lambda fs: fs.write("f", b"new"))
_seen("removal_is_seen_at_once", b"old", None, lambda fs: fs.remove("f"))
_seen("overwrite_is_seen_at_once", b"old", b"longer", lambda fs: fs.write("f", b"longer"))
_seen("overwrite_of_the_same_size_is_seen_at_once", b"old", b"new", lambda fs: fs.write("f", b"new"))
_seen("append_is_seen_at_once", b"old", b"old+", lambda fs: fs.append("f", b"+"))
_seen("replacement_by_rename_is_seen_at_once", b"old", b"replacement", _replace_by("rename"))
_seen("replacement_by_copy_is_seen_at_once", b"old", b"replacement", _replace_by("copy"))


@case(FRESH)
def removed_tree_is_gone_at_once(fs: Sandbox) -> None:
    fs.given({"d/e/f": b"data"})
    fs.expect_tree({"d/e/f": b"data"})
    fs.isdir("d/e")
    fs.rmtree("d")
    for operation, path in ((fs.listdir, "d/e"), (fs.isdir, "d/e"), (fs.stat, "d/e/f"), (fs.read, "d/e/f")):
        fs.expect_status(Code.NOT_FOUND, operation, path)


@case(FRESH)
def listing_after_isdir_sees_a_write_between_them(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"data")
    fs.isdir("")
    writer.close()
    fs.expect_listing("", ["f"])


@case(FRESH)
def stat_after_open_sees_a_flush_between_them(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.flush()
    fs.open("f")
    writer.append(b"data")
    writer.close()
    fs.expect(fs.stat("f").size, 4, "the length")


def _seen_from_outside(name: str, before: bytes | None, after: bytes | None) -> None:
    @case(FRESH, name=name)
    def check(fs: Sandbox) -> None:
        other = Peer(fs)
        fs.given({} if before is None else {"f": before})
        _expect_everywhere(fs, before)
        if after is None:
            other.remove("f")
        else:
            other.write("f", after)
        _expect_everywhere(fs, after)


_seen_from_outside("file_from_another_process_is_seen_at_once", None, b"new")
_seen_from_outside("overwrite_by_another_process_is_seen_at_once", b"old", b"longer")
_seen_from_outside("removal_by_another_process_is_seen_at_once", b"old", None)


@case(GROWTH)
def reader_sees_a_file_grow_by_another_process(fs: Sandbox) -> None:
    other = Peer(fs)
    fs.given({"events": b"one"})
    reader = fs.open("events")
    reader.expect(0, 100, b"one")
    other.append("events", b"two")
    reader.expect(3, 100, b"onetwo")


@case(WRITE)
def flushed_bytes_reach_another_process(fs: Sandbox) -> None:
    other = Peer(fs)
    writer = fs.create("f")
    writer.append(b"flushed")
    writer.flush()
    fs.expect(other.read("f"), b"flushed", "what another process reads")
