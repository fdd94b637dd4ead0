"""Writes: when bytes are published, appending, overwriting, and writers that are closed twice or never."""

import time

from tffs.errors import Code
from tffs.testing.spec import rules
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import DeviationError, MismatchError, UnseenError, UnsupportedError
from tffs.testing.spec.rules import CLOSE, DROPPED, HEADER, THREADS, WRITE
from tffs.testing.spec.sandbox import KIB, Sandbox, noise

_TWO_DAYS = 2 * 24 * 3600
_REWRITES = 12


@case(HEADER)
def new_file_exists_from_its_open(fs: Sandbox) -> None:
    writer = fs.create("f")
    if fs.expect_status([Code.OK, Code.NOT_FOUND] if fs.traits.flat else Code.OK, fs.exists, "f"):
        writer.flush()
        fs.exists("f")
        raise DeviationError(rules.SHOWN_AT_FLUSH)


@case(WRITE)
def flush_publishes_the_bytes(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"flushed")
    writer.flush()
    fs.expect_content("f", b"flushed")


@case(WRITE)
def sync_publishes_the_bytes(fs: Sandbox) -> None:
    writer = fs.create("f", syncs=True)
    writer.append(b"synced")
    writer.sync()
    fs.expect_content("f", b"synced")


@case(WRITE)
def flush_of_nothing_publishes_an_empty_file(fs: Sandbox) -> None:
    fs.create("f").flush()
    fs.expect_tree({"f": b""})


@case(WRITE)
def each_flush_adds_to_the_last(fs: Sandbox) -> None:
    writer, content = fs.create("f"), b""
    for piece in (b"one", b"two", b"three"):
        writer.append(piece)
        writer.flush()
        fs.expect_content("f", content := content + piece)


@case(WRITE)
def flush_twice_writes_nothing_twice(fs: Sandbox) -> None:
    writer = fs.create("f", syncs=True)
    writer.append(b"once")
    writer.flush()
    writer.flush()
    writer.sync()
    writer.close()
    fs.expect_content("f", b"once")


@case(WRITE)
def close_publishes_what_followed_the_last_flush(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"head")
    writer.flush()
    writer.append(b"tail")
    writer.close()
    fs.expect_content("f", b"headtail")


@case(CLOSE)
def close_may_come_twice(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"data")
    writer.close()
    writer.close()
    fs.expect_content("f", b"data")


@case(CLOSE)
def flush_may_follow_close_as_in_a_checkpoint(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"data")
    for _ in range(2):
        writer.flush()
        writer.close()
    writer.drop()
    fs.expect_content("f", b"data")


@case(CLOSE)
def append_after_close_is_an_error(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"data")
    writer.close()
    if fs.status(writer.append, b"late") is Code.OK:
        raise MismatchError("an error from append after close", "OK")
    writer.drop()
    fs.expect_content("f", b"data")


@case(WRITE)
def cleanup_after_rename_does_not_bring_the_file_back(fs: Sandbox) -> None:
    writer = fs.create("temporary")
    writer.append(b"data")
    writer.close()
    fs.rename("temporary", "final")
    writer.drop()
    fs.expect_tree({"final": b"data"})


@case(WRITE)
def cleanup_after_close_does_not_undo_a_later_write(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"earlier")
    writer.close()
    fs.write("f", b"later")
    writer.drop()
    fs.expect_content("f", b"later")


@case(WRITE)
def close_with_nothing_new_does_not_bring_a_removed_file_back(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"data")
    writer.flush()
    fs.remove("f")
    fs.status(writer.close)
    writer.drop()
    fs.expect_absent("f")


@case(DROPPED)
def dropped_writer_is_published(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"never closed")
    writer.drop()
    fs.expect_content("f", b"never closed")


@case(DROPPED)
def dropped_writer_without_bytes_leaves_an_empty_file(fs: Sandbox) -> None:
    fs.create("lock").drop()
    fs.expect_tree({"lock": b""})


@case(DROPPED)
def dropped_appender_keeps_the_old_bytes_and_the_new(fs: Sandbox) -> None:
    fs.given({"f": b"old"})
    writer = fs.extend("f")
    writer.append(b"new")
    writer.drop()
    fs.expect_content("f", b"oldnew")


def _overwrite(name: str, old: bytes, new: bytes) -> None:
    @case(HEADER, name=name)
    def check(fs: Sandbox) -> None:
        fs.given({"f": old})
        fs.given({"f": new})
        fs.expect_tree({"f": new})


_overwrite("overwrite_with_less_leaves_no_tail", b"a long first version", b"short")
_overwrite("overwrite_with_more_replaces_all", b"short", b"a long second version")
_overwrite("overwrite_with_nothing_empties_the_file", b"something", b"")


