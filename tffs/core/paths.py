"""From the URI that a caller wrote to the path that a plugin gets."""

import os
import re
from urllib.parse import quote

from tffs.errors import Code, StatusError

UNREACHABLE = ("", ".", "..")
"""Names that no cleaned path holds."""

TEMPORARY_NAME = re.compile(r"\.tffs-[0-9a-f]{32}\.tmp")


def is_name(name: str) -> bool:
    """Whether a text that a store lists can be one name in a path."""
    return name not in UNREACHABLE and "/" not in name and "\0" not in name


def scheme_of(uri: str) -> str:
    """What comes before `://`, or nothing for a local path."""
    scheme, separator, _ = uri.partition("://")
    return scheme if separator else ""


def without_scheme(uri: str) -> str:
    return uri.partition("://")[2]


def clean(path: str) -> str:
    """Resolve `.`, `..` and repeated slashes by the text alone, as TensorFlow does. `..` stops at the top."""
    if "//" not in (enclosed := f"/{path}/") and "/." not in enclosed:
        return path
    names: list[str] = []
    for name in path.split("/"):
        if name not in UNREACHABLE:
            names.append(name)
        elif name == ".." and names:
            names.pop()
    return "/".join(names)


def resolve(uri: str, root: str, raw: bool) -> str:
    """The plugin's path for a URI. With a `root`, it is always at or below that."""
    path = without_scheme(uri)
    if not root:
        return path if raw else clean(path)
    path = clean(path)
    if ".." in path.replace("\\", "/").split("/"):
        raise StatusError(Code.INVALID_ARGUMENT, "a name holds `..` beside a backslash, which could leave the root")
    return join(root, quote(path, errors="surrogateescape") if raw else path)


def is_host_only(uri: str) -> bool:
    """Whether a URI is like `memory://a.txt`, which TensorFlow takes for its own parent."""
    return "/" not in without_scheme(uri)


def temporary_name() -> str:
    return f".tffs-{os.urandom(16).hex()}.tmp"


def join(parent: str, name: str) -> str:
    return f"{parent}/{name}" if parent and name else parent or name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> list[str]:
    """The directories above `path`, nearest first, without the root."""
    found = []
    while path := parent(path):
        found.append(path)
    return found


def depth(path: str) -> int:
    return path.count("/") + 1 if path else 0


def as_prefix(path: str) -> str:
    """What every path below `path` starts with."""
    return f"{path}/" if path else ""


def overlap(first: str, second: str) -> bool:
    """Whether two paths are the same, or one lies below the other."""
    first, second = as_prefix(first.rstrip("/")), as_prefix(second.rstrip("/"))
    return first.startswith(second) or second.startswith(first)
