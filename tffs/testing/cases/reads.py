"""Reads: the edges of every buffer, the end of a file, many threads, and a file that changes under its reader."""

import random
from collections.abc import Callable

from tffs.errors import Code, StatusError
from tffs.testing.spec.catalog import Body, case
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.rules import GROWTH, HEADER, ONE_VERSION, READ, THREADS
from tffs.testing.spec.sample import pick, spread
from tffs.testing.spec.sandbox import KIB, MIB, Sandbox, Tree, describe, noise

SMALL = noise(1000, seed=1)
LARGE = noise(4 * MIB + 300 * KIB + 7, seed=2)
BLOCK = LARGE[: 256 * KIB]
FILES: Tree = {"empty": b"", "small": SMALL, "block": BLOCK, "large": LARGE}

_LONGEST_SCAN = 32 * MIB


def _case(rule: str, name: str | None = None) -> Callable[[Body], Body]:
    return case(rule, name=name, reads=FILES, any_data=True)


def _range(name: str, file: str, place: Callable[[int], tuple[int, int]]) -> None:
    """`place` gives the offset and the count, for a file of that size."""

    @_case(READ, name)
    def check(fs: Sandbox) -> None:
        path, content = pick(fs, FILES, file)
        offset, size = place(len(content))
        fs.open(path, size).expect(offset, size, content)


_range("read_of_the_first_byte_gives_only_it", "small", lambda end: (0, 1))
_range("read_of_the_last_byte_is_ok", "small", lambda end: (end - 1, 1))
_range("read_in_the_middle_honours_the_offset", "small", lambda end: (min(123, end // 2), min(456, end // 2)))
_range("read_that_ends_at_the_end_is_ok", "small", lambda end: (end - min(500, end), min(500, end)))
_range("read_across_the_end_gives_the_tail", "small", lambda end: (max(end - 10, 1), 100))
_range("read_at_the_end_is_out_of_range", "small", lambda end: (end, 10))
_range("read_beyond_the_end_is_out_of_range", "small", lambda end: (end + 4000, 10))
_range("read_beyond_4_gib_does_not_wrap_around", "small", lambda end: (2**32 + 5, 10))
_range("read_with_a_huge_buffer_gives_the_small_file", "small", lambda end: (0, 16 * MIB))
_range("read_of_an_empty_file_is_out_of_range", "empty", lambda end: (0, 1))
_range("read_of_exactly_one_block_is_ok", "block", lambda end: (0, len(BLOCK)))
_range("read_of_one_byte_more_than_a_block_is_out_of_range", "block", lambda end: (0, len(BLOCK) + 1))
_range("read_of_megabytes_is_not_cut_short", "large", lambda end: (3, len(LARGE) - 3))
_range("read_of_a_footer_needs_no_earlier_read", "large", lambda end: (max(end - 48, 1), 48))


def _edge(label: str, edge: int) -> None:
    @_case(READ, f"read_across_the_{label}_boundary_is_exact")
    def check(fs: Sandbox) -> None:
        path, content = pick(fs, FILES, "large", smallest=edge + 2)
        reader = fs.open(path, 2)
        for offset, size in ((edge - 2, 2), (edge, 2), (edge - 1, 2)):
            reader.expect(offset, size, content)
        fs.open(path, edge + 1).expect(0, edge + 1, content)


for _label, _size in {"64_kib": 64 * KIB, "256_kib": 256 * KIB, "512_kib": 512 * KIB, "1_mib": MIB}.items():
    _edge(_label, _size)
_edge("4_mib", 4 * MIB)


@_case(READ)
def ranges_across_the_whole_of_the_largest_file_are_exact(fs: Sandbox) -> None:
    path, content = pick(fs, FILES, "large")
    # An offset that wraps does so at a power of two.
    for middle in (*spread(range(len(content))), *(1 << bits for bits in range(15, len(content).bit_length()))):
        fs.open(path, 200).expect(max(middle - 100, 0), 200, content)


@_case(READ)
def read_of_no_bytes_is_ok(fs: Sandbox) -> None:
    fs.needs("abi", "TensorFlow's streams never pass on a read of no bytes")
    path, content = pick(fs, FILES, "small")
    for offset in (0, len(content) // 2):
        fs.open(path).expect(offset, 0, b"")
    if not fs.traits.refusal:
        fs.open("empty").expect(0, 0, b"")


def _scan(name: str, file: str, step: int) -> None:
    @_case(READ, name)
    def check(fs: Sandbox) -> None:
        path, content = pick(fs, FILES, file)
        reader = fs.open(path, step)
        for offset in range(0, min(len(content), _LONGEST_SCAN) + 1, step):
            reader.expect(offset, step, content)


_scan("scan_in_tfrecord_steps_gives_every_byte", "large", 256 * KIB)
_scan("scan_in_odd_steps_gives_every_byte", "large", 333_331)
_scan("scan_that_ends_on_a_step_ends_cleanly", "block", 64 * KIB)


@_case(READ)
def reads_may_go_backwards(fs: Sandbox) -> None:
    path, content = pick(fs, FILES, "large", smallest=200)
    reader = fs.open(path, 100)
    for offset in spread(range(len(content) - 100, 0, -1), 7):
        reader.expect(offset, 100, content)


@_case(READ)
def reads_may_jump_about(fs: Sandbox) -> None:
    path, content = pick(fs, FILES, "large")
    reader, chance = fs.open(path, 64 * KIB), random.Random(3)
    for _ in range(12):
        reader.expect(chance.randrange(len(content)), chance.choice([1, 100, 70_000, 300_000]), content)


@_case(READ)
def reader_still_works_after_the_end(fs: Sandbox) -> None:
    path, content = pick(fs, FILES, "small")
    reader = fs.open(path, 100)
    for offset in (max(len(content) - 50, 1), len(content), len(content), 0, 0):
        reader.expect(offset, 100, content)


@_case(READ)
def two_readers_of_one_file_are_independent(fs: Sandbox) -> None:
    path, content = pick(fs, FILES, "small", smallest=20)
    one, other, middle = fs.open(path, 10), fs.open(path, 10), len(content) // 2
    one.expect(0, 10, content)
    other.expect(middle, 10, content)
    one.expect(10, 10, content)
    one.drop()
    other.expect(middle + 10, 10, content)


@_case(READ)
def readers_of_two_files_keep_them_apart(fs: Sandbox) -> None:
    files = dict(pick(fs, FILES, name) for name in ("small", "large"))
    if len(files) < 2:
        raise UnseenError("found no two files of different sizes")
    readers = {path: fs.open(path, 10) for path in files}
    for offset in (0, 10):
        for path, content in files.items():
            readers[path].expect(offset, 10, content)


@_case(THREADS)
def one_reader_serves_many_threads(fs: Sandbox) -> None:
    fs.needs("abi", "TensorFlow's streams have one position; restoring a checkpoint covers this")
    path, content = pick(fs, FILES, "large", smallest=48)
    reader, step = fs.open(path), min(len(content), len(LARGE)) // 48
    fs.each(lambda index: reader.expect(index * 7 % 48 * step, 50_000, content), range(48))


@_case(THREADS)
def many_threads_read_one_file_each_with_its_own_reader(fs: Sandbox) -> None:
    path, content = pick(fs, FILES, "large", smallest=16)
    fs.each(lambda offset: fs.open(path, 50_000).expect(offset, 50_000, content), spread(range(len(content)), 16))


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
