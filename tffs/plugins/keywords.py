"""Checking the keywords of a plugin, so that a mistyped setting is never silently ignored."""

import difflib
from collections.abc import Iterable

_TRUE, _FALSE = ("1", "true", "yes", "on"), ("0", "f", "false", "no", "off")


def is_false(value: object) -> bool:
    return str(value).strip().lower() in _FALSE


def flag(name: str, value: object) -> bool:
    """A truth value, which may have come from the environment as text."""
    if str(value).strip().lower() not in _TRUE + _FALSE:
        raise ValueError(f"{name} must be true or false (or 1 or 0), not {value!r}")
    return not is_false(value)


def refuse_unknown(owner: str, given: Iterable[str], known: Iterable[str]) -> None:
    names = sorted(set(known) - {"self", "args", "kwargs"})
    if unknown := [name for name in given if name not in names]:
        close = difflib.get_close_matches(str(unknown[0]), names, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(names)}"
        raise TypeError(f"{owner} has no keyword {unknown[0]!r}; {hint}")
