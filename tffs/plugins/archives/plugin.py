"""What the zip and tar plugins share: an index that is built once, and the meaning of their errors."""

import logging
from collections.abc import Iterable

import tffs
from tffs.plugins.archives.source import ArchiveSource, FetchError
from tffs.plugins.archives.tree import MemberTree
from tffs.plugins.fsspec.factory import Factory

log = logging.getLogger("tffs")


class Archive(tffs.Filesystem):
    """fsspec's own classes are not used: they miss links and some names, and index a tar's links in quadratic time."""

    def __init__(self, factory: Factory) -> None:
        self._source, self._tree = ArchiveSource(factory), MemberTree()
        self._index()
        self._source.reports_progress = False
        if broken := self._tree.resolve_links():
            message = "tffs: %d links, such as %r, lead to nothing inside the archive, so listings leave them out"
            log.warning(message, len(broken), broken[0])

    @staticmethod
    def check(factory: Factory) -> None:
        if not factory.keywords.get("fo"):
            raise TypeError("an archive needs fo=, its path or URL")
        if factory.keywords.get("mode", "r") != "r":
            raise ValueError("tffs only reads archives, so the mode must be 'r'")

    def _index(self) -> None:
        """Add every member to the tree, in the archive's order."""
        raise NotImplementedError

    def stat(self, path: str) -> tffs.Stat:
        return self._tree.find(path).stat

    def listdir(self, path: str) -> Iterable[tuple[str, tffs.Stat]]:
        return self._tree.children(path)

    def translate_error(self, error: Exception) -> Exception:
        """Each decompressor has exceptions of its own, so whatever has no other explanation is damage."""
        if isinstance(error, FetchError):
            return error.reason
        is_known = isinstance(
            error, tffs.StatusError | FileNotFoundError | NotImplementedError | TimeoutError | MemoryError
        )
        if is_known or getattr(error, "errno", None):  # An error number comes from the temporary file.
            return error
        return tffs.StatusError(tffs.Code.DATA_LOSS, f"the archive is damaged: {error}")
