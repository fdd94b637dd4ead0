"""TensorFlow's glob, which is C's `fnmatch` with FNM_PATHNAME, from as few listings as the pattern allows."""

import re
from dataclasses import dataclass
from functools import partial

from tffs.core import paths
from tffs.core.dirs.store import ABSENT, Store, unless
from tffs.errors import Code, StatusError

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_NESTED = r"\[:[a-z]*:\]|\[\..\.\]|\[=.=\]"
_MEMBER = rf"{_NESTED}|\\.|(?!{_NESTED})[^\]\\]"
_TOKEN = re.compile(rf"\[(?P<negated>[!^]?)(?P<members>\](?:{_MEMBER})*|(?:{_MEMBER})+)\]|\\?.", re.DOTALL)
_TOKEN_WITHOUT_BRACKETS = re.compile(r"(?P<members>(?!))|\\?.", re.DOTALL)
_MOST_BRACKETS = 256
_END = r"\[\..\.\]|\\?."
_RANGE = re.compile(rf"\[:(?P<named>[a-z]*):\]|\[=(?P<equal>.)=\]|(?P<low>{_END})(?:-(?P<high>{_END}))?", re.DOTALL)
_NOTHING = "(?!)"


@dataclass(frozen=True)
class Name:
    """The pattern for one name."""

    start: str
    """The literal text before the first wildcard."""
    regex: re.Pattern[str] | None
    """None if there is no wildcard."""

    def matches(self, name: str) -> bool:
        return bool(self.regex.fullmatch(name)) if self.regex else name == self.start


def parse(pattern: str) -> Name:
    start, is_literal = "", True
    runs = [""]  # What lies between the stars.
    # Each opening bracket is a search for its end, so many of them would take quadratic time.
    if "]" in pattern and pattern.count("[") > _MOST_BRACKETS:
        raise StatusError(Code.INVALID_ARGUMENT, f"one name of a pattern may hold at most {_MOST_BRACKETS} brackets")
    for token in (_TOKEN if "]" in pattern else _TOKEN_WITHOUT_BRACKETS).finditer(pattern):
        text = token[0]
        if text in ("[!]", "[^]"):  # The bracket never closes, so these are plain characters.
            literal = text
        elif text == "*":
            runs.append("")
            is_literal = False
            continue
        elif token["members"] or text in ("?", "\\"):
            runs[-1] += _bracket(token) if token["members"] else "." if text == "?" else _NOTHING
            is_literal = False
            continue
        else:
            literal = text[-1]
        runs[-1] += re.escape(literal)
        start += literal if is_literal else ""
    # Each inner run takes its first match and never gives it back, so many stars cannot take exponential time.
    inner = "".join(f"(?=(?P<g{index}>.*?{run}))(?P=g{index})" for index, run in enumerate(runs[1:-1]))
    regex = runs[0] + inner + (f".*{runs[-1]}" if len(runs) > 1 else "")
    return Name(start, None if is_literal else re.compile(regex, re.DOTALL))


def _bracket(token: re.Match[str]) -> str:
    members = ""
    for item in _RANGE.finditer(token["members"]):
        if item["named"] is not None:
            if item["named"] not in _CLASSES:
                return _NOTHING
            members += _CLASSES[item["named"]]
        elif item["equal"]:
            members += re.escape(item["equal"])
        elif (low := _letter(item["low"])) <= (high := _letter(item["high"] or item["low"])):
            members += f"{re.escape(low)}-{re.escape(high)}"
    if not members:
        return "." if token["negated"] else _NOTHING
    return f"[{'^' if token['negated'] else ''}{members}]"


def _letter(end: str) -> str:
    r"""The character of `a`, `\a` or `[.a.]`."""
    return end[len(end) // 2]


def matching(store: Store, pattern: str) -> list[str]:
    """The URIs that match. They keep the caller's spelling up to the first wildcard."""
    scheme, separator, rest = pattern.partition("://")
    if store.plugin.raw_paths:
        return _if_present(store, pattern)
    written = rest.split("/")
    names = [parse(name) for name in written]
    fixed = next((index for index, name in enumerate(names) if name.regex), len(names))
    prefix = scheme + separator + "/".join(name.start for name in names[:fixed])
    if fixed == len(names):
        # TensorFlow gives a plain name back as it came, and takes the final slash off any pattern.
        return _if_present(store, prefix.removesuffix("/") if "\\" in rest else prefix)
    top = paths.resolve(prefix, store.root, raw=False)
    levels = [name for name, text in zip(names[fixed:], written[fixed:], strict=True) if text not in ("", ".")]
    found = _search(store, top, levels)
    return sorted(f"{prefix}{'/' if fixed else ''}{path}" for path in found)


def _if_present(store: Store, uri: str) -> list[str]:
    return [uri] if _exists(store, paths.resolve(uri, store.root, store.plugin.raw_paths)) else []


def _exists(store: Store, path: str) -> bool:
    return bool(unless(ABSENT, store.stat, path))


def _search(store: Store, top: str, levels: list[Name]) -> list[str]:
    """The paths, relative to `top`, that match one name per level."""
    if len(levels) > 1 and (everything := store.descendants(top, levels[0].start, len(levels))) is not None:
        return [path for path in everything if all(map(Name.matches, levels, path.split("/")))]
    found = [""]
    for index, level in enumerate(levels, 1):
        step = partial(_step, store, top, level, index == len(levels))
        found = [path for matches in store.each(step, found) for path in matches]
    return found


def _step(store: Store, top: str, level: Name, is_last: bool, directory: str) -> list[str]:
    if not level.regex:
        path = paths.join(directory, level.start)
        is_reachable = level.start not in paths.UNREACHABLE
        return [path] if is_reachable and (not is_last or _exists(store, paths.join(top, path))) else []
    entries = store.candidates(paths.join(top, directory), level.start)
    return [
        paths.join(directory, name)
        for name, stat in entries.items()
        if level.matches(name) and (is_last or stat is None or stat.is_dir)
    ]
