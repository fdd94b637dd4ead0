"""The Python side of `TF_InitPlugin` in a packed shared library. It does not import TensorFlow."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
from pathlib import Path

from tffs.errors import RegistrationError, cause_of
from tffs.host.ffi import loader, status, structs
from tffs.schemes import available, discovery, manifest, registry

_rehearsing = False


def init_plugin(folder: str, info_address: int, owns_python: bool) -> None:
    """Fill the `TF_FilesystemPluginInfo` at an address, or say why not on stderr.

    Folders that earlier releases packed call this, so its name and arguments can never change.
    """
    try:
        if owns_python:
            _mend_signals()
        file = Path(folder, manifest.IN_FOLDER)
        packed = manifest.parse(file.read_bytes(), str(file))
        packed.check()
        if not _rehearsing:
            manifest.warn_if_shadowing()
            status.use_library(_status_library())
        # As with `tffs.auto`, a scheme that tffs already serves is left as it is.
        fresh = [scheme for scheme in packed.schemes if scheme not in registry.tables]
        _bind(fresh)
        if fresh:
            registry.hand_over(fresh, lambda tables: loader.describe(info_address, tables))
        else:
            loader.describe(info_address, {})
    except Exception as error:
        place = f" ({error.filename})" if isinstance(error, OSError) and error.filename else ""
        print(f"tffs: cannot load the plugin in {folder}: {cause_of(error)}{place}", file=sys.stderr, flush=True)


def rehearse(library: str) -> None:
    """Call a library's `TF_InitPlugin` as TensorFlow would, in a process that need not have TensorFlow."""
    global _rehearsing
    _rehearsing = True
    info = structs.TF_FilesystemPluginInfo()
    ctypes.CDLL(library).TF_InitPlugin(ctypes.byref(info))
    if not info.num_schemes:
        raise RegistrationError(f"{library} gave no scheme")


def _bind(schemes: list[str]) -> None:
    # The settings of the machine that packs say nothing about the machine that will load.
    found, installed = {} if _rehearsing else available.available(), discovery.installed()
    if lost := [scheme for scheme in schemes if scheme not in installed]:
        raise RegistrationError(f"the package for {lost[0]}:// is missing; copy the whole folder")
    bindings = [found.get(scheme) or registry.prepare(scheme, None, {}, origin="so") for scheme in schemes]
    registry.activate(*bindings, with_tensorflow=False)


def _status_library() -> ctypes.PyDLL:
    """Python loads TensorFlow's libraries privately, and a C program may have TensorFlow linked into itself."""
    for name in ("libtensorflow_framework.so.2", None):
        with contextlib.suppress(OSError):
            if hasattr(library := ctypes.PyDLL(name, mode=os.RTLD_NOLOAD), "TF_SetStatus"):
                return library
    raise RegistrationError("this process does not export TF_SetStatus; link it with TensorFlow's shared libraries")


def _mend_signals() -> None:
    if threading.current_thread() is not threading.main_thread():
        return
    # Importing `signal` takes Ctrl-C from the host, which would then never end.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python's sockets count on this. Otherwise a connection that a server drops would kill the host.
    if signal.getsignal(signal.SIGPIPE) is signal.SIG_DFL:
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
