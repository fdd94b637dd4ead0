"""Replacing functions of the standard library, under every name that they have."""

import functools
import glob
import os
import pathlib
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

Function = Callable[..., Any]


class _BuiltIn(staticmethod):  # type: ignore[type-arg]
    """As a built-in function does, it stays unbound in a class and is pickled by name."""

    def __get__(self, *_: object) -> "_BuiltIn":
        return self

    def __reduce__(self) -> str:
        return self.__name__  # type: ignore[attr-defined, no-any-return, unused-ignore]


def text_of(argument: Any) -> str:
    """The path that an argument names. It is empty for anything else, about which the function has its own words."""
    try:
        return argument if type(argument) is str else os.fsdecode(argument)
    except Exception:
        return ""


def replace(wraps: Iterable[tuple[Any, str, Callable[[Function], Function]]]) -> None:
    """For each module or class and name, have `wrap` make a replacement from the original."""
    replacements = {}
    for owner, name, wrap in wraps:
        original = getattr(owner, name)
        new: Any = functools.wraps(original)(wrap(original))
        if not isinstance(original, types.FunctionType):
            new = _BuiltIn(new)
            new.__module__ = owner.__name__
        replacements[id(original)] = new
        setattr(owner, name, new)
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            supported.update([new] if original in supported else [])
    # Modules keep names of their own, as `tarfile` does for `open`. The import system needs `posix` as it is.
    modules = [module for name, module in sys.modules.copy().items() if name not in ("posix", "_io")]
    for module in filter(lambda module: issubclass(type(module), types.ModuleType), modules):
        names = object.__getattribute__(module, "__dict__")  # `vars` would make a lazy module load.
        names.update({name: replacements[id(old)] for name, old in names.copy().items() if id(old) in replacements})
    for holder in filter(None, (getattr(pathlib, "_NormalAccessor", None), getattr(glob, "_StringGlobber", None))):
        for name in list(vars(holder)):
            if new := replacements.get(id(getattr(holder, name))):
                setattr(holder, name, staticmethod(new))
