"""The Python objects behind the file handles that TensorFlow holds."""

import time
from typing import Any

from tffs.core.calls.tasks import Task
from tffs.core.write.writer import BufferedWriter


class OpenFile:
    """A reader or writer that TensorFlow holds, with what the workarounds need to know about it."""

    def __init__(self, file: Any, uri: str, handle: int) -> None:
        self.file, self.uri, self.handle = file, uri, handle
        self.opened_at = time.monotonic()
        self.deferred: Task[Any] | None = None
        """The latest call on this file that was moved to another thread. Later calls wait for it."""
        self.interrupted = False
        """Whether Ctrl-C has cut short a wait for this file."""
        self.closed = False
        self.is_append = False
        self.failed_at: int | None = None
        """How much had been written when a flush last failed. The program knows that those bytes are not stored."""
        self.ended = False
        """Whether the exit should skip this file: it is dealt with, or it belongs to a copy or to a parent process."""
        self.compressor: Any = None
        """A weak reference to the TFRecordWriter that holds back compressed bytes for this file."""


# Keyed by the address of TensorFlow's struct, which is stable and saves reading a pointer on every call.
readers: dict[int, OpenFile] = {}
writers: dict[int, OpenFile] = {}
fast_writers: dict[int, BufferedWriter] = {}
"""The writers for which `guard.guard_append` may copy a small append straight into the buffer."""
regions: dict[int, tuple[int, int]] = {}
"""The address and length of each mapped file."""
