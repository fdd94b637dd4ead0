"""Reads: the edges of every buffer, the end of a file, many threads, and a file that changes under its reader."""

import random

from tffs.errors import Code, StatusError
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.rules import GROWTH, HEADER, ONE_VERSION, READ, THREADS
from tffs.testing.spec.sandbox import KIB, MIB, Sandbox, Tree, describe, noise

SMALL = noise(1000, seed=1)
LARGE = noise(4 * MIB + 300 * KIB + 7, seed=2)
BLOCK = LARGE[: 256 * KIB]
FILES: Tree = {"empty": b"", "small": SMALL, "block": BLOCK, "large": LARGE}


def _range(name: str, path: str, offset: int, size: int) -> None:
    @case(READ, name=name, reads=FILES)
    def check(fs: Sandbox) -> None:
        fs.open(path, size).expect(offset, size, FILES[path] or b"")


_range("read_of_the_first_byte_gives_only_it", "small", 0, 1)
_range("read_of_the_last_byte_is_ok", "small", 999, 1)
_range("read_in_the_middle_honours_the_offset", "small", 123, 456)
_range("read_that_ends_at_the_end_is_ok", "small", 500, 500)
_range("read_across_the_end_gives_the_tail", "small", 990, 100)
_range("read_at_the_end_is_out_of_range", "small", 1000, 10)
_range("read_beyond_the_end_is_out_of_range", "small", 5000, 10)
_range("read_beyond_4_gib_does_not_wrap_around", "small", 2**32 + 5, 10)
_range("read_with_a_huge_buffer_gives_the_small_file", "small", 0, 16 * MIB)
_range("read_of_an_empty_file_is_out_of_range", "empty", 0, 1)
_range("read_of_exactly_one_block_is_ok", "block", 0, len(BLOCK))
_range("read_of_one_byte_more_than_a_block_is_out_of_range", "block", 0, len(BLOCK) + 1)
_range("read_of_megabytes_is_not_cut_short", "large", 3, len(LARGE) - 3)
_range("read_of_a_footer_needs_no_earlier_read", "large", len(LARGE) - 48, 48)


def _edge(label: str, edge: int) -> None:
    @case(READ, name=f"read_across_the_{label}_boundary_is_exact", reads=FILES)
    def check(fs: Sandbox) -> None:
        reader = fs.open("large", 2)
        for offset, size in ((edge - 2, 2), (edge, 2), (edge - 1, 2)):
            reader.expect(offset, size, LARGE)
        fs.open("large", edge + 1).expect(0, edge + 1, LARGE)


for _label, _size in {"64_kib": 64 * KIB, "256_kib": 256 * KIB, "512_kib": 512 * KIB, "1_mib": MIB}.items():
    _edge(_label, _size)
_edge("4_mib", 4 * MIB)


@case(READ, reads=FILES)
def read_of_no_bytes_is_ok(fs: Sandbox) -> None:
    fs.needs("abi", "TensorFlow's streams never pass on a read of no bytes")
    for path, offset in (("small", 0), ("small", 500), ("empty", 0)):
        fs.open(path).expect(offset, 0, b"")


@case(READ, reads=FILES)
def scan_in_tfrecord_steps_gives_every_byte(fs: Sandbox) -> None:
    fs.expect(fs.read("large", 256 * KIB), LARGE, "the content")


@case(READ, reads=FILES)
def scan_in_odd_steps_gives_every_byte(fs: Sandbox) -> None:
    fs.expect(fs.read("large", 333_331), LARGE, "the content")


@case(READ, reads=FILES)
def scan_that_ends_on_a_step_ends_cleanly(fs: Sandbox) -> None:
    fs.expect(fs.read("block", 64 * KIB), BLOCK, "the content")


@case(READ, reads=FILES)
def reads_may_go_backwards(fs: Sandbox) -> None:
    reader = fs.open("large", 100)
    for offset in range(len(LARGE) - 100, 0, -700 * KIB):
        reader.expect(offset, 100, LARGE)


@case(READ, reads=FILES)
def reads_may_jump_about(fs: Sandbox) -> None:
    reader, chance = fs.open("large", 64 * KIB), random.Random(3)
    for _ in range(12):
        reader.expect(chance.randrange(len(LARGE)), chance.choice([1, 100, 70_000, 300_000]), LARGE)


@case(READ, reads=FILES)
def reader_still_works_after_the_end(fs: Sandbox) -> None:
    reader = fs.open("small", 100)
    for offset in (950, 1000, 1000, 0, 0):
        reader.expect(offset, 100, SMALL)


@case(READ, reads=FILES)
def two_readers_of_one_file_are_independent(fs: Sandbox) -> None:
    one, other = fs.open("small", 10), fs.open("small", 10)
    one.expect(0, 10, SMALL)
    other.expect(500, 10, SMALL)
    one.expect(10, 10, SMALL)
    one.drop()
    other.expect(510, 10, SMALL)


@case(READ, reads=FILES)
def readers_of_two_files_keep_them_apart(fs: Sandbox) -> None:
    small, block = fs.open("small", 10), fs.open("block", 10)
    for offset in (0, 10):
        small.expect(offset, 10, SMALL)
        block.expect(offset, 10, BLOCK)


