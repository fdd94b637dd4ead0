"""The one place that knows about `fork`.

A child inherits its parent's objects, but none of its other threads, and it must not use the parent's connections or
publish the parent's files. So an object that belongs to one process remembers its `Origin`, and state that belongs to
the whole process is reset by an action given to `in_child`.
"""

import os
from collections.abc import Callable

_actions: list[Callable[[], object]] = []
in_child = _actions.append
this_process = os.getpid


class Origin:
    """The process in which something was made."""

    def __init__(self) -> None:
        self._process = this_process()

    @property
    def is_here(self) -> bool:
        return self._process == this_process()


def _reset() -> None:
    for action in _actions:
        action()


os.register_at_fork(after_in_child=_reset)
