"""The list of the plugins that have a fault, each with what the suite must say about it."""

import importlib
from typing import NamedTuple


class Fault(NamedTuple):
    plugin: type
    case: str
    """A case that must catch it."""
    words: tuple[str, ...]
    """Words of the message that point at the fault."""
    timeout: float | None
    """For a fault that shows as a wait, so that the test need not sit out the default."""


_faults = {}


def caught_by(case, *words, timeout=None):
    def add(plugin):
        assert plugin.__name__.lower() not in _faults
        _faults[plugin.__name__.lower()] = Fault(plugin, case, words, timeout)
        return plugin

    return add


def all_faults():
    """By scheme."""
    for module in ("broken_plugins", "fragile_plugins", "subtle_plugins"):
        importlib.import_module(f"tests.testing.{module}")
    return _faults
