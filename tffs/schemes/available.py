"""The schemes that `tffs.auto` claims: built-in, installed and configured ones."""

import os
import warnings

from tffs.core.cache import settings as cache_settings
from tffs.errors import RegistrationError
from tffs.host.exit import sequence
from tffs.host.ffi import loader
from tffs.schemes import config, discovery, registry

used_early: dict[str, registry.Binding] = {}
"""The bindings that `lookup` gave out before their schemes were registered."""

sequence.plugin_holders.append(used_early)


def known() -> dict[str, registry.Binding]:
    """Every built-in, installed and configured scheme. It imports no TensorFlow."""
    found = {}
    for name, point in discovery.installed().items():
        origin = "built-in" if discovery.is_built_in(point) else point.dist.name if point.dist else point.value
        try:
            found[name] = registry.prepare(name, None, {}, origin=origin)
        except ValueError as error:
            warnings.warn(f"tffs skips a plugin of {origin}: {error}", stacklevel=2)
    found |= config.configured()
    cache_settings.replace("config", config.configured_caches())
    return found | {
        name: early for name, early in used_early.copy().items() if name in found and found[name].origin == early.origin
    }


def available() -> dict[str, registry.Binding]:
    """What `claim` would bind, whoever holds the schemes now: the known schemes that TFFS_SCHEMES allows."""
    found = known()
    if (listed := os.environ.get("TFFS_SCHEMES")) is None or not listed.strip():
        return found
    wanted = [name.removesuffix("://") for name in listed.replace(",", " ").split()]
    if unknown := [name for name in wanted if name not in found]:
        raise RegistrationError(f"TFFS_SCHEMES names {', '.join(unknown)}; the known schemes are {', '.join(found)}")
    return {name: found[name] for name in wanted}


def claim() -> None:
    """Bind every available scheme that is free."""
    free = {name: binding for name, binding in available().items() if name not in registry.tables}
    if taken := sorted(free.keys() & registry.taken_by_others(loader.is_wanted)):
        schemes = ", ".join(f"{name}://" for name in taken)
        warnings.warn(
            f"tffs leaves {schemes} to the library that registered first, such as tensorflow-io", stacklevel=2
        )
    registry.activate(
        *(binding for name, binding in free.items() if name not in taken), with_tensorflow=loader.is_wanted
    )
