"""Which plugin serves which scheme, and telling TensorFlow."""

import logging
import math
import os
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from tffs.abi import Tables
from tffs.core import fork, green_threads
from tffs.core.budget import budget
from tffs.core.cache import settings as cache_settings
from tffs.core.calls import closing, stats_report
from tffs.core.calls.backend import PathRoot, Policy
from tffs.core.operations import Operations
from tffs.core.truth import truth_of
from tffs.errors import Code, RegistrationError, StatusError
from tffs.host import workarounds
from tffs.host.exit import sequence
from tffs.host.ffi import loader, structs
from tffs.schemes import discovery

log = logging.getLogger("tffs")

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9.]+")


@dataclass(frozen=True)
class Binding:
    """A scheme with its plugin, checked but perhaps not yet in force."""

    scheme: str
    operations: object
    origin: str
    """Where it comes from: `register`, `built-in`, a package's name or a config file's path."""
    raw_tables: Tables | None = None


bindings: dict[str, Binding] = {}
"""What each scheme is bound to now."""

tables: dict[str, Tables] = {}
"""The tables of every scheme that was ever bound. TensorFlow never lets go of them."""

listeners: list[Callable[[list[str]], None]] = []
"""Each is called with the schemes that TensorFlow has just been given."""

sequence.plugin_holders += [bindings, tables]

_loaded: set[str] = set()
_lock = threading.RLock()


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.RLock()  # The thread that held it may not exist here.


fork.in_child(_unlock_in_child)


