"""Reaching each fact by every route. On a read-only scheme these run on the data that it holds, and change nothing."""

import contextlib
import uuid
from collections.abc import Callable

from tffs.errors import Code, StatusError
from tffs.testing.spec import sample
from tffs.testing.spec.catalog import Body, case
from tffs.testing.spec.outcomes import MismatchError, UnseenError, UnsupportedError
from tffs.testing.spec.rules import AGREEMENT, LISTING, READ, REFUSAL, THREADS
from tffs.testing.spec.sandbox import Sandbox, escape


def _case(rule: str) -> Callable[[Body], Body]:
    return case(rule, reads=sample.FILES, any_data=True)


@_case(LISTING)
def listing_is_the_same_twice_and_repeats_no_name(fs: Sandbox) -> None:
    for directory, names in sample.some_directories(fs).items():
        fs.expect_listing(directory, set(names))


@_case(AGREEMENT)
def everything_listed_exists(fs: Sandbox) -> None:
    for directory, names in sample.some_directories(fs).items():
        for name in sample.spread(names):
            fs.exists(sample.join(directory, name))


@_case(AGREEMENT)
def isdir_agrees_with_stat(fs: Sandbox) -> None:
    files = sample.some_files(fs)
    for path in files:
        fs.expect_status(Code.FAILED_PRECONDITION, fs.isdir, path)
    for directory in sample.explore(fs)[0]:
        fs.isdir(directory)


@_case(AGREEMENT)
def size_agrees_with_stat(fs: Sandbox) -> None:
    for path, stat in sample.some_files(fs).items():
        fs.expect(fs.size(path), stat.size, f"the size of {path or '.'!r}")


@_case(AGREEMENT)
def file_ends_where_stat_says(fs: Sandbox) -> None:
    for path, stat in sample.some_files(fs).items():
        offset = max(stat.size - 100, 0)
        data, _ = fs.open(path, 200).read(offset, 200)
        fs.expect(offset + len(data), stat.size, f"the end of {path or '.'!r}, going by its stat,")
        fs.open(path, 1).expect(stat.size, 1, b"")


@_case(READ)
def ranges_agree_with_the_whole(fs: Sandbox) -> None:
    for path, stat in sample.some_files(fs, smallest=2).items():
        head = sample.head(fs, path, stat)
        for offset, size in ((0, 1), (1, len(head) - 1), (len(head) // 2, 1), (len(head) - 1, 1)):
            fs.open(path, size).expect(offset, size, head)


@_case(THREADS)
def threads_agree_with_one_reader(fs: Sandbox) -> None:
    heads = {path: sample.head(fs, path, stat) for path, stat in sample.some_files(fs, smallest=8).items()}

    def check(job: tuple[str, int]) -> None:
        path, eighth = job
        size = len(heads[path]) // 8
        fs.open(path, size).expect(eighth * size, size, heads[path])

    fs.each(check, [(path, eighth) for path in list(heads)[:3] for eighth in range(8)])


@_case(AGREEMENT)
def region_agrees_with_read(fs: Sandbox) -> None:
    if not (
        small := {
            path: stat for path, stat in sample.some_files(fs, smallest=1).items() if stat.size <= sample.MOST_BYTES
        }
    ):
        raise UnseenError("found no file small enough to map")
    for path, stat in small.items():
        fs.expect(fs.map(path), sample.head(fs, path, stat), f"the region of {path or '.'!r}")


@_case(AGREEMENT)
def glob_agrees_with_listing(fs: Sandbox) -> None:
    directories = sample.some_directories(fs)
    if fs.traits.raw_paths:
        raise UnsupportedError("the plugin takes raw paths, so no path is a pattern")
    for directory, names in directories.items():
        start = escape(directory, fs.traits)
        fs.expect_matches(sample.join(start, "*"), [sample.join(directory, name) for name in names])
        for letter in {name[0] for name in names[-1:]}:
            matches = [sample.join(directory, name) for name in names if name[0] == letter]
            fs.expect_matches(sample.join(start, f"{escape(letter, fs.traits)}*"), matches)


@_case(AGREEMENT)
def glob_of_each_files_own_name_finds_it(fs: Sandbox) -> None:
    for path in sample.some_files(fs):
        fs.expect_matches(escape(path, fs.traits), [path])


@_case(AGREEMENT)
def name_that_is_not_listed_is_not_found(fs: Sandbox) -> None:
    for directory, names in sample.some_directories(fs).items():
        shortened = {name[:-1] for name in names[:1]} - {*names, "", ".", ".."}
        for name in (f"absent-{uuid.uuid4().hex}", *shortened):
            for operation in (fs.exists, fs.stat, fs.read, fs.listdir):
                fs.expect_status(Code.NOT_FOUND, operation, sample.join(directory, name))


@_case(AGREEMENT)
def directory_cannot_be_read_nor_a_file_listed(fs: Sandbox) -> None:
    for directory in sample.some_directories(fs):
        fs.expect_status(Code.FAILED_PRECONDITION, fs.read, directory)
    for path in sample.explore(fs)[1]:
        fs.expect_status(Code.FAILED_PRECONDITION, fs.listdir, path)


@_case(REFUSAL)
def read_only_scheme_refuses_every_change(fs: Sandbox) -> None:
    if not fs.traits.refusal:
        raise UnseenError("the scheme can be written")
    sample.some_files(fs)  # Refusing is no achievement for a scheme that serves nothing.
    # Only new names are tried, so that a scheme which fails to refuse harms nothing.
    new = f"tffs-check-{uuid.uuid4().hex[:16]}"
    refusals = [Code.PERMISSION_DENIED]
    absent = [*refusals, Code.NOT_FOUND]
    for codes, operation, paths in (
        (refusals, fs.write, [new]),
        (refusals, fs.append, [new]),
        (refusals, fs.mkdir, [new]),
        (absent, fs.remove, [new]),
        (absent, fs.rmdir, [new]),
        (absent, fs.rmtree, [new]),
        (absent, fs.rename, [new, f"{new}-2"]),
        (absent, fs.copy, [new, f"{new}-2"]),
    ):
        try:
            with contextlib.suppress(UnsupportedError):
                fs.expect_status(codes, operation, *paths)
        except MismatchError as error:
            steps = list(fs.steps)
            for undo in (fs.remove, fs.rmdir):
                with contextlib.suppress(StatusError):
                    undo(new)
            raise MismatchError(f"UNIMPLEMENTED or {error.expected}", error.got, steps) from None