def _content(name: str, *pieces: bytes) -> None:
    @case(WRITE, name=name)
    def check(fs: Sandbox) -> None:
        fs.write("f", *pieces)
        fs.expect_content("f", content := b"".join(pieces))
        fs.expect(fs.stat("f").size, len(content), "the length")


_content("write_keeps_every_byte_value", bytes(range(256)))
_content("write_keeps_nul_bytes_at_both_ends", b"\0\0middle\0\0")
_content("write_keeps_line_endings_and_spaces", b" one\r\ntwo\nthree\r \n")
_content("write_keeps_bytes_that_look_compressed", b"\x1f\x8b\x08\x00 is how gzip begins")
_content("append_of_no_bytes_changes_nothing", b"", b"a", b"", b"b", b"")
_content("many_small_appends_keep_their_order", *(noise(331, seed) for seed in range(300)))
_content("small_and_large_appends_keep_their_order", b"a", noise(70 * KIB, 1), b"b", noise(300 * KIB, 2), b"c")
_content("appends_of_exactly_one_buffer_are_whole", noise(64 * KIB, 1), noise(64 * KIB, 2), noise(16 * KIB, 3))


@case(HEADER)
def append_sessions_add_up(fs: Sandbox) -> None:
    for piece in (b"one", b"two", b"three"):
        fs.append("f", piece)
    fs.expect_content("f", b"onetwothree")


@case(WRITE)
def appender_that_flushes_twice_adds_its_bytes_once(fs: Sandbox) -> None:
    fs.given({"f": b"old"})
    writer = fs.extend("f")
    for piece in (b"one", b"two"):
        writer.append(piece)
        writer.flush()
    writer.close()
    fs.expect_content("f", b"oldonetwo")


@case(HEADER)
def open_for_append_leaves_the_content_readable(fs: Sandbox) -> None:
    fs.given({"f": b"old"})
    fs.extend("f")
    fs.expect_content("f", b"old")


@case(HEADER)
def tell_of_an_appender_counts_the_old_bytes(fs: Sandbox) -> None:
    fs.given({"f": b"old"})
    writer = fs.extend("f")
    writer.append(b"more")
    fs.expect(writer.tell(), 7, "the position")


@case(HEADER)
def tell_is_not_reset_by_flush(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(noise(100 * KIB))
    writer.flush()
    writer.append(b"x")
    fs.expect(writer.tell(), 100 * KIB + 1, "the position")


@case(WRITE)
def two_open_writers_keep_their_bytes_apart(fs: Sandbox) -> None:
    one, other = fs.create("one"), fs.create("other")
    for _ in range(2):
        one.append(b"1")
        other.append(b"2")
    other.close()
    one.close()
    fs.expect_tree({"one": b"11", "other": b"22"})


@case(THREADS)
def many_threads_write_a_file_each(fs: Sandbox) -> None:
    tree = {f"shard-{index}": noise(20_000, index) for index in range(8)}
    fs.each(lambda path: fs.write(path, tree[path][:100], tree[path][100:]), tree)
    fs.expect_tree(tree)


@case(THREADS)
def many_threads_may_make_the_same_directories(fs: Sandbox) -> None:
    fs.each(fs.makedirs, ["a/b"] * 4)
    fs.expect_tree({"a/b": None})


@case(HEADER)
def mtime_is_the_time_of_the_write(fs: Sandbox) -> None:
    fs.write("f", b"data")
    if not (mtime := fs.stat("f").mtime):
        raise UnsupportedError("the plugin gives 0 as the time of a file")
    if abs(mtime - time.time()) > _TWO_DAYS:  # Wide enough for any time zone: this is about units.
        raise MismatchError(f"mtime_nsec near {time.time() * 1e9:.3g}", f"{mtime * 1e9:.3g}")


@case(rules.MTIME)
def mtime_stays_until_the_file_is_written_again(fs: Sandbox) -> None:
    fs.write("f", b"data")
    first = fs.stat("f").mtime
    fs.expect_content("f", b"data")
    fs.expect(fs.stat("f").mtime, first, "the mtime after a read")
    if not first % 60:
        raise UnseenError("the store may give times in whole minutes, or none")
    for _ in range(_REWRITES):  # Until the store's clock has ticked.
        fs.write("f", b"other data")
        if fs.stat("f").mtime != first:
            return
        time.sleep(0.25)
    raise MismatchError("another mtime after a write, seconds later", "the same")


@case(WRITE)
def flush_caches_loses_no_bytes(fs: Sandbox) -> None:
    writer = fs.create("f")
    writer.append(b"pending")
    fs.call("flush_caches")
    writer.close()
    fs.expect_content("f", b"pending")
