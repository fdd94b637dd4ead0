"""How tffs changes a function of another library.

A patch is applied when its module is imported, and acts only on calls that name one of tffs's schemes. If the library
has changed so that a patch no longer fits, there is one warning and the function stays as it was.
"""

import functools
import inspect
import operator
import os
import sys
import types
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tffs.integrations.import_hook import after_import

Function = Callable[..., Any]

schemes: set[str] = set()
"""The schemes that TensorFlow sends to tffs."""


def is_ours(path: object) -> bool:
    if not isinstance(path, str | bytes | os.PathLike):
        return False
    scheme, separator, _ = os.fsdecode(path).partition("://")
    return bool(separator) and scheme in schemes


@dataclass(frozen=True)
class Patch:
    module: str
    name: str
    """A function of the module, or `Class.method`."""
    wrap: Callable[[Function], Function]
    """Makes the replacement from the original, or raises if the original is not as expected."""

    def apply_on_import(self) -> None:
        after_import(self.module, self._apply)

    def _apply(self) -> None:
        *classes, attribute = self.name.split(".")
        try:
            owner = functools.reduce(getattr, classes, sys.modules[self.module])
            function = getattr(owner, attribute)
            if classes or not isinstance(function, types.FunctionType):
                setattr(owner, attribute, functools.wraps(function)(self.wrap(function)))
            else:
                _replace_in_place(function, self.wrap)
        except Exception as error:
            warnings.warn(
                f"tffs cannot patch {self.module}.{self.name} ({error}), so on tffs's schemes it may hang, hide an "
                "error or write to a local folder; try a newer tffs",
                RuntimeWarning,
                stacklevel=2,
            )


patches: list[Patch] = []


def patch(module: str, name: str) -> Callable[[Function], Function]:
    """Declare a patch, as a function from the original to its replacement."""

    def declare(wrap: Function) -> Function:
        patches.append(Patch(module, name, wrap))
        return wrap

    return declare


class Call:
    """One call of a patched function. `call["path"]` is an argument, however it was passed."""

    def __init__(self, original: Function, bound: inspect.BoundArguments) -> None:
        self._original, self._bound = original, bound

    def __getitem__(self, name: str) -> Any:
        return self._bound.arguments[name]

    def proceed(self, **changed: object) -> Any:
        """Run the original function, with some arguments changed."""
        bound = inspect.BoundArguments(self._bound.signature, self._bound.arguments | changed)
        return self._original(*bound.args, **bound.kwargs)


def intercept(
    module: str, name: str, *paths: str, reads: tuple[str, ...] = ()
) -> Callable[[Callable[[Call], Any]], Callable[[Call], Any]]:
    """Declare a patch, as a function that takes over each `Call` in which one of `paths` is on a scheme of ours.

    A path is a parameter, or an attribute of one such as `self.path`. `reads` names the other parameters that it needs.
    """

    def declare(handler: Callable[[Call], Any]) -> Callable[[Call], Any]:
        patches.append(Patch(module, name, functools.partial(_intercepting, handler, paths, reads)))
        return handler

    return declare


def _intercepting(
    handler: Callable[[Call], Any], paths: tuple[str, ...], reads: tuple[str, ...], original: Function
) -> Function:
    signature = inspect.signature(original)
    if lacking := {name.partition(".")[0] for name in (*paths, *reads)} - signature.parameters.keys():
        raise LookupError(f"it has no parameter {', '.join(sorted(lacking))}")
    getters = [operator.attrgetter(path) for path in paths]

    def names_our_scheme(bound: inspect.BoundArguments) -> bool:
        bound.apply_defaults()
        arguments = types.SimpleNamespace(**bound.arguments)
        return any(is_ours(get(arguments)) for get in getters)

    def replacement(*arguments: Any, **keywords: Any) -> Any:
        try:
            bound = signature.bind(*arguments, **keywords)
            is_wanted = names_our_scheme(bound)
        except (TypeError, AttributeError):  # The library has its own words for wrong arguments.
            is_wanted = False
        return handler(Call(original, bound)) if is_wanted else original(*arguments, **keywords)

    return replacement


def _forward(*arguments: Any, _tffs_replacement: Function, **keywords: Any) -> Any:
    return _tffs_replacement(*arguments, **keywords)


def _replace_in_place(function: Any, wrap: Callable[[Function], Function]) -> None:
    """Give the function object itself a new body.

    Setting a module's attribute would miss the function's other names: TensorFlow exports each function under several,
    and a program may have run `from keras.models import load_model` before it registered a scheme.
    """
    if function.__closure__:
        raise LookupError("it has become a closure")
    original = types.FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_tffs_replacement": wrap(original)}
    function.__wrapped__ = original  # For `inspect.signature`.
    function.__code__ = _forward.__code__.replace(co_name=function.__name__)
