"""`tffs ls`, `tffs cat` and `tffs cp`, on any scheme and on local paths. Names are literal, never patterns."""

import argparse
import datetime
import os
import shutil
import signal
import sys
import threading

from tqdm import tqdm

from tffs.base import Stat
from tffs.errors import CommandError, RegistrationError, cause_of
from tffs.files import copying
from tffs.files.locations import Location, locate
from tffs.files.writing import PIECE_SIZE


def run(arguments: argparse.Namespace) -> int:
    try:
        {"ls": _list, "cat": _print, "cp": _copy}[arguments.action](arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # A reader such as `head` has had enough. Python would flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        raise CommandError(f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error)) from error
    except (NotImplementedError, RegistrationError) as error:
        raise CommandError(str(error)) from error
    return 0


def _list(arguments: argparse.Namespace) -> None:
    top = locate(arguments.uri)
    if not (stat := top.stat()).is_dir:
        entries = {top.name: stat}
    else:
        listings = copying.walk(top) if arguments.recursive else [("", top.children())]
        entries = {copying.join(path, name): stat for path, listing in listings for name, stat in listing.items()}
    for name in sorted(entries, key=lambda name: name.split("/")):
        sys.stdout.buffer.write(os.fsencode(_line(name, entries[name], arguments.long)))


def _line(name: str, stat: Stat, long: bool) -> str:
    name += "/" if stat.is_dir else ""
    if sys.stdout.isatty() and not name.isprintable():  # A key may hold the terminal's control characters.
        name = repr(name)
    if not long:
        return f"{name}\n"
    changed = f"{datetime.datetime.fromtimestamp(stat.mtime):%Y-%m-%d %H:%M:%S}" if stat.mtime else "-"
    return f"{'-' if stat.is_dir else stat.size:>13}  {changed:>19}  {name}\n"


def _print(arguments: argparse.Namespace) -> None:
    with locate(arguments.uri).open() as file:
        shutil.copyfileobj(file, sys.stdout.buffer, PIECE_SIZE)


def _copy(arguments: argparse.Namespace) -> None:
    source = locate(arguments.source)
    is_tree = source.stat().is_dir
    if is_tree and not arguments.recursive:
        raise CommandError(f"{source} is a directory; add -r to copy it")
    entries = copying.plan(source, _destination(source, is_tree, locate(arguments.target)))
    total, lock = sum(entry.stat.size for entry in entries), threading.Lock()
    # With `disable=None`, the bar is drawn only on a terminal.
    with tqdm(total=total, unit="B", unit_scale=True, unit_divisor=1024, disable=None) as bar:

        def advance(count: int) -> None:
            with lock:
                bar.update(count)

        copying.copy_all(entries, advance)


def _destination(source: Location, is_tree: bool, target: Location) -> Location:
    """As with `cp`: an existing directory receives the source under its own name, and `A/.` means A's contents."""
    try:
        found = target.find()
    except PermissionError:  # A user who may only write cannot look first.
        found = None
    if is_tree and found and not found.is_dir:
        raise CommandError(f"{target} is a file, so the directory {source} cannot be copied to it")
    is_directory = found.is_dir if found else target.path.endswith("/") and not is_tree
    means_contents = source.path.rstrip("/").rpartition("/")[2] in (".", "..")
    return target / source.name if is_directory and not means_contents else target
