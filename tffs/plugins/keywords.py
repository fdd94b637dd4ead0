"""Refusing a keyword that a plugin does not know, so that a mistyped setting is never silently ignored."""

import difflib
from collections.abc import Iterable


def refuse_unknown(owner: str, given: Iterable[str], known: Iterable[str]) -> None:
    names = sorted(set(known) - {"self", "args", "kwargs"})
    if unknown := [name for name in given if name not in names]:
        close = difflib.get_close_matches(str(unknown[0]), names, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(names)}"
        raise TypeError(f"{owner} has no keyword {unknown[0]!r}; {hint}")
