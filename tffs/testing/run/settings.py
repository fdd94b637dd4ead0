"""How a run reaches its scheme."""

import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

DRIVERS = ("abi", "tensorflow")
TIMEOUT = 45.0
LISTING_SIZE = 1003

Paths = Iterable[str | os.PathLike[str]]


class UnusableError(Exception):
    """No case can run: the use is wrong, or the storage cannot be reached."""


@dataclass(frozen=True)
class RunSettings:
    driver: str
    imports: tuple[str, ...]
    libraries: tuple[str, ...]
    timeout: float
    """How many seconds one step may take before it counts as a hang."""
    plugin: tuple[str, str, str, dict[str, Any]] | None = None
    """What to register: the name and the file of a module, a name in it, and the options."""
    stop_store: str | None = None
    start_store: str | None = None
    """Shell commands that make an outage, for a client that the suite cannot cut off."""
    reference: str | None = None
    """A local folder that holds what the URI should."""
    listing_size: int = LISTING_SIZE

    @classmethod
    def checked(cls, driver: str | None, imports: Paths, libraries: Paths, timeout: float | None) -> "RunSettings":
        files = tuple(map(os.path.abspath, _texts(libraries)))
        driver = driver or ("tensorflow" if files else "abi")
        if driver not in DRIVERS:
            raise ValueError(f"the driver is abi or tensorflow, not {driver!r}")
        if files and driver == "abi":
            raise ValueError("only TensorFlow can load a library, so use the tensorflow driver")
        if absent := [file for file in files if not os.path.isfile(file)]:
            raise ValueError(f"there is no library at {absent[0]}")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError(f"the timeout must be a positive number of seconds, not {timeout!r}")
        return cls(driver, _texts(imports), files, timeout or TIMEOUT)

    def with_commands(self, stop_store: str | None, start_store: str | None) -> "RunSettings":
        if bool(stop_store) != bool(start_store):
            raise ValueError("give both the command that stops the store and the one that starts it, or neither")
        return replace(self, stop_store=stop_store, start_store=start_store)

    def with_data(self, reference: str | os.PathLike[str] | None, listing_size: int | None) -> "RunSettings":
        if reference is not None and not any(files for _, _, files in os.walk(reference, followlinks=True)):
            raise ValueError(f"the reference must be a local folder with files in it, and {str(reference)!r} is not")
        if listing_size is not None and (not isinstance(listing_size, int) or listing_size < LISTING_SIZE):
            raise ValueError(f"the listing size must be a whole number from {LISTING_SIZE}, not {listing_size!r}")
        folder = None if reference is None else os.path.abspath(reference)
        return replace(self, reference=folder, listing_size=listing_size or LISTING_SIZE)

    def with_plugin(self, plugin: object, options: Mapping[str, object]) -> "RunSettings":
        module, name = sys.modules.get(getattr(plugin, "__module__", "")), getattr(plugin, "__name__", "")
        if not module or not name or getattr(module, name, None) is not plugin:
            raise TypeError(f"plugin must be a class or function at the top of a module, not {plugin!r}")
        try:
            plain = json.loads(json.dumps(dict(options), default=os.fspath))
        except TypeError:
            raise TypeError("options go to another process, so they must be JSON values or paths") from None
        return replace(self, plugin=(module.__name__, getattr(module, "__file__", ""), name, plain))


def _texts(paths: Paths) -> tuple[str, ...]:
    return (os.fspath(paths),) if isinstance(paths, str | os.PathLike) else tuple(os.fspath(path) for path in paths)
