"""Copying files and trees between any two locations, several files at once."""

import errno
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from tffs.base import Stat
from tffs.core.calls import cancellation, tasks
from tffs.files.locations import Location, SchemeLocation
from tffs.files.writing import PIECE_SIZE, Draft

_BATCH = 64

Progress = Callable[[int], object]
"""Called with each further count of bytes that has been copied."""


@dataclass(frozen=True)
class Entry:
    """One file to copy, or one empty directory to make."""

    source: Location
    target: Location
    stat: Stat


def walk(top: Location) -> Iterator[tuple[str, dict[str, Stat]]]:
    """Each directory of a tree, as its path relative to `top` with its entries. Several are listed at once."""
    waiting = [""]
    while waiting:
        # The deepest go first. Links that lead in a circle then soon fail, where level by level they would multiply.
        batch, waiting = waiting[-_BATCH:], waiting[:-_BATCH]
        for path, listing in zip(batch, tasks.each(lambda path: (top / path).children(), batch), strict=True):
            yield path, listing
            waiting += [join(path, name) for name, stat in listing.items() if stat.is_dir]


def join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory else name


def plan(source: Location, target: Location) -> list[Entry]:
    """What to copy so that `target` holds the file or the tree at `source`."""
    stat = source.stat()
    if not stat.is_dir:
        return [Entry(source, target, stat)]
    if f"{target.canonical()}/".startswith(f"{source.canonical().removesuffix('/')}/"):
        raise OSError(errno.EINVAL, f"a directory cannot be copied into itself, {target}", str(source))
    entries = []
    for directory, listing in walk(source):
        # A directory with files comes into being with them.
        wanted = {join(directory, name): found for name, found in listing.items() if not found.is_dir}
        for path, found in (wanted if listing else {directory: Stat(is_dir=True)}).items():
            entries.append(Entry(source / path, target / path, found))
    return entries


def plan_each(source: Location, target: Location, names: Iterable[str]) -> list[Entry]:
    """As `plan`, for some of a directory's entries."""
    return [
        entry for planned in tasks.each(lambda name: plan(source / name, target / name), names) for entry in planned
    ]


def copy_all(entries: Sequence[Entry], progress: Progress | None = None) -> None:
    """After a failure no further file is begun. Each target is then either as it was, or a whole copy."""
    drafts: set[Draft] = set()

    def copy(entry: Entry) -> None:
        if entry.stat.is_dir:
            entry.target.makedirs()
        elif isinstance(entry.source, SchemeLocation) and entry.source.shares_object_store(entry.target):
            entry.source.call("copy_file", entry.target)
            if progress:
                progress(entry.stat.size)
        else:
            with entry.source.open() as file:
                drafts.add(draft := entry.target.create())
                while piece := file.read(PIECE_SIZE):
                    cancellation.check()
                    draft.write(piece)
                    if progress:
                        progress(len(piece))
                draft.publish()
                drafts.remove(draft)

    try:
        tasks.each(copy, entries)
    finally:
        tasks.each(Draft.discard, list(drafts))


def copy(source: Location, target: Location) -> None:
    copy_all(plan(source, target))