def register(
    scheme: str,
    plugin: object = None,
    /,
    *,
    root: str | os.PathLike[str] = "",
    read_only: bool = False,
    timeout: float = Policy.timeout,
    retries: int = Policy.retries,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> None:
    """Make TensorFlow send `scheme://` URIs to a plugin. Nothing connects until the scheme is used.

    `plugin` is the name of an installed plugin or fsspec protocol (by default the scheme's own name), a `Filesystem`
    or `ObjectStore`, an fsspec filesystem, a class or function that makes one of those, its `"module:name"`, a chained
    URL, or `tffs.abi.Tables`. Other keywords, and the contents of `options`, go to the plugin. Registering a scheme
    again rebinds it; open files keep their old backend.
    """
    settings = {"root": root, "read_only": read_only, "timeout": timeout, "retries": retries, "options": options}
    binding = prepare(scheme, plugin, settings | keywords, origin="register")
    _check_threads(binding)
    activate(binding, with_tensorflow=loader.is_wanted)
    closing.close_unused(scheme)


def _check_threads(binding: Binding) -> None:
    """Under green threads the plugin is built at once, to see whether it is one that needs real threads."""
    if (obstacle := green_threads.obstacle()) and isinstance(binding.operations, Operations):
        try:
            binding.operations.store  # noqa: B018
        except StatusError as error:
            if obstacle in error.message:
                raise RegistrationError(f"{binding.scheme}:// cannot be registered: {obstacle}") from None


def unregister(scheme: str, /) -> None:
    """Make calls on `scheme://` fail until it is registered again. Open files keep their backend."""
    with _lock:
        if bindings.pop(scheme, None) is None:
            raise RegistrationError(f"{scheme}:// is not registered with tffs")
        tables[scheme].redirect(_Unbound(scheme))
    closing.close_unused(scheme)


def prepare(scheme: str, plugin: object, keywords: Mapping[str, Any], *, origin: str) -> Binding:
    """Check the arguments of a registration, and change nothing."""
    check_scheme(scheme)
    options = dict(keywords)
    policy = _policy(**{name: options.pop(name) for name in Policy.__annotations__ if name in options})
    nested = options.pop("options", None)
    if not isinstance(nested, Mapping | None):
        raise TypeError(f"options must be a mapping, not {type(nested).__name__}")
    if twice := options.keys() & (nested or {}).keys():
        raise TypeError(f"{', '.join(sorted(twice))} is given both as a keyword and in options")
    options.update(nested or {})
    if isinstance(plugin, Tables):
        if options or policy != Policy():
            raise TypeError("raw tables take no keywords")
        return Binding(scheme, plugin.operations, origin, plugin)
    if isinstance(plugin, str) and "::" in plugin:
        finder, folder = discovery.chain_finder(scheme, plugin, options)
        policy = replace(policy, root="/".join(filter(None, (folder, policy.root))))
    else:
        finder = discovery.factory_finder(scheme if plugin is None else plugin, options)
    return Binding(scheme, Operations(scheme, finder, policy), origin)


def check_scheme(scheme: str) -> None:
    if not isinstance(scheme, str) or not _SCHEME.fullmatch(scheme):
        raise ValueError(
            f"TensorFlow would take {scheme!r} URIs for local paths: a scheme is a letter followed by one or more "
            "letters, digits or dots, written without ://"
        )


def taken_by_others(with_tensorflow: bool) -> set[str]:
    """The schemes that TensorFlow or another library holds."""
    return loader.registered_schemes() - _loaded if with_tensorflow else set()


def activate(*new: Binding, with_tensorflow: bool) -> None:
    """Put bindings in force: all of them, or none. Without TensorFlow they only get their tables."""
    configure_process()
    if with_tensorflow:
        loader.tensorflow()  # Outside the lock, since importing TensorFlow may itself register schemes.
    with _lock:
        if taken := sorted({binding.scheme for binding in new} & taken_by_others(with_tensorflow)):
            raise RegistrationError(_why_taken(taken[0]))
        for binding in new:
            if binding.scheme not in _loaded:
                # A copy, because the user may give the same tables to another scheme.
                own = binding.raw_tables._copy() if binding.raw_tables else Tables(_Unbound(binding.scheme))
                tables[binding.scheme] = own
        if with_tensorflow:
            hand_over([binding.scheme for binding in new], loader.load)
        for binding in new:
            tables[binding.scheme].redirect(binding.operations)
            bindings[binding.scheme] = binding


def _why_taken(scheme: str) -> str:
    if scheme == "gs":
        return (
            "gs:// already belongs to TensorFlow or tensorflow-io; to have tffs serve it, set "
            "TF_USE_MODULAR_FILESYSTEM=TRUE (in capitals) before TensorFlow is imported, or use gcs://"
        )
    return (
        f"{scheme}:// already belongs to TensorFlow or another library, such as tensorflow-io, and cannot be "
        "replaced; do not import that library, or register the plugin under another scheme"
    )


def hand_over(schemes: list[str], load: Callable[[loader.Schemes], None]) -> None:
    """Pass to `load` the tables that TensorFlow does not have yet."""
    fresh = [scheme for scheme in schemes if scheme not in _loaded]
    if fresh:
        load({scheme: [getattr(tables[scheme], name) for name in structs.TABLES] for scheme in fresh})
        _loaded.update(fresh)
        workarounds.install()
        for listener in listeners:
            listener(fresh)


def _policy(
    root: Any = "", read_only: Any = False, timeout: Any = Policy.timeout, retries: Any = Policy.retries
) -> Policy:
    if isinstance(root, os.PathLike):
        root = PathRoot(os.fspath(root))
    if not isinstance(root, str):
        raise TypeError(f"root must be a string, not {type(root).__name__}")
    if not isinstance(read_only, bool):
        raise TypeError(f"read_only must be true or false, not {read_only!r}")
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
    if isinstance(retries, bool) or not isinstance(retries, int) or retries < 0:
        raise ValueError(f"retries must be a whole number, 0 or more, not {retries!r}")
    return Policy(root, read_only, timeout, retries)


def wants_stdlib() -> bool:
    return os.environ.get("TFFS_PATCHES", "").strip().lower() == "all"


def wants_patches() -> bool:
    """Whether tffs may patch other libraries, which TFFS_PATCHES=off forbids."""
    switch = os.environ.get("TFFS_PATCHES", "").strip() or "on"
    if (is_on := wants_stdlib() or truth_of(switch)) is None:
        raise RegistrationError(f"TFFS_PATCHES must be on or off, or all, and is {switch!r}")
    return is_on


def configure_process() -> None:
    wants_patches()  # A wrong value is refused before anything changes.
    budget.read_environment()
    cache_settings.read_environment()
    stats_report.read_environment()
    if name := os.environ.get("TFFS_LOG", "").strip():
        if not isinstance(level := logging.getLevelName(name.upper()), int):
            raise RegistrationError(f"TFFS_LOG must be debug, info, warning, error or critical, and is {name!r}")
        log.setLevel(level)
        if not log.hasHandlers():
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s %(message)s"))
            log.addHandler(handler)


class _Unbound:
    """The operations of a scheme that TensorFlow still has and tffs no longer serves."""

    def __init__(self, scheme: str) -> None:
        self._scheme = scheme

    def flush_caches(self) -> None:
        """There are none."""

    def __getattr__(self, name: str) -> NoReturn:
        raise StatusError(
            Code.UNIMPLEMENTED, f"{self._scheme}:// was unregistered; call tffs.register to bind it again"
        )
