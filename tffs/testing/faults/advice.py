"""Telling a plugin's author how to mend an error that tffs does not know."""

import sys


def translate_error_line(error: BaseException) -> str:
    """The sentence, and the line of code, that make tffs retry an error like this one."""
    return (
        "To have tffs retry it, add this to the plugin's translate_error(self, error):\n"
        f"    if isinstance(error, {_public_name(type(error))}): return ConnectionError(str(error))"
    )


def _public_name(kind: type) -> str:
    """The shortest dotted name that reaches the class, such as `redis.ConnectionError`."""
    parts = kind.__module__.split(".")
    for module in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
        if getattr(sys.modules.get(module), kind.__name__, None) is kind:
            return kind.__name__ if module == "builtins" else f"{module}.{kind.__name__}"
    return f"{kind.__module__}.{kind.__qualname__}"
