"""The arguments of the `tffs` command. A subcommand's module is imported only when it is chosen."""

import argparse
import atexit
import gc
import importlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from tffs.deploy import version
from tffs.errors import CommandError

Run = Callable[[argparse.Namespace], int]


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = _parser(chosen=words[:1]).parse_args(words)
        if argv is None and arguments.module == "tffs.commands.files":
            _collect_garbage_rarely()
        run: Run = importlib.import_module(arguments.module).run
        return run(arguments)
    except CommandError as error:
        print(f"tffs {words[0]}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _collect_garbage_rarely() -> None:
    """Searching the objects of a store's libraries, while they load and again at exit, takes a third of a second."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _parser(chosen: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tffs", description="Give TensorFlow a filesystem in Python.")
    wants_version = any(word.startswith("--v") for word in chosen)  # Finding it may run git.
    parser.add_argument("--version", action="version", version=f"tffs {version.running()}" if wants_version else "")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        subparser.set_defaults(module=module)
        return subparser

    ls = command("ls", "tffs.commands.files", "list a directory, on any scheme or on this machine")
    ls.add_argument("-l", "--long", action="store_true", help="also give each size and time of change")
    ls.add_argument("-r", "-R", "--recursive", action="store_true", help="list everything below it")
    cat = command("cat", "tffs.commands.files", "write a file to standard output")
    for subparser in (ls, cat):
        subparser.add_argument("uri", metavar="URI", help="a URI or a local path, taken literally")
    cp = command("cp", "tffs.commands.files", "copy a file or a tree between any schemes and local paths")
    cp.add_argument("-r", "-R", "--recursive", action="store_true", help="copy a directory")
    mv = command("mv", "tffs.commands.files", "move a file or a tree between any schemes and local paths")
    for subparser, note in ((cp, "; - is standard {}"), (mv, "")):
        source = f"a URI or a local path; DIR/. means a directory's contents{note.format('input')}"
        subparser.add_argument("source", metavar="SOURCE", help=source)
        target = f"the new name, or an existing directory to put it in{note.format('output')}"
        subparser.add_argument("target", metavar="TARGET", help=target)
    rm = command("rm", "tffs.commands.files", "remove files or trees")
    rm.add_argument("-r", "-R", "--recursive", action="store_true", help="remove a directory and all below it")
    rm.add_argument("uris", metavar="URI", nargs="+", help="a URI or a local path, taken literally")
    sync = command("sync", "tffs.commands.files", "make one tree match another, and copy only what has changed")
    sync.add_argument("source", metavar="SOURCE", help="a URI or a local path")
    sync.add_argument("target", metavar="TARGET", help="the tree that is to match it")
    sync.add_argument("--delete", action="store_true", help="then remove what only the target has")
    sync.add_argument(
        "--exclude", metavar="PATTERN", action="append", default=[], help="leave alone the names or paths that match"
    )
    sync.add_argument("--dry-run", action="store_true", help="say what would be done, and change nothing")
    for name, subparser in {"ls": ls, "cat": cat, "cp": cp, "mv": mv, "rm": rm, "sync": sync}.items():
        subparser.set_defaults(action=name)

    new = command("new", "tffs.deploy.new", "make a plugin project that passes its tests")
    new.add_argument("name", metavar="NAME", help="the scheme, and the folder to make")

    for name, module, summary in (
        ("check", "tffs.testing.command", "run the compliance suite on a plugin"),
        ("bench", "tffs.testing.bench.command", "measure a scheme's throughput, latency and requests"),
    ):
        subparser = command(name, module, summary)
        if name in chosen:
            importlib.import_module(module).add_arguments(subparser)

    pack = command("pack", "tffs.deploy.pack.command", "pack a plugin project for other machines")
    pack.add_argument("project", metavar="PROJECT", type=Path, help="the folder that holds pyproject.toml")
    pack.add_argument("--format", choices=("wheel", "bundle", "so"), default="wheel", help="default: wheel")
    pack.add_argument("-o", "--output", metavar="DIR", type=Path, required=True, help="where to put the result")
    pack.add_argument("--python-version", metavar="X.Y", help="bundle: the target's Python, if not this one")
    pack.add_argument(
        "--platform", metavar="TAG", help="bundle: the target's platform, such as manylinux_2_28_aarch64, if not this"
    )

    run = command("run", "tffs.deploy.run", "run a command whose Python processes get the schemes with TensorFlow")
    run.usage = "%(prog)s [-h] -- COMMAND [ARGUMENT ...]"
    run.add_argument("command", metavar="COMMAND", nargs=argparse.REMAINDER, help="any program, with its arguments")

    autoload = command("autoload", "tffs.deploy.autoload", "do as `run` does, for every process of this environment")
    autoload.add_argument("state", choices=("on", "off"))

    cache = command("cache", "tffs.commands.cache", "fill, describe or empty the disk cache")
    actions = cache.add_subparsers(title="actions", dest="action", metavar="ACTION", required=True)
    warm = actions.add_parser("warm", help="fetch a file, a tree, or what a pattern with * matches")
    warm.add_argument("uri", metavar="URI")
    warm.add_argument("--max-size", metavar="SIZE", help="such as 200GB; default: leave a fifth of the disk free")
    info = actions.add_parser("info", help="say how much the cache holds")
    clear = actions.add_parser("clear", help="delete all that the cache holds")
    for action in (warm, info, clear):
        action.add_argument("--directory", metavar="DIR", help="default: as in TFFS_CONFIG or TFFS_CACHE_DIR")

    schemes = command("schemes", "tffs.commands.schemes", "list each scheme, where it comes from and what it can do")
    doctor = command("doctor", "tffs.commands.doctor", "check this environment, and give a remedy for each fault")
    doctor.add_argument("uri", metavar="URI", nargs="?", help="also check that this can be read; nothing is written")
    for subparser in (schemes, doctor):
        subparser.add_argument("--json", action="store_true", help="print JSON")
    return parser
