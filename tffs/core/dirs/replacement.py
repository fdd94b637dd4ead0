"""Replacing a file in a real directory, where opening it for writing would empty it."""

from collections.abc import Callable

from tffs.base import Stat
from tffs.core import paths
from tffs.core.calls import cancellation
from tffs.core.dirs.store import Store, outcome, unless
from tffs.core.write.writer import BufferedWriter
from tffs.errors import Code


class RenamedWriter:
    """It writes under a temporary name, and renames that at the close. A store that cannot is written in place."""

    def __init__(
        self, store: Store, path: str, found: Stat | None, open_file: Callable[[str, bool, Stat | None], BufferedWriter]
    ) -> None:
        self._store, self._found = store, found
        backend = store.backend
        can_follow = backend.defines("__tffs_real_path__")
        self._is_link = bool(found or can_follow) and store.is_link(path)
        self._is_device = False
        if can_follow and (found or self._is_link):
            real = backend.request("is_link", path, store.plugin.__tffs_real_path__, path)
            path, self._is_link, self._is_device = real or path, False, not real
        self._final = self._written = path
        if backend.defines("rename") and not (store.plugin.raw_paths or self._is_device):
            self._written = paths.join(paths.parent(path), paths.temporary_name())
        try:
            self._writer = open_file(self._written, False, None)
            if not backend.remote:  # A remote writer may open its file again, which the old mode could forbid.
                self._copy_mode()
        except BaseException:
            if self._written != path:
                with cancellation.shielded():
                    outcome(store.change, "delete", self._written)
            raise

    def _copy_mode(self) -> None:
        if self._found and self._written != self._final:
            unless(Code.NOT_FOUND, self._store.shortcut, "__tffs_copy_mode__", self._final, self._written)

    def append(self, data: memoryview) -> None:
        self._writer.append(data)

    def close(self) -> None:
        self._writer.close()
        if self._written == self._final:
            return
        if self._is_link:  # A rename would replace the link, and only the store knows where that leads.
            self._store.copy(self._written, self._final)
            self._store.change("delete", self._written, already=Code.NOT_FOUND)
            return
        if self._store.backend.remote:
            self._copy_mode()
        self._store.move(self._written, self._final, Stat(size=self._writer.tell()), self._found)

    def discard(self) -> None:
        outcome(self._writer.discard)
        if not self._is_device:
            unless(Code.NOT_FOUND, self._store.change, "delete", self._written)
