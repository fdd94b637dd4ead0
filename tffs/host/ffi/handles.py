"""The Python objects behind the file handles that TensorFlow holds."""

import time
from typing import Any

from tffs.core.calls.tasks import Task
from tffs.core.write.writer import BufferedWriter


class OpenFile:
    """A file, and what is known about its use."""

    def __init__(self, file: Any, uri: str, handle: int) -> None:
        self.file, self.uri, self.handle = file, uri, handle
        self.opened_at = time.monotonic()
        self.deferred: Task[Any] | None = None
        """The last work on the file that went to the background."""
        self.interrupted = False
        """Whether Ctrl-C has cut short a wait for this file."""
        self.closed = False
        self.ended = False
        """Whether there is nothing left for this process to do for the file at exit."""
        self.compressor: Any = None
        """A weak reference to the TFRecordWriter that holds back compressed bytes for this file."""


# Keyed by the address of TensorFlow's struct, which is stable and saves reading a pointer on every call.
readers: dict[int, OpenFile] = {}
writers: dict[int, OpenFile] = {}
gatherers: dict[int, BufferedWriter] = {}
"""The writers whose buffer a small append may go straight into."""
regions: dict[int, tuple[int, int]] = {}
"""The address and length of each mapped file."""
