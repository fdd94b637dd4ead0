"""Bringing in whatever provides a scheme, and choosing the driver that reaches it."""

import importlib
import importlib.util
import sys
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

from tffs.base import Filesystem, ObjectStore
from tffs.core.calls.layer import unwrap
from tffs.core.operations import Operations
from tffs.core.paths import scheme_of
from tffs.errors import cause_of
from tffs.host.ffi import loader
from tffs.schemes import available, registry
from tffs.testing.drivers import Driver
from tffs.testing.drivers.abi import AbiDriver
from tffs.testing.run.settings import RunSettings, UnusableError


def connect(uri: str, settings: RunSettings) -> Driver:
    scheme = scheme_of(uri)
    loader.is_wanted = with_tensorflow = settings.driver == "tensorflow"
    if with_tensorflow:
        loader.tensorflow()
    for module in settings.imports:
        try:
            _import(module)
        except Exception as error:
            raise UnusableError(f"cannot import {module}: {cause_of(error)}") from error
    if settings.plugin:
        _register(scheme, *settings.plugin)
    for library in settings.libraries:
        try:
            loader.tensorflow().experimental.register_filesystem_plugin(library)
        except Exception as error:
            raise UnusableError(f"TensorFlow cannot load {library}: {cause_of(error)}") from error
    # An import may have brought in TensorFlow under either driver, and with it a native plugin.
    in_tensorflow = loader.registered_schemes() if sys.modules.get("tensorflow") else {"", "file", "ram"}
    if scheme in registry.tables or scheme not in in_tensorflow:
        _claim(scheme)
    elif not with_tensorflow:
        owner = f"{scheme}://" if scheme else "a plain path"
        raise UnusableError(f"{owner} is served by native code, which only the tensorflow driver can reach")
    if not with_tensorflow:
        return AbiDriver(registry.tables[scheme])
    from tffs.testing.drivers.tensorflow import TensorFlowDriver

    return TensorFlowDriver()


def plugin_of(uri: str) -> Filesystem | ObjectStore | None:
    """None for raw tables and native code, which can only be known by what they do."""
    binding = registry.bindings.get(scheme_of(uri))
    if binding is None or binding.raw_tables or not isinstance(binding.operations, Operations):
        return None
    plugin: Filesystem | ObjectStore = unwrap(binding.operations.store.plugin)
    return plugin


def _claim(scheme: str) -> None:
    """Not done for a scheme of others, which is then judged in a process that tffs has not changed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Schemes that others hold are meant to stay theirs.
        available.claim()
    if scheme not in registry.bindings:
        raise UnusableError(
            f"nothing provides {scheme}://; use --import with the module that registers it, or one of "
            f"{', '.join(sorted(registry.bindings))}"
        )


def _register(scheme: str, module: str, file: str, name: str, options: dict[str, Any]) -> None:
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError:  # pytest can import a test file under a name that nobody else can.
        found = _import(file)
    registry.register(scheme, getattr(found, name), options=options)


def _import(module: str) -> ModuleType:
    if not module.endswith(".py") or not (path := Path(module).resolve()).is_file():
        if "/" in module:
            raise FileNotFoundError(0, "there is no such Python file")
        return importlib.import_module(module)
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"tffs_checked_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
