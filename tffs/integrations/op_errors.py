"""Raising TensorFlow's exceptions from a patch, since they are what the callers of a patched function catch."""

import contextlib
import errno
from collections.abc import Iterator
from typing import Any

from tffs.errors import Code, StatusError, cause_of, code_of
from tffs.host.ffi import loader


def errors() -> Any:
    """The module `tf.errors`."""
    return loader.tensorflow().errors


@contextlib.contextmanager
def as_op_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, NotImplementedError, StatusError) as error:
        origin: BaseException = error
        while not isinstance(origin, StatusError) and origin.__cause__:  # It has the exact code.
            origin = origin.__cause__
        place = getattr(error, "filename", None)
        message = f"{place}: {cause_of(error)}" if place else cause_of(error)
        # `tf.errors` has no public way from a code to its class, but the classes are named after the codes.
        is_stale = getattr(origin, "errno", None) == errno.ESTALE
        name = (Code.ABORTED if is_stale else code_of(origin)).name.title().replace("_", "")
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
