"""`tffs cache warm`, `info` and `clear`."""

import argparse
import re

from tqdm import tqdm

from tffs.core import paths
from tffs.core.cache import access, settings
from tffs.core.cache.disk import block
from tffs.core.cache.disk.folder import Folder
from tffs.core.calls import tasks
from tffs.core.operations import Operations
from tffs.errors import CommandError, RegistrationError, StatusError, cause_of, redact_uri
from tffs.files.locations import Location, on_scheme
from tffs.files.os_errors import describe, raise_all
from tffs.files.tree import LeftOutError, Tree, walk
from tffs.schemes import config, lookup


def run(arguments: argparse.Namespace) -> int:
    try:
        settings.read_environment()
        settings.replace("config", config.configured_caches())
        if arguments.action == "warm":
            _warm(arguments.uri, arguments.directory, arguments.max_size)
        else:
            for folder in _folders(arguments.directory):
                {"info": _describe, "clear": _clear}[arguments.action](folder)
    except (RegistrationError, ValueError) as error:
        raise CommandError(str(error)) from error
    except StatusError as error:
        raise CommandError(f"{redact_uri(arguments.uri)}: {cause_of(error)}") from error
    except OSError as error:
        raise CommandError(f"the cache's folder cannot be used: {error}") from error
    return 0


def _folders(directory: str | None) -> list[Folder]:
    configured = [] if directory else [each.directory for each in settings.in_force]
    return [Folder(path) for path in dict.fromkeys([settings.directory_for(directory), *configured])]


def _describe(folder: Folder) -> None:
    files, space = set(), 0
    for entry in folder.entries():
        files.add(entry.name.partition("-")[0])
        space += entry.space
    print(f"{folder.directory}: {_readable(space)} from {len(files):,} files")
    for each in settings.in_force:
        if each.directory == folder.directory:
            limit = f"up to {_readable(each.max_size)}" if each.max_size else "while a fifth of the disk stays free"
            print(f"  {redact_uri(each.prefix)}, {limit}")


def _clear(folder: Folder) -> None:
    print(f"{folder.directory}: freed {_readable(folder.clear())}")


def _warm(uri: str, directory: str | None, max_size: str | None) -> None:
    top = re.sub(r"[^/]*[*?[\\].*", "", uri) if "*" in uri else uri  # The directory above the first wildcard.
    default = settings.checked(top)
    operations = lookup.binding_of(uri).operations
    if not isinstance(operations, Operations) or not operations.store.backend.remote:
        raise CommandError(f"{paths.scheme_of(uri)}:// is not a remote plugin, so it is never cached")
    store, path = operations.locate(top)
    usual = configured.settings if (configured := access.covering(store, path)) else default
    settings.cache(top, directory or usual.directory, max_size or usual.max_size, prefetch=False)
    prefix = access.covering(store, path)
    if not prefix or not prefix.is_shared:
        raise CommandError("this plugin does not name its endpoint, so no other process could use what is fetched")
    matches = operations.get_matching_paths(uri) if "*" in uri else [uri]
    if not matches:
        raise CommandError(f"nothing matches {redact_uri(uri)}")
    files = dict(entry for found in tasks.each(_files, map(on_scheme, matches)) for entry in found)
    total = sum(files.values())

    def fetch(file: str) -> None:
        reader = operations.new_random_access_file(file)
        try:
            buffer, offset = memoryview(bytearray(min(files[file] + 1, block.SIZE))), 0
            while count := reader.fill(offset, buffer):
                if prefix.folder.has_refused:
                    problem = prefix.folder.problem or "it has reached its max_size"
                    raise CommandError(f"the cache took only part of {_readable(total)}: {problem}")
                offset += count
                with bar.get_lock():
                    bar.update(count)
        finally:
            reader.cleanup()

    # With `disable=None`, the bar is drawn only on a terminal.
    with tqdm(total=total, unit="B", unit_scale=True, disable=None) as bar:
        tasks.each(fetch, files)
    print(f"{prefix.folder.directory} holds all {len(files):,} files of {redact_uri(uri)}, {_readable(total)}")


def _files(top: Location) -> list[tuple[str, int]]:
    """Each file at or below `top`, with its size."""
    try:
        tree = walk(top) if (stat := top.stat()).is_dir else Tree({"": stat})
        raise_all([problem for problem in tree.problems.values() if not isinstance(problem, LeftOutError)])
    except OSError as error:
        raise CommandError(describe(error)) from error
    return [((top / path).uri, stat.size) for path, stat in tree.entries.items() if not stat.is_dir]


def _readable(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, 4)
    return f"{size / 1000**power:.1f} {'kMGT'[power - 1]}B" if power else f"{size} B"
