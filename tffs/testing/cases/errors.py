"""No method turns an unexpected error into an answer. Each case raises one wherever the method could catch it."""

from collections.abc import Callable
from typing import Any

from tffs.core.calls.backend import Policy
from tffs.errors import Code, StatusError
from tffs.testing.cases import reads
from tffs.testing.drivers.methods import Methods, needs_uploads
from tffs.testing.faults.tracing import Drops, Surprises
from tffs.testing.spec import sample
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import MismatchError, UnseenError
from tffs.testing.spec.rules import ABSENCE, NO_ANSWER
from tffs.testing.spec.sandbox import KIB, MIB, Ranges, Sandbox, describe

OLD, NEW = b"the old content", b"new content, which is longer"

_MOST_ROUNDS = 24

Round = Callable[[Methods, Methods, str], None]
"""It gets the plugin's methods, the same methods with a surprise in them, and a new name. It checks what they give."""


def _in_rounds(fs: Sandbox, one_round: Round, kind: type[Surprises] = Surprises) -> None:
    """Until each handler on the way has had its exception. To fail is then right, with any code but NOT_FOUND."""
    sound = Methods(fs)
    surprises = kind(sound.plugin)
    # A drop leaves broken connections in a pool, which the next round must get past.
    surprised = Methods(fs, surprises, retries=Policy.retries if kind is Drops else 0)
    for number in range(_MOST_ROUNDS):
        surprises.begin_round()
        fs.steps.clear()
        try:
            one_round(sound, surprised, f"f{number}")
        except MismatchError as error:
            if not surprises.latest:
                raise
            raise MismatchError(error.expected, f"{error.got}\nThe plugin hid {surprises.latest}.") from None
        except (StatusError, UnseenError) as error:
            if not surprises.latest:
                raise
            if isinstance(error, StatusError) and error.code is Code.NOT_FOUND:
                remark = f"The plugin turned {surprises.latest} into FileNotFoundError, so an outage would become one."
                raise MismatchError("an error other than NOT_FOUND", f"{describe(error)}\n{remark}") from None
        if not surprises.latest:
            return


@case(ABSENCE, reads=sample.FILES, any_data=True)
def unexpected_error_is_not_translated_into_a_missing_file(fs: Sandbox) -> None:
    path, *_ = sample.some_files(fs)
    for kind in (RuntimeError, OSError, PermissionError, ConnectionError, TimeoutError):

        def fail(*arguments: Any, kind: type[Exception] = kind) -> None:
            raise kind("the suite made this call fail")

        if fs.status(Methods(fs, fail, retries=0).stat, path) is Code.NOT_FOUND:
            raise MismatchError("an error other than NOT_FOUND", f"NOT_FOUND from translate_error({kind.__name__}())")


@case(ABSENCE, reads=sample.FILES, any_data=True)
def unexpected_error_inside_stat_is_not_a_missing_file(fs: Sandbox) -> None:
    path, stat = next(iter(sample.some_files(fs, smallest=1).items()))
    _in_rounds(fs, lambda sound, surprised, _: fs.expect(surprised.stat(path).size, stat.size, "the length"))


def _expect_the_bytes(fs: Sandbox, path: str, content: Ranges, size: int, kind: type[Surprises]) -> None:
    def read(sound: Methods, surprised: Methods, name: str) -> None:
        data, _ = surprised.read(path, 1, size)
        fs.expect(data, content[1 : 1 + max(len(data), 1)], f"the bytes of {path!r} from offset 1")

    _in_rounds(fs, read, kind)


def expect_the_listing(fs: Sandbox, path: str, names: list[str], kind: type[Surprises]) -> None:
    _in_rounds(fs, lambda sound, surprised, _: fs.expect(sorted(surprised.listing(path)), names, "the listing"), kind)


@case(NO_ANSWER, reads=sample.FILES, any_data=True)
def unexpected_error_inside_a_read_is_not_a_short_file(fs: Sandbox) -> None:
    _expect_the_bytes(fs, *sample.pick(fs, sample.FILES, "notes.txt"), KIB, Surprises)


