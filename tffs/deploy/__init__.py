"""Getting a plugin to every process that needs it: the commands other than `check`, and hooks into other tools."""


class CommandError(Exception):
    """A command cannot go on. The message gives the cause and the remedy, and is shown without a traceback."""