@case(THREADS, reads=FILES)
def one_reader_serves_many_threads(fs: Sandbox) -> None:
    fs.needs("abi", "TensorFlow's streams have one position; restoring a checkpoint covers this")
    reader = fs.open("large")
    fs.each(lambda index: reader.expect(index * 7 % 48 * 90_001, 50_000, LARGE), range(48))


@case(THREADS, reads=FILES)
def many_threads_read_one_file_each_with_its_own_reader(fs: Sandbox) -> None:
    fs.each(lambda index: fs.open("large", 50_000).expect(index * 250_007, 50_000, LARGE), range(16))


@case(HEADER, reads=FILES)
def region_of_a_large_file_holds_every_byte(fs: Sandbox) -> None:
    fs.expect(fs.map("large"), LARGE, "the region")


def _growth(name: str, before: bytes, *additions: bytes) -> None:
    @case(GROWTH, name=name)
    def check(fs: Sandbox) -> None:
        content = before
        fs.given({"events": content})
        reader = fs.open("events")
        reader.expect(0, len(content) + 100, content)
        for addition in additions:
            reader.expect(len(content), 100, content)
            fs.append("events", addition)
            content += addition
            reader.expect(len(content) - len(addition), len(addition) + 100, content)


_growth("reader_sees_bytes_appended_after_it_met_the_end", b"first", b"second")
_growth("reader_of_an_empty_file_sees_it_grow", b"", b"first")
_growth("reader_follows_a_file_that_grows_again_and_again", BLOCK, b"a", SMALL, BLOCK)


@case(GROWTH)
def reader_follows_a_writer_that_is_still_open(fs: Sandbox) -> None:
    writer = fs.create("events")
    writer.append(b"one")
    writer.flush()
    reader = fs.open("events")
    reader.expect(0, 100, b"one")
    writer.append(b"two")
    writer.flush()
    reader.expect(3, 100, b"onetwo")


def _replacement(name: str, size: int) -> None:
    @case(ONE_VERSION, name=name)
    def check(fs: Sandbox) -> None:
        old = LARGE[: 2 * MIB]
        fs.given({"f": old})
        written = fs.stat("f").mtime
        reader = fs.open("f", 1000)
        reader.expect(0, 1000, old)
        fs.write("new", noise(size, seed=4))
        fs.rename("new", "f")
        offset = len(old) - 5000
        try:
            data, _ = reader.read(offset, 1000)
        except StatusError as error:
            if error.code is not Code.ABORTED:
                raise MismatchError("the old bytes, or ABORTED", describe(error)) from None
            return
        if data != old[offset : offset + 1000]:
            if size == len(old) and fs.stat("f").mtime == written:
                raise UnseenError("both versions have one size and one mtime, so nothing here can tell them apart")
            got = "bytes of the new version" if data else "OUT_OF_RANGE, which passes for a clean end"
            raise MismatchError("the old bytes, or ABORTED", got)


_replacement("reader_never_mixes_in_a_shorter_replacement", MIB)
_replacement("reader_never_mixes_in_a_longer_replacement", 2 * MIB + 1)
_replacement("reader_never_mixes_in_a_replacement_of_the_same_size", 2 * MIB)


def _whole_read(name: str, is_replaced_before_stat: bool) -> None:
    """`GFile.read()` opens the file, asks for its size, and reads that many bytes, with nothing in between."""

    def replace(fs: Sandbox) -> None:
        fs.note("(on another thread)")
        fs.each(lambda source: fs.rename(source, "f"), ["new"])

    @case(ONE_VERSION, name=name)
    def check(fs: Sandbox) -> None:
        old, new = LARGE[:300_000], noise(400_000, seed=5)
        fs.given({"f": old, "new": new})
        reader = fs.open("f", len(new))
        if is_replaced_before_stat:
            replace(fs)
        size = fs.stat("f").size
        if not is_replaced_before_stat:
            replace(fs)
        try:
            data, _ = reader.read(0, size)
        except StatusError as error:
            if error.code is not Code.ABORTED:
                raise MismatchError("one whole version, or ABORTED", describe(error)) from None
            return
        if data not in (old, new):
            got = "the new version, cut to the size of the old" if new.startswith(data) else "parts of both versions"
            raise MismatchError("one whole version, or ABORTED", got)


_whole_read("file_replaced_between_open_and_stat_is_read_as_one_whole_version", is_replaced_before_stat=True)
_whole_read("file_replaced_between_stat_and_read_is_read_as_one_whole_version", is_replaced_before_stat=False)


@case(ONE_VERSION)
def reader_of_a_removed_file_does_not_end_early(fs: Sandbox) -> None:
    content = LARGE[: 2 * MIB]
    fs.given({"f": content})
    reader = fs.open("f", 1000)
    reader.expect(0, 1000, content)
    fs.remove("f")
    fs.status(reader.expect, len(content) - 5000, 1000, content)  # Any error will do, but not a clean end.
