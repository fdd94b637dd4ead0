"""The one wrapper around every callback, which lets no exception into C."""

from collections.abc import Callable
from typing import Any

from tffs.host import memory

Failure = Callable[[BaseException, tuple[Any, ...]], object]


def guard(prototype: Any, body: Callable[..., object], failed: Failure) -> Any:
    """A C function pointer that runs `body`. If that raises, the result is `failed(error, arguments)`."""

    def guarded(*arguments: Any) -> object:
        try:
            return body(*arguments)
        except BaseException as error:
            return failed(error, arguments)

    callback = prototype(guarded)
    # TensorFlow may call it after Python has begun to clear its modules.
    memory.keep_forever(callback)
    return callback
