"""Keeping TensorFlow's pipelines, sessions and summary writers from being destroyed at exit.

Their destructors would wait for threads that park_threads.py has put to sleep, or call a filesystem that can no longer
answer. Of a pipeline, only the C++ handles are kept. The Python objects around them may refer to the program's
globals, which Python must still free so that the program's own files are closed.
"""

import gc
from typing import Any

from tffs.host.ffi import internals, memory
from tffs.host.gc import iterators

_OWNERS = (
    ("client.session", "BaseSession"),
    ("data.experimental.service.server_lib", "DispatchServer"),
    ("data.experimental.service.server_lib", "WorkerServer"),
)

_iterators: tuple[type, ...] = ()
_owners: tuple[type, ...] = ()
_summary_writers: tuple[type, ...] = ()


class LiveObjects:
    """The iterators, Sessions, data servers and summary writers that exist, found in one pass over the heap."""

    def __init__(self) -> None:
        # Types are compared by `id`, since a class may be unhashable, and a proxy may override `__class__`.
        wanted = set(map(id, _with_subclasses(*_iterators, *_owners, *_summary_writers)))
        gc.unfreeze()
        found = [item for item in gc.get_objects() if id(type(item)) in wanted] if wanted else []
        self.iterators: list[Any] = [item for item in found if isinstance(item, _iterators)]
        self.owners: list[Any] = [item for item in found if isinstance(item, _owners)]
        self.summary_writers: list[Any] = [item for item in found if isinstance(item, _summary_writers)]

    def keep_pipelines(self) -> None:
        if not _iterators:
            return
        tensor = internals.of_tensorflow("framework.ops", "EagerTensor")
        for iterator in self.iterators:
            memory.keep_forever([value for value in vars(iterator).values() if isinstance(value, tensor)])
        for owner in self.owners:
            memory.keep_forever(vars(owner).get("_server"))
        for kind in _owners:
            del kind.__del__  # type: ignore[attr-defined]
        memory.keep_forever(internals.of_tensorflow("eager.context", "context")()._context_handle)

    def keep_summary_writers(self) -> None:
        memory.keep_forever(self.summary_writers)


def _with_subclasses(*kinds: type) -> list[type]:
    return [found for kind in kinds for found in (kind, *_with_subclasses(*type.__subclasses__(kind)))]


def install() -> None:
    global _iterators, _owners, _summary_writers
    owners = tuple(internals.of_tensorflow(*place) for place in _OWNERS)
    for kind in owners:
        internals.expect("__del__" in vars(kind), f"{kind.__name__} has no __del__")
    internals.of_tensorflow("framework.ops", "EagerTensor")
    context = internals.of_tensorflow("eager.context", "Context")
    internals.expect("_context_handle" in context.__init__.__code__.co_names, "the eager context has no handle")
    _summary_writers = (internals.of_tensorflow("ops.summary_ops_v2", "_ResourceSummaryWriter"),)
    _iterators, _owners = iterators.classes(), owners
