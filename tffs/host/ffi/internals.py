"""Reaching for private details of CPython and TensorFlow, and noticing when they have changed."""

import sys
from typing import Any


def has_tensorflow() -> bool:
    """Return whether TensorFlow's Python package is loaded. A C program has only its libraries."""
    return "tensorflow.python.eager.context" in sys.modules


def of_tensorflow(module: str, name: str) -> Any:
    found = getattr(sys.modules.get(f"tensorflow.python.{module}"), name, None)
    expect(found is not None, f"TensorFlow has no {module}.{name}")
    return found


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise LookupError(otherwise)
