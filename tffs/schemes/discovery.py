"""Finding the factory for whatever `register` was given: a name, a class, an instance or an fsspec object."""

import functools
import importlib
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from tffs.base import Filesystem, ObjectStore
from tffs.core import paths
from tffs.core.calls import closing
from tffs.core.calls.layer import Layer, defines
from tffs.core.startup import Factory
from tffs.errors import Code, RegistrationError, StatusError, cause_of
from tffs.schemes import extras, manifest

GROUP = "tffs.schemes"

_EXTRAS = {"gcs": "gcs", "s3": "s3", "s3a": "s3", **dict.fromkeys(("az", "abfs", "abfss", "wasb", "wasbs"), "azure")}


def installed() -> dict[str, EntryPoint]:
    """The plugins that packages declare, by name. Another package's wins over a built-in one."""
    return _scan(tuple((entry, os.path.exists(entry) and os.path.getmtime(entry)) for entry in map(str, sys.path)))


@functools.lru_cache(maxsize=1)
def _scan(search_path: object) -> dict[str, EntryPoint]:
    """A scan reads every package's metadata, so it is repeated only when a folder of `sys.path` has changed."""
    points = sorted(entry_points(group=GROUP), key=lambda point: not is_built_in(point))
    return {point.name: point for point in points}


def is_built_in(point: EntryPoint) -> bool:
    return point.value.startswith("tffs.plugins.")


def load(point: EntryPoint) -> Any:
    """Import an installed plugin. If that fails, the error says what to install."""
    try:
        manifest.check_installed(point.dist)
    except RegistrationError as error:
        raise StatusError(Code.FAILED_PRECONDITION, str(error)) from error
    try:
        return point.load()
    except Exception as error:
        remedy = f"mend or remove the package {point.dist.name if point.dist else 'that declares it'}"
        if isinstance(error, ImportError) and is_built_in(point) and point.name in _EXTRAS:
            remedy = extras.remedy(_EXTRAS[point.name])
        message = f"{point.value} does not import ({cause_of(error)}); {remedy}"
        raise StatusError(Code.FAILED_PRECONDITION, message) from error


def lacking_extra(name: str) -> str | None:
    """The extra of tffs that a built-in plugin needs, if one of its libraries is not installed."""
    try:
        installed()[name].load()
    except Exception as error:
        return _EXTRAS.get(name) if isinstance(error, ModuleNotFoundError) else None
    return None


def factory_finder(plugin: object, options: dict[str, Any]) -> Callable[[], Factory]:
    """Check what can be checked now. The result imports the plugin, and what that returns builds it."""
    if isinstance(plugin, str) and (point := installed().get(plugin)):
        return _entry_point_finder(point, options)
    factory = _factory_of(_resolve(plugin) if isinstance(plugin, str) and ":" in plugin else plugin, options)
    return lambda: factory


def chain_finder(scheme: str, url: str, options: dict[str, Any]) -> tuple[Callable[[], Factory], str]:
    """As `factory_finder`, for a chained URL such as `zip::s3://bucket/a.zip`. It also gives the folder in the URL."""
    if url.rpartition("::")[2].partition("://")[0] == scheme and scheme not in options:
        raise ValueError(f"the chain would go through {scheme}:// itself; register it under another scheme")
    factory, folder = _fsspec_adapter().for_chain(url, options)
    return lambda: factory, folder


def _factory_of(plugin: object, options: dict[str, Any]) -> Factory:
    factory: Factory
    if isinstance(plugin, str):
        factory = _fsspec_adapter().for_protocol(plugin, options)
    elif isinstance(plugin, Filesystem | ObjectStore | Layer):
        _refuse(options)
        factory = functools.partial(_same, closing.Borrowed(plugin) if defines(plugin, closing.HOOK) else plugin)
    elif _is_fsspec_class(type(plugin)):
        _refuse(options)
        factory = _fsspec_adapter().for_instance(plugin)
    elif _is_fsspec_class(plugin):
        factory = _fsspec_adapter().for_class(plugin, options)
    elif callable(plugin):
        _check_options(plugin, options)
        # A plugin's class stays in sight, so that `tffs schemes` can tell its abilities without building it.
        is_plugin_class = isinstance(plugin, type) and issubclass(plugin, Filesystem | ObjectStore)
        factory = functools.partial(plugin if is_plugin_class else functools.partial(_call_factory, plugin), **options)
    else:
        raise TypeError(
            "a plugin is a name, a tffs.Filesystem, a tffs.ObjectStore, an fsspec filesystem, or a factory of one of "
            f"those; this is {type(plugin).__name__}"
        )
    return factory


def _is_fsspec_class(kind: object) -> bool:
    fsspec = sys.modules.get("fsspec")
    return fsspec is not None and isinstance(kind, type) and issubclass(kind, fsspec.AbstractFileSystem)


def _call_factory(factory: Callable[..., Any], /, **options: Any) -> Any:
    plugin = factory(**options)
    return _fsspec_adapter().for_instance(plugin)() if _is_fsspec_class(type(plugin)) else plugin


def _resolve(name: str) -> object:
    """Import the object that `module:name` stands for."""
    if "://" in name:
        protocol = paths.scheme_of(name)
        raise ValueError(f"a plugin is not a single URL; name the plugin {protocol!r}, and give the path as root")
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise RegistrationError(f"the plugin {name!r} does not import: {cause_of(error)}") from error


def _entry_point_finder(point: EntryPoint, options: dict[str, Any]) -> Callable[[], Factory]:
    if options:  # Without any there is nothing to check, and the import can wait.
        try:
            plugin = load(point)
        except StatusError:
            pass  # Using the scheme says what is wrong.
        else:
            _factory_of(plugin, options)
    return lambda: _factory_of(load(point), options)


def _same(plugin: Any) -> Any:
    return plugin


def _fsspec_adapter() -> Any:
    try:
        return importlib.import_module("tffs.plugins.fsspec")
    except ImportError as error:
        raise RegistrationError(f"no installed plugin has this name, and fsspec does not import: {error}") from error


def _refuse(options: dict[str, Any]) -> None:
    if options:
        raise TypeError(f"the plugin is already built, so it cannot take {', '.join(map(repr, options))}")


def _check_options(factory: Any, options: dict[str, Any]) -> None:
    if check := getattr(factory, "check_options", None):
        check(options)
    try:
        signature = inspect.signature(factory)
    except ValueError:
        return
    try:
        signature.bind_partial(**options)
    except TypeError as error:
        name, known = getattr(factory, "__name__", "the factory"), ", ".join(signature.parameters) or "none"
        raise TypeError(f"{name} {error}; its keywords are: {known}") from None
