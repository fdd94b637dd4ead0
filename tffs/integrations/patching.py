"""How tffs changes a function of another library.

A patch is applied when its module is imported, and acts only on calls that name one of tffs's schemes. If the library
has changed so that a patch no longer fits, or its module has moved, there is one warning and the function stays as it
was.
"""

import functools
import inspect
import operator
import os
import re
import sys
import types
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from typing import Any

from tffs.core import paths
from tffs.integrations.import_hook import after_import

Function = Callable[..., Any]
Version = tuple[int, ...]

schemes: set[str] = set()
"""The schemes that TensorFlow sends to tffs."""


def is_ours(path: object) -> bool:
    if not isinstance(path, str | bytes | os.PathLike):
        return False
    return paths.scheme_of(os.fsdecode(path)) in schemes


@dataclass
class Patch:
    module: str
    name: str
    """A function of the module, or `Class.method`."""
    wrap: Callable[[Function], Function]
    """Makes the replacement from the original, or raises if the original is not as expected."""
    since: Version = ()
    """Versions of the library before this one need no patch, so there is no warning if it does not fit them."""
    has_lapsed: bool = False

    @property
    def library(self) -> str:
        return self.module.partition(".")[0]

    def apply(self) -> None:
        *classes, attribute = self.name.split(".")
        try:
            owner = functools.reduce(getattr, classes, sys.modules[self.module])
            function = getattr(owner, attribute)
            if classes or not isinstance(function, types.FunctionType):
                setattr(owner, attribute, functools.wraps(function)(self.wrap(function)))
            else:
                # A decorator's wrapper is a closure, which cannot be given a new body.
                _replace_in_place(inspect.unwrap(function, stop=lambda it: not it.__closure__), self.wrap)
        except Exception as error:
            _warn_once([self], error)


patches: list[Patch] = []


def apply_on_import() -> None:
    """Have each patch applied when its module is imported, and each library checked for modules that have moved."""
    for each in patches:
        after_import(each.module, each.apply)
    for library in dict.fromkeys(each.library for each in patches):
        after_import(library, functools.partial(_check_modules, library))


def _check_modules(library: str) -> None:
    # Without a file it is only a folder of that name, such as one with logs in the working directory.
    if getattr(sys.modules[library], "__file__", None):
        _warn_once([each for each in patches if each.library == library and not _exists(each.module)], "no such module")


def _exists(module: str) -> bool:
    """Whether an imported library has this module. `importlib.util.find_spec` would import the module's parents."""
    if module in sys.modules:
        return True
    library, *names = module.split(".")
    folders = getattr(sys.modules[library], "__path__", [])
    for name in names:
        if not (spec := PathFinder.find_spec(name, folders)):
            return False
        folders = list(spec.submodule_search_locations or [])
    return True


def _warn_once(unfit: list[Patch], reason: object) -> None:
    news = [each for each in unfit if not each.has_lapsed and not _is_older(each.library, each.since)]
    for each in unfit:
        each.has_lapsed = True
    if news:
        warnings.warn(
            f"tffs cannot patch {', '.join(f'{each.module}.{each.name}' for each in news)} ({reason}), so on tffs's "
            "schemes it may hang, hide an error or write to a local folder; try a newer tffs",
            RuntimeWarning,
            stacklevel=2,
        )


def _is_older(library: str, version: Version) -> bool:
    """A library that is still being imported has no `__version__` yet, so the installed package is asked."""
    from importlib import metadata  # It is slow to import, and seldom needed.

    try:
        found = getattr(sys.modules[library], "__version__", None) or metadata.version(library)
    except metadata.PackageNotFoundError:
        return False
    return tuple(map(int, re.findall(r"\d+", found))) < version


def patch(module: str, name: str, since: Version = ()) -> Callable[[Function], Function]:
    """Declare a patch, as a function from the original to its replacement."""

    def declare(wrap: Function) -> Function:
        patches.append(Patch(module, name, wrap, since))
        return wrap

    return declare


class PatchedCall:
    """One call of a patched function. `call["path"]` is an argument, however it was passed."""

    def __init__(self, original: Function, bound: inspect.BoundArguments) -> None:
        self._original, self._bound = original, bound

    def __getitem__(self, name: str) -> Any:
        return self._bound.arguments[name]

    def proceed(self, **changed: object) -> Any:
        """Run the original function, with some arguments changed."""
        bound = inspect.BoundArguments(self._bound.signature, self._bound.arguments | changed)
        return self._original(*bound.args, **bound.kwargs)


Handler = Callable[[PatchedCall], Any]


def intercept(
    module: str, name: str, *paths: str, reads: tuple[str, ...] = (), since: Version = ()
) -> Callable[[Handler], Handler]:
    """Declare a patch, as a function that takes over each call in which one of `paths` is on a scheme of ours.

    A path is a parameter, or an attribute of one such as `self.path`. `reads` names the other parameters that it needs.
    """
    getters = [operator.attrgetter(path) for path in paths]

    def declare(handler: Handler) -> Handler:
        def wrap(original: Function) -> Function:
            signature = inspect.signature(original)
            if lacking := {path.partition(".")[0] for path in (*paths, *reads)} - signature.parameters.keys():
                raise LookupError(f"it has no parameter {', '.join(sorted(lacking))}")

            def replacement(*arguments: Any, **keywords: Any) -> Any:
                is_wanted = False
                try:
                    (bound := signature.bind(*arguments, **keywords)).apply_defaults()
                    is_wanted = any(is_ours(get(types.SimpleNamespace(**bound.arguments))) for get in getters)
                except TypeError:  # The library has its own words for wrong arguments.
                    pass
                except AttributeError as error:
                    _warn_once([declared], error)
                return handler(PatchedCall(original, bound)) if is_wanted else original(*arguments, **keywords)

            return replacement

        patches.append(declared := Patch(module, name, wrap, since))
        return handler

    return declare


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
