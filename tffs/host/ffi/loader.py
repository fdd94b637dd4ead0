"""Handing function tables to a running TensorFlow, without a compiler."""

import contextlib
import ctypes
import importlib
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tffs.errors import RegistrationError, cause_of
from tffs.host.ffi import elf, memory, status, structs

OLDEST_TENSORFLOW = (2, 16)

_REGISTER_IMPL = "_ZN10tensorflow23filesystem_registration28RegisterFilesystemPluginImplEPK23TF_FilesystemPluginInfo"

Schemes = Mapping[str, Sequence[ctypes.Structure]]
"""The four tables of each scheme, in the order of `structs.TABLES`."""

is_wanted = True
"""Whether `tffs.register` loads TensorFlow. A process that calls the tables itself turns this off at its start."""


def tensorflow() -> Any:
    """Import TensorFlow, and check that tffs can work with it."""
    if sys.platform not in ("linux", "darwin"):
        raise RegistrationError(f"TensorFlow cannot load a tffs plugin on {sys.platform}; use Linux, or WSL on Windows")
    try:
        module = importlib.import_module("tensorflow")
    except ImportError as error:
        raise RegistrationError(
            f"tffs needs TensorFlow, which does not import ({error}); install your build, such as `tensorflow-cpu`"
        ) from error
    version = getattr(module, "__version__", "unknown")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TENSORFLOW:
        oldest = ".".join(map(str, OLDEST_TENSORFLOW))
        raise RegistrationError(f"tffs needs TensorFlow {oldest} or later, and this is version {version}; upgrade it")
    return module


def registered_schemes() -> set[str]:
    return set(tensorflow().io.gfile.get_registered_schemes())


def describe(info_address: int, schemes: Schemes) -> None:
    """Fill a `TF_FilesystemPluginInfo`, as `TF_InitPlugin` must. TensorFlow frees all that this allocates."""
    array_type = structs.TF_FilesystemPluginOps * len(schemes)
    array = array_type.from_address(memory.allocate(ctypes.sizeof(array_type)))
    for ops, (scheme, tables) in zip(array, schemes.items(), strict=True):
        ops.scheme = memory.copy_string(scheme.encode())
        for name, table in zip(structs.TABLES, tables, strict=True):
            setattr(ops, f"{name}_ops", memory.copy_struct(table))
            setattr(ops, f"{name}_ops_size", ctypes.sizeof(table))
    info = structs.TF_FilesystemPluginInfo.from_address(info_address)
    info.num_schemes = len(schemes)
    info.ops = ctypes.addressof(array)
    info.plugin_memory_allocate = memory.MALLOC_ADDRESS
    info.plugin_memory_free = memory.FREE_ADDRESS


def through_stub(schemes: Schemes) -> None:
    """Use TensorFlow's public loader, on a library that exists only in memory."""
    init = structs.TF_InitPlugin(lambda info: describe(info, schemes))
    stub = elf.stub("TF_InitPlugin", ctypes.cast(init, ctypes.c_void_p).value or 0)
    tensorflow().experimental.register_filesystem_plugin(elf.in_memory(stub))


def through_symbol(schemes: Schemes) -> None:
    """Call TensorFlow's C++ registration function by its mangled name."""

    class CppStatus(ctypes.Structure):
        """Large enough to be returned through a hidden pointer, as the real one is."""

        _fields_ = (("opaque", ctypes.c_char * 32),)

    register = ctypes.CFUNCTYPE(CppStatus, ctypes.c_void_p)((_REGISTER_IMPL, _library("tensorflow_cc")))
    info = structs.TF_FilesystemPluginInfo()
    describe(ctypes.addressof(info), schemes)
    register(ctypes.addressof(info))


ROUTES: Sequence[Callable[[Schemes], None]] = (through_stub, through_symbol)


def load(schemes: Schemes) -> None:
    """Register schemes that TensorFlow does not have yet. It keeps them for the life of the process."""
    status.use_library(_library("tensorflow_framework"))
    failures = []
    for route in ROUTES:
        reason = "TensorFlow does not list the scheme afterwards"
        try:
            route(schemes)
        except Exception as error:
            reason = cause_of(error)
        # The C++ status means different things in different releases, so ask TensorFlow which schemes it has.
        loaded = registered_schemes()
        schemes = {scheme: tables for scheme, tables in schemes.items() if scheme not in loaded}
        if not schemes:
            return
        failures.append(f"{route.__name__}: {reason}")
    raise RegistrationError(f"TensorFlow refused {', '.join(schemes)} ({'; '.join(failures)}); run `tffs doctor`")


def _library(name: str) -> ctypes.PyDLL:
    """Open one of the libraries that TensorFlow has already loaded."""
    folder = Path(tensorflow().__file__).parent
    for candidate in (*sorted(folder.glob(f"lib{name}.*")), f"lib{name}.so.2"):
        with contextlib.suppress(OSError):
            return ctypes.PyDLL(str(candidate), mode=os.RTLD_NOLOAD)
    raise RegistrationError(f"this TensorFlow build has no lib{name} in {folder}; use a build with shared libraries")
