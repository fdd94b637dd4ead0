"""Saving a checkpoint's file to an object store without storing it under its temporary name.

TensorFlow writes `NAME.tempstate123` and renames it to `NAME`, so that `NAME` only ever appears whole. An object store
gives that promise anyway, and there a rename is a copy of every byte. So the parts go straight to `NAME`, the close
leaves the upload unfinished, and the rename completes it. Until then nothing has changed in the store.
"""

import re

from tffs.core.calls.backend import Backend
from tffs.core.write.whole import WholeWriter

TEMPORARY_NAME = re.compile(r"(.*\.(?:data-\d+-of-\d+|index))\.tempstate\d+", re.DOTALL)


class CheckpointWriter(WholeWriter):
    """An ordinary writer, unless the host finds that TensorFlow's own saver opened it and calls `keep_private`."""

    def __init__(self, backend: Backend, path: str, existed: bool, closed: "dict[str, CheckpointWriter]") -> None:
        """`closed` is where it waits for the rename, under its temporary name."""
        super().__init__(backend, path, existed=existed)
        self.final_path = path.rpartition(".")[0]
        self._temporary_path, self._closed_writers = path, closed

    def keep_private(self) -> None:
        self._path = self.final_path

    @property
    def _is_private(self) -> bool:
        return self._path == self.final_path

    def reason_to_discard(self) -> str | None:
        return "TensorFlow did not finish it" if self._is_private else super().reason_to_discard()

    def _would_replace(self) -> bool:
        return self._is_private or super()._would_replace()

    def _publish(self, durable: bool) -> None:
        if not self._is_private:
            super()._publish(durable)

    def _release(self) -> None:
        was_discarded = self.closed
        if self._is_private and not was_discarded:
            self._closed_writers[self._temporary_path] = self
        else:
            super()._release()

    def publish_under_final_name(self) -> None:
        super()._publish(durable=False)

    def let_go(self) -> None:
        """Abort what is left of the upload."""
        super()._release()
