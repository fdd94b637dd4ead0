"""`tffs.patch_stdlib`: sending the calls of Python's own file functions to the file layer, if they name a URI."""

import builtins
import contextvars
import functools
import glob
import os
import pathlib
import shutil
from collections.abc import Iterator
from typing import Any

from tffs.files.locations import locate
from tffs.files.os_errors import ABSENT
from tffs.files.stdlib import functions
from tffs.files.stdlib.detaching import detached
from tffs.files.stdlib.opening import open_uri
from tffs.files.stdlib.replacing import Function, replace, text_of
from tffs.host import workarounds
from tffs.schemes import available, registry

_HANDLERS: dict[Any, dict[str, Function]] = {
    builtins: {"open": open_uri},
    os: {
        "stat": functions.stat,
        "lstat": functools.partial(functions.stat, follow_symlinks=False),
        "access": functions.access,
        "scandir": functions.Listing,
        "listdir": lambda path: [entry.name for entry in functions.Listing(path)],
        "mkdir": lambda path, mode=0, **_: locate(path).call("create_dir"),
        "makedirs": functions.makedirs,
        "rmdir": lambda path, **_: locate(path).call("delete_dir"),
        **dict.fromkeys(("remove", "unlink"), lambda path, **_: locate(path).call("delete_file")),
        **dict.fromkeys(("rename", "replace"), functions.rename),
        **dict.fromkeys(("open", "truncate", "chmod", "chown", "utime", "chdir", "statvfs"), functions.unsupported),
        **dict.fromkeys(("link", "symlink", "readlink"), functions.unsupported),
    },
    os.path: {
        # Python's own would answer False in an outage.
        **dict.fromkeys(("exists", "lexists"), lambda path: bool(locate(path).find())),
        "isfile": lambda path: bool((found := locate(path).find()) and not found.is_dir),
        "isdir": lambda s: bool((found := locate(s).find()) and found.is_dir),
        "islink": lambda path: locate(path).is_link(),
        **dict.fromkeys(("abspath", "realpath"), functions.absolute),
    },
    shutil: {
        **{name: getattr(functions, name) for name in ("copyfile", "copytree", "move", "rmtree")},
        # A store has no modes or times to set. `copy` and `copy2` are `copyfile` and then one of these.
        **dict.fromkeys(("copymode", "copystat"), lambda src, dst, **_: None),
    },
    pathlib.Path: {"touch": functions.touch, "absolute": lambda path: path},
}
_WALKERS = (glob, "iglob"), (os, "walk"), (pathlib.Path, "glob"), (pathlib.Path, "rglob"), (pathlib.Path, "walk")
_PATH_KEYWORDS = frozenset(("file", "path", "name", "src", "dst", "top", "pathname", "root_dir"))

_is_on = False
_failures: contextvars.ContextVar[list[OSError]] = contextvars.ContextVar("failures")
"""What has failed below the walker that is running."""


def patch_stdlib() -> None:
    """Make `open`, `os`, `os.path`, `glob`, `shutil` and `pathlib` take a URI of any scheme, from now on.

    Every other path is left as it was. TensorFlow is not imported, and calling this again does nothing.
    """
    global _is_on
    if _is_on:
        return
    _is_on = True
    workarounds.install()  # They store the files that are dropped, or are still open at exit.
    wraps: list[Any] = [(pathlib.PurePath, "__str__", _with_both_slashes)]
    for owner, handlers in _HANDLERS.items():
        wraps += [(owner, name, functools.partial(_routed, handler)) for name, handler in handlers.items()]
    replace(wraps + [(owner, name, _raising_failures) for owner, name in _WALKERS if hasattr(owner, name)])


def serves(path: object) -> bool:
    """Whether Python's file functions now take this for a URI."""
    scheme, colon, rest = text_of(path).partition(":")
    if not (colon and _is_on and rest[:1] in ("/", "") and "/" not in scheme):
        return False
    return scheme in registry.tables or scheme in available.used_early or scheme in _known_schemes()


@functools.cache
def _known_schemes() -> set[str]:
    return set(available.known())


def _routed(handler: Function, original: Function) -> Function:
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        named = [value for name, value in keywords.items() if name in _PATH_KEYWORDS] if keywords else ()
        is_wanted = any(map(serves, (*arguments[:2], *named)))
        if not is_wanted or any(value is not None for name, value in keywords.items() if name.endswith("dir_fd")):
            return original(*arguments, **keywords)
        try:
            return detached(handler, *arguments, **keywords)
        except OSError as error:
            if not isinstance(error, ABSENT):
                _failures.get([]).append(error)
            raise

    return replacement


def _raising_failures(original: Function) -> Function:
    """Python's walkers pass over a directory that they cannot list, so in an outage they would find nothing."""

    def walk(*arguments: Any, **keywords: Any) -> Iterator[Any]:
        failures: list[OSError] = []
        context = contextvars.copy_context()
        context.run(_failures.set, failures)
        results = context.run(original, *arguments, **keywords)
        while (result := context.run(next, results, None)) is not None and not failures:
            yield result
        if failures:
            raise failures[0]

    return _routed(walk, original)


def _with_both_slashes(original: Function) -> Function:
    """pathlib drops one slash of `://`. With it back, TensorFlow and Keras take a `Path` for a URI too."""

    def text(path: pathlib.PurePath) -> str:
        spelled: str = original(path)
        if ":/" not in spelled or not serves(spelled) or "://" in spelled:
            return spelled
        return spelled.replace(":/", "://", 1)

    return text
