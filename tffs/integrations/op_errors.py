"""Raising TensorFlow's exceptions from a patch, since they are what the callers of a patched function catch."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tffs.errors import StatusError, cause_of, code_of
from tffs.files.os_errors import describe
from tffs.host.ffi import loader


def errors() -> Any:
    """The module `tf.errors`."""
    return loader.tensorflow().errors


@contextlib.contextmanager
def as_op_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, NotImplementedError, StatusError) as error:
        message = describe(error) if isinstance(error, OSError) else cause_of(error)
        # `tf.errors` has no public way from a code to its class, but the classes are named after the codes.
        name = code_of(error).name.title().replace("_", "")
        raise getattr(errors(), f"{name}Error")(None, None, message) from error


@contextlib.contextmanager
def with_op_errors(staging: contextlib.AbstractContextManager[str]) -> Iterator[str]:
    """Convert the failures of a download or an upload, but not those of the block that uses the local path."""
    with contextlib.ExitStack() as stack:
        with as_op_errors():
            path = stack.enter_context(staging)
        yield path
        with as_op_errors():
            stack.close()