@case(NO_ANSWER, reads=reads.FILES, any_data=True)
def connection_lost_halfway_through_a_read_gives_no_wrong_bytes(fs: Sandbox) -> None:
    _expect_the_bytes(fs, *sample.pick(fs, reads.FILES, "large"), 4 * MIB, Drops)


@case(NO_ANSWER, reads=sample.FILES, any_data=True)
def unexpected_error_inside_a_listing_is_not_a_missing_entry(fs: Sandbox) -> None:
    expect_the_listing(fs, "", sample.some_directories(fs)[""], Surprises)


@case(NO_ANSWER, reads=sample.FILES, any_data=True)
def connection_lost_halfway_through_a_listing_is_not_its_end(fs: Sandbox) -> None:
    expect_the_listing(fs, *max(sample.some_directories(fs).items(), key=lambda listing: len(listing[1])), Drops)


def _change(name: str, change: Callable[[Methods, Methods, str], dict[str, int | None]]) -> None:
    """`change` returns what its success must leave: the length of each file, or None for one that is absent."""

    @case(NO_ANSWER, name=f"unexpected_error_inside_{name}_is_not_a_success")
    def check(fs: Sandbox) -> None:
        def one_round(sound: Methods, surprised: Methods, new: str) -> None:
            for path, size in change(sound, surprised, new).items():
                if size is None:
                    fs.expect_status(Code.NOT_FOUND, sound.stat, path)
                else:
                    fs.expect_status(Code.OK, sound.stat, path)
                    fs.expect((stat := sound.stat(path)).size * (not stat.is_dir), size, f"the length of {path!r}")

        if name == "an_upload":
            needs_uploads(fs)
        _in_rounds(fs, one_round)


def _write(sound: Methods, surprised: Methods, new: str) -> dict[str, int | None]:
    sound.write(new, OLD)
    surprised.write(new, NEW)
    return {new: len(NEW)}


def _upload(sound: Methods, surprised: Methods, new: str) -> dict[str, int | None]:
    with surprised.upload(new) as upload:
        surprised.call("put_part", 0, NEW, on=upload)
        surprised.call("complete", 1, on=upload)
    return {new: len(NEW)}


def _delete(sound: Methods, surprised: Methods, new: str) -> dict[str, int | None]:
    sound.write(new, OLD)
    surprised.call("delete", sound.key(new))
    return {new: None}


def _delete_many(sound: Methods, surprised: Methods, new: str) -> dict[str, int | None]:
    sound.write(new, OLD)
    return {} if surprised.call("delete_many", [sound.key(new)], then=list) else {new: None}


def _delete_tree(sound: Methods, surprised: Methods, new: str) -> dict[str, int | None]:
    if sound.defines("mkdir"):
        sound.call("mkdir", sound.key(new))
    sound.write(f"{new}/f", OLD)
    surprised.call("delete_tree", sound.key(new))
    return {f"{new}/f": None}


def _copy(sound: Methods, surprised: Methods, new: str) -> dict[str, int | None]:
    sound.write(new, NEW)
    surprised.call("copy", sound.key(new), sound.key(f"{new}.copy"))
    return {f"{new}.copy": len(NEW)}


def _rename(sound: Methods, surprised: Methods, new: str) -> dict[str, int | None]:
    sound.write(new, NEW)
    surprised.call("rename", sound.key(new), sound.key(f"{new}.moved"))
    return {new: None, f"{new}.moved": len(NEW)}


def _mkdir(sound: Methods, surprised: Methods, new: str) -> dict[str, int | None]:
    surprised.call("mkdir", sound.key(new))
    return {new: 0}


def _rmdir(sound: Methods, surprised: Methods, new: str) -> dict[str, int | None]:
    sound.call("mkdir", sound.key(new))
    surprised.call("rmdir", sound.key(new))
    return {new: None}


_change("a_write", _write)
_change("an_upload", _upload)
for _method in (_delete, _delete_many, _delete_tree, _copy, _rename, _mkdir, _rmdir):
    _change(_method.__name__.lstrip("_"), _method)
