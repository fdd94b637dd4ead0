"""Carrying out a plan, several files at once. Each target ends up either as it was, or as a whole copy."""

import contextlib
import io
import select
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from tffs.base import Stat
from tffs.core.calls import cancellation
from tffs.core.read.versions import same_version
from tffs.core.write.whole import ENDING_SIZE
from tffs.files.bulk import attempt_each
from tffs.files.locations import Location
from tffs.files.os_errors import changed, raise_all
from tffs.files.plan import Plan, Step
from tffs.files.writing import PIECE_SIZE

Progress = Callable[[Step, int], object]
"""Called with each further count of bytes that has been copied, and with 0 when a step is done."""


@dataclass(frozen=True)
class Copied:
    source: Stat
    """The version that was copied."""
    target: Stat | None = None
    """The version that it became, if the store told."""
    ending: bytes | None = None
    """Its last bytes, if they passed through this machine."""


def copy(plan: Plan, progress: Progress | None = None) -> None:
    """Copy all that can be copied, and then raise for what could not."""
    _, failures = copy_steps(plan.checked(), progress)
    raise_all([*plan.problems, *failures.values()])


def copy_steps(
    steps: Sequence[Step], progress: Progress | None, when_copied: Callable[[Step, Copied], None] | None = None
) -> tuple[dict[Step, Copied], dict[Step, OSError]]:
    writable = writable_among(step.target for step in steps if not step.stat.is_dir)

    def carry_out(step: Step) -> Copied:
        def report(count: int) -> None:
            if progress:
                progress(step, count)

        if step.stat.is_dir:
            step.target.makedirs()
            copied = Copied(step.stat)
        elif step.source.operations is step.target.operations and step.target.is_on_object_store:
            copied = _copy_in_store(step, step.target in writable)
            report(step.stat.size)
        else:
            copied = _copy_through(step, step.target in writable, report)
        if when_copied:
            when_copied(step, copied)
        report(0)
        return copied

    return attempt_each(carry_out, steps)


def writable_among(targets: Iterable[Location]) -> set[Location]:
    """Those targets on one object store that need no look of their own, which would cost several requests each."""
    targets = list(targets)
    if not targets or not targets[0].is_on_object_store:
        return set()
    with targets[0].in_store("write") as (store, _):
        by_path = {target.operations.locate(target.uri)[1]: target for target in targets}
        return {by_path[path] for path in store.writable_among(list(by_path))}


def _copy_in_store(step: Step, is_checked: bool) -> Copied:
    source = step.source.past_the_cache()
    stat = step.stat if is_checked and step.stat.version else source.stat()
    if is_checked and stat.size:
        with source.in_store("write") as (store, path):
            store.copy_key(path, stat, source.operations.locate(step.target.uri)[1])
    else:
        source.call("copy_file", step.target)
    return Copied(stat)


def _copy_through(step: Step, is_checked: bool, report: Callable[[int], object]) -> Copied:
    source = step.source
    with source.open() as file, step.target.create(is_checked) as draft:
        buffer = memoryview(bytearray(min(file.size + 4096, PIECE_SIZE)))
        ending = b""
        while count := file.readinto(buffer):
            cancellation.check()
            draft.write(buffer[:count])
            ending = (ending + buffer[:count][-ENDING_SIZE:])[-ENDING_SIZE:]
            report(count)
        # A file that is held open shows nothing of a rewrite. Any other reader keeps to one version, or a longer one.
        is_held_open = not source.store or source.store.backend.holds_files
        if not same_version(file.stat, source.stat()) if is_held_open else draft.tell() != file.size:
            raise changed(source, "it changed while it was being copied, so its target was left as it was")
    return Copied(file.stat, draft.stored, ending)


def copy_stream(stream: Any, target: Location) -> None:
    """Copy where either end is a pipe that the user named, which has no size and no version."""
    with open(target.path, "wb") if target.is_stream else target.create() as draft:
        for piece in pieces_of(stream):
            draft.write(piece)


def pieces_of(stream: Any) -> Iterator[bytes]:
    """What a file or a pipe holds, as it arrives.

    A signal that comes just before a read begins does not interrupt it, and its handler would wait as long as the pipe
    stays silent. So the waiting is done apart, in short steps.
    """
    while True:
        with contextlib.suppress(io.UnsupportedOperation):  # A store's file has no descriptor, and waits in steps too.
            while not select.select([stream], [], [], cancellation.POLL_SECONDS)[0]:
                pass
        if not (piece := stream.read1(PIECE_SIZE)):
            return
        yield piece


def open_source(source: Location) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Open a file that the user named. Only such a one may be a pipe, since reading it can wait for ever."""
    return open(source.path, "rb") if source.is_stream else source.open()
