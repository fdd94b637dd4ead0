"""`tffs ls`, `cat`, `cp`, `mv`, `rm` and `sync`, on any scheme and on local paths. Names are literal."""

import argparse
import contextlib
import datetime
import errno
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator

from tffs.base import Stat
from tffs.errors import CommandError, RegistrationError
from tffs.files import copying, moving, removal
from tffs.files.locations import Location, locate
from tffs.files.os_errors import describe, raise_all
from tffs.files.plan import Plan, Step
from tffs.files.syncing import Sync
from tffs.files.tree import walk


def run(arguments: argparse.Namespace) -> int:
    actions = {"ls": _list, "cat": _print, "cp": _copy, "mv": _move, "rm": _remove, "sync": _sync}
    try:
        with _cleaning_up_after_sigterm():
            actions[arguments.action](arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # A reader such as `head` has had enough. Python would flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        lines = map(describe, getattr(error, "problems", [error]))
        raise CommandError(f"\ntffs {arguments.action}: ".join(map(_printable, lines))) from error
    except (NotImplementedError, RegistrationError) as error:
        raise CommandError(str(error)) from error
    return 0


@contextlib.contextmanager
def _cleaning_up_after_sigterm() -> Iterator[None]:
    """By default the process would end at once, and leave its temporary files and unfinished uploads."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def leave(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # Some schedulers send it to the process and again to its group.
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _printable(text: str) -> str:
    """A key may hold the terminal's control characters."""
    return text if text.isprintable() else repr(text)


def _say(start: str, name: str) -> None:
    sys.stdout.buffer.write(os.fsencode(f"{start}{_printable(name) if sys.stdout.isatty() else name}\n"))


def _list(arguments: argparse.Namespace) -> None:
    top, problems = locate(arguments.uri), []
    if not (stat := top.stat()).is_dir:
        entries = {top.name: stat}
    elif arguments.recursive:
        tree = walk(top)
        entries, problems = tree.entries, list(tree.problems.values())
    else:
        entries = top.children()
    for name, stat in sorted(entries.items(), key=lambda entry: entry[0].split("/")):
        _say(_details(stat) if arguments.long else "", f"{name}/" if stat.is_dir else name)
    sys.stdout.flush()
    raise_all(problems)


def _details(stat: Stat) -> str:
    changed = f"{datetime.datetime.fromtimestamp(stat.mtime):%Y-%m-%d %H:%M:%S}" if stat.mtime else "-"
    return f"{'-' if stat.is_dir else stat.size:>13}  {changed:>19}  "


def _print(arguments: argparse.Namespace) -> None:
    _send(arguments.uri, "-")


def _send(source: str, target: str) -> None:
    """Copy one file where either end may be a pipe, which has no name, size or version."""
    with contextlib.nullcontext(sys.stdin.buffer) if source == "-" else copying.open_source(locate(source)) as stream:
        if target == "-":
            sys.stdout.buffer.writelines(copying.pieces_of(stream))
        elif source != "-":
            copying.copy_stream(stream, _destination(locate(source), False, locate(target)))
        elif target.endswith("/"):
            raise CommandError(f"standard input has no name, so add one to {locate(target)}")
        else:
            copying.copy_stream(stream, locate(target))


def _copy(arguments: argparse.Namespace) -> None:
    if any(word == "-" or locate(word).is_stream for word in (arguments.source, arguments.target)):
        _send(arguments.source, arguments.target)
        return
    source = locate(arguments.source)
    if (stat := source.stat()).is_dir and not arguments.recursive:
        raise CommandError(f"{source} is a directory; add -r to copy it")
    target = _destination(source, stat.is_dir, locate(arguments.target))
    if stat.is_dir or source.canonical() != target.canonical():
        plan = Plan().add(source, target, stat)
        with _progress_bar(plan.steps) as progress:
            copying.copy(plan, progress)


def _move(arguments: argparse.Namespace) -> None:
    source = locate(arguments.source).past_the_cache()
    is_tree = not (source.is_link() and not source.find()) and source.stat().is_dir
    target = _destination(source, is_tree, locate(arguments.target))
    with _progress_bar(None) as progress:
        if is_tree and _means_contents(source):
            plan = Plan().add(source, target)
            if plan.steps[1:]:  # The directory itself stays.
                moving.move(Plan(plan.steps[1:], plan.problems), progress)
            raise_all(plan.problems)
        else:
            moving.move_whole(source, target, progress)


def _remove(arguments: argparse.Namespace) -> None:
    locations = [locate(uri) for uri in arguments.uris]
    for location in filter(_means_contents, locations):
        raise CommandError(f"{location} ends in a dot, which is too easily a mistake; give the directory's name")
    failures = removal.remove_named(locations, arguments.recursive)
    for failure in failures:
        if failure.errno == errno.EISDIR:
            failure.strerror = "it is a directory; add -r to remove it"
    raise_all(failures)


def _sync(arguments: argparse.Namespace) -> None:
    source, target = locate(arguments.source), locate(arguments.target)
    sync = Sync(source, target, arguments.delete, arguments.exclude)
    if not arguments.dry_run:
        with _progress_bar(sync.steps) as progress:
            sync.carry_out(progress)
        return
    for step in sync.steps:
        _say("make " if step.stat.is_dir else "copy ", str(step.target))
    for path in sync.extras:
        _say("delete ", str(target / path))
    raise_all(sync.problems)


@contextlib.contextmanager
def _progress_bar(steps: Iterable[Step] | None) -> Iterator[copying.Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm  # It is slow to import.

    total, lock = steps and sum(step.stat.size for step in steps if not step.stat.is_dir), threading.Lock()
    with tqdm(total=total or None, unit="B", unit_scale=True, unit_divisor=1024) as bar:

        def advance(_: Step, count: int) -> None:
            with lock:
                bar.update(count)

        yield advance


def _destination(source: Location, is_tree: bool, target: Location) -> Location:
    """As with `cp`: an existing directory receives the source under its own name, and `A/.` means A's contents."""
    try:
        found = target.past_the_cache().find()
    except PermissionError:  # A user who may only write cannot look first.
        found = None
    if is_tree and found and not found.is_dir:
        raise CommandError(f"{target} is a file, so the directory {source} cannot take its place")
    is_directory = found.is_dir if found else target.path.endswith("/") and not is_tree
    return target / source.name if is_directory and not _means_contents(source) else target


def _means_contents(location: Location) -> bool:
    return location.path.rstrip("/").rpartition("/")[2] in (".", "..")
