"""Sizes at which a store changes its ways: more than one page of entries, and more than one part of an upload."""

import contextlib

from tffs.errors import Code
from tffs.testing.cases.errors import expect_the_listing
from tffs.testing.faults.tracing import Drops
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import UnseenError
from tffs.testing.spec.rules import HEADER, LISTING, WRITE
from tffs.testing.spec.sandbox import MIB, Sandbox, noise

_TAKEN_OR_REFUSED = Code.OK, Code.INVALID_ARGUMENT


def _expect_large(fs: Sandbox, path: str, content: bytes) -> None:
    fs.expect(fs.read(path, 4 * MIB), content, f"the content of {path!r}")


def _sized(name: str, extra: int) -> None:
    @case(WRITE, name=name)
    def check(fs: Sandbox) -> None:
        content = noise(fs.traits.part_size + extra)
        fs.write("f", content)
        _expect_large(fs, "f", content)
        fs.remove("f")


_sized("file_one_byte_short_of_a_part_is_whole", -1)
_sized("file_of_exactly_one_part_is_whole", 0)
_sized("file_one_byte_over_a_part_is_whole", 1)


@case(WRITE)
def file_of_several_parts_keeps_their_order(fs: Sandbox) -> None:
    content, step = noise(2 * fs.traits.part_size + 12_345), fs.traits.part_size // 3 + 1
    fs.write("f", *(content[offset : offset + step] for offset in range(0, len(content), step)))
    _expect_large(fs, "f", content)
    fs.remove("f")


@case(WRITE)
def large_file_may_be_flushed_continued_and_appended_to(fs: Sandbox) -> None:
    content = noise(fs.traits.part_size + 100)
    writer = fs.create("f")
    writer.append(content)
    writer.flush()
    fs.expect(fs.stat("f").size, len(content), "the length after the flush")
    writer.finish([b"continued"])
    fs.append("f", b"appended")
    _expect_large(fs, "f", content + b"continuedappended")
    fs.remove("f")


@case(HEADER)
def large_file_survives_copy_and_rename(fs: Sandbox) -> None:
    content = noise(fs.traits.part_size + 100)
    fs.write("f", content)
    fs.copy("f", "g")
    fs.rename("g", "h")
    _expect_large(fs, "h", content)
    fs.rmtree("")


@case(HEADER)
def small_file_leaves_nothing_of_a_large_one_that_it_replaces(fs: Sandbox) -> None:
    """A store of chunks can keep the old tail, which a read that stops at the new size would never show."""
    for way in ("write", "rename", "copy"):
        fs.write("f", bytes(4 * MIB + 100))
        if way == "write":
            fs.write("f", b"small")
        else:
            fs.replace("f", b"small", by=way)
        fs.copy("f", "g")
        fs.append("f", b"er")
        fs.expect_content("g", b"small")
        fs.expect_content("f", b"smaller")


@case(LISTING)
def more_than_1000_entries_are_all_listed_matched_and_removed(fs: Sandbox) -> None:
    # One case, because making the files is what costs.
    names = [f"m{index:06}" for index in range(fs.settings.listing_size)]
    fs.each(lambda name: fs.write(name, b"x"), names)
    # By bytes one of these comes first and one last. Without case, or in a locale, they change places.
    others = [name for name in ("Z", "~a") if fs.expect_status(_TAKEN_OR_REFUSED, fs.write, name, b"x") is Code.OK]
    fs.given({"sub/f": b"x"})
    fs.steps[:] = [f"(given the files {names[0]} to {names[-1]}, {', '.join(others)} and sub/f)"]
    fs.expect_listing("", [*names, *others, "sub"])
    with contextlib.suppress(UnseenError):  # Only this listing has a second page on which to lose the connection.
        expect_the_listing(fs, "", sorted([*names, *others, "sub"]), Drops)
    fs.expect_matches("m001*", names[1000:2000])
    fs.expect_matches("*2", names[2::10])
    fs.rmtree("")
    fs.expect_absent("")
