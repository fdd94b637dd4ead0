"""Removing files and directories. Nothing is ever removed through a link, since it may lead out of the tree."""

import contextlib
import errno
import itertools
import time
from collections.abc import Callable, Iterable, Mapping

from tffs.base import Stat
from tffs.core import paths
from tffs.core.dirs.deletion import delete_keys
from tffs.files.bulk import attempt_each
from tffs.files.locations import Location
from tffs.files.os_errors import ABSENT

_LONGEST_PAUSE = 24 * 3600


def remove_named(locations: Iterable[Location], recursive: bool) -> list[OSError]:
    """Remove files, or whole trees, and return the failures. A link is removed, and not what it leads to."""
    operation = "delete_recursively" if recursive else "delete_file"
    return list(attempt_each(lambda location: location.call(operation), locations)[1].values())


def remove_listed(entries: Mapping[Location, Stat]) -> list[OSError]:
    """Remove what a listing showed, on one scheme, and return the failures. A directory goes only if it is empty."""
    directories = [location for location, stat in entries.items() if stat.is_dir]
    links = links_among(directories)
    is_behind_link = below(links)
    files = {location: stat for location, stat in entries.items() if not stat.is_dir and not is_behind_link(location)}
    if len(files) > 1 and (first := next(iter(files))).is_on_object_store:

        def delete_together(_: Location) -> None:
            with first.in_store("delete") as (store, _path):
                delete_keys(store, [(first.operations.locate(file.uri)[1], stat) for file, stat in files.items()])

        failures = list(attempt_each(delete_together, [first])[1].values())
    else:
        failures = [failure for failure in remove_named(files, False) if not isinstance(failure, ABSENT)]
    return failures + prune(directories, links)


def remove_leftovers(directory: Location) -> None:
    """Remove the temporary files of killed writers, if that is allowed. One that changed today may still be in use."""
    with contextlib.suppress(OSError, NotImplementedError):
        for name, stat in ({} if directory.is_on_object_store else directory.children()).items():
            if paths.TEMPORARY_NAME.fullmatch(name) and 0 < stat.mtime < time.time() - _LONGEST_PAUSE:
                (directory / name).call("delete_file")


def prune(directories: Iterable[Location], links: set[Location]) -> list[OSError]:
    """Remove those directories that are empty, from the deepest, and those that are links."""

    def remove(directory: Location) -> None:
        if directory in links:
            directory.call("delete_file")
        elif directory.is_on_object_store or not directory.store:
            if not directory.is_top:
                directory.call("delete_dir")
        elif not (directory.is_top or directory.children()):
            with directory.in_store("rmdir") as (store, path):
                store.change("rmdir", path)  # `delete_dir` would ask again whether it is a link, which can be slow.

    def depth(directory: Location) -> int:
        return directory.uri.rstrip("/").count("/")

    failures: list[OSError] = []
    reachable = itertools.filterfalse(below(links), directories)
    for _, level in itertools.groupby(sorted(reachable, key=depth, reverse=True), depth):
        failures += attempt_each(remove, level)[1].values()
    # On an object store, a directory goes with its last file.
    return [error for error in failures if not isinstance(error, ABSENT) and error.errno != errno.ENOTEMPTY]


def links_among(directories: Iterable[Location]) -> set[Location]:
    """Those of some directories on one scheme that are links."""
    directories = list(directories)
    if not directories or not directories[0].store or directories[0].is_on_object_store:
        return set()
    with directories[0].in_store() as (store, _):
        path_of = {directory: directory.operations.locate(directory.uri)[1] for directory in directories}
        links = store.links_among([path for path in path_of.values() if path != store.root])
    return {directory for directory, path in path_of.items() if path in links}


def behind_link(location: Location) -> OSError:
    return OSError(errno.ELOOP, "it lies behind a symbolic link, so it was not removed", str(location))


def below(directories: Iterable[Location]) -> Callable[[Location], bool]:
    """A test of whether a location lies below one of these, going by its name."""
    uris = {directory.uri.rstrip("/") for directory in directories}
    return lambda location: not uris.isdisjoint(paths.ancestors(location.uri.rstrip("/")))
