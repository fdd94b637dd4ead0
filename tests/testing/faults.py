"""The list of the plugins that have a fault, each with what the suite must say about it."""

FAULTS = {}
"""By scheme: the plugin, a case that must catch it, and words of the message that point at the fault."""


def caught_by(case, *words):
    def add(plugin):
        FAULTS[plugin.__name__.lower()] = plugin, case, words
        return plugin

    return add
