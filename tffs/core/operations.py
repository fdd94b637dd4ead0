"""The operations behind TensorFlow's slots: from a URI to a store, under the scheme's policy."""

import errno
import time
from collections.abc import Callable

from tffs.base import ObjectStore, Stat
from tffs.core import paths
from tffs.core.cache import access
from tffs.core.calls import changes, recent_replies
from tffs.core.calls.backend import Policy
from tffs.core.calls.layer import Layer, Plugin, defines, unwrap
from tffs.core.dirs import glob
from tffs.core.dirs.store import Listing, Store, outcome, wrong_kind
from tffs.core.read.handle import HandleReader
from tffs.core.read.reader import FileReader
from tffs.core.startup import Factory, LazyStore
from tffs.core.write.writer import BufferedWriter
from tffs.errors import Code, StatusError

# Any one of the methods gives the ability. The first is the one to name in an error.
_FILESYSTEM_NEEDS = {
    "read": ("read", "read_into", "open_reader"),
    "list": ("listdir",),
    "write": ("write", "open_writer"),
    "mkdir": ("mkdir",),
    "delete": ("delete",),
    "rmdir": ("rmdir",),
    "rename": ("rename",),
}
_OBJECT_STORE_NEEDS = {
    "read": ("read", "read_into", "open_reader"),
    "list": ("scan", "list_page"),
    "write": ("put",),
    "mkdir": ("put",),
    "delete": ("delete",),
    "rmdir": ("delete",),
    "rename": ("delete",),
}

_NO_DIRECTORY = (Code.NOT_FOUND, Code.FAILED_PRECONDITION, Code.INVALID_ARGUMENT)


def abilities(plugin: Plugin | Layer | type[Plugin]) -> dict[str, str | None]:
    """For each ability, None if the plugin has it, or else the method that it lacks."""
    kind = plugin if isinstance(plugin, type) else type(unwrap(plugin))
    needs = _OBJECT_STORE_NEEDS if issubclass(kind, ObjectStore) else _FILESYSTEM_NEEDS
    return {
        ability: None if any(defines(plugin, method) for method in methods) else methods[0]
        for ability, methods in needs.items()
    }


class Operations:
    """One binding of a scheme."""

    def __init__(self, scheme: str, find_factory: Callable[[], Factory], policy: Policy) -> None:
        self.scheme = scheme
        self.policy = policy
        self.find_factory = find_factory
        self._lazy = LazyStore(scheme, find_factory, policy)

    @property
    def store(self) -> Store:
        return self._lazy.get()

    def locate(self, uri: str) -> tuple[Store, str]:
        store = self.store
        return store, paths.resolve(uri, store.root, store.plugin.raw_paths)

    def _asking(self, uri: str) -> tuple[Store, str]:
        recent_replies.drop()
        return self.locate(uri)

    def changing(self, uri: str, *wanted: str) -> tuple[Store, str]:
        """As `locate`, for a change that the policy must allow and the plugin must have the abilities for."""
        if self.policy.read_only:
            raise StatusError(Code.PERMISSION_DENIED, f"{self.scheme}:// is registered with read_only=True")
        store, path = self._asking(uri)
        for ability in wanted:
            if method := abilities(store.plugin)[ability]:
                name = type(unwrap(store.plugin)).__name__
                raise StatusError(Code.UNIMPLEMENTED, f"{self.scheme}:// cannot {ability}: {name} has no {method}()")
        return store, path

    def new_random_access_file(self, uri: str) -> FileReader:
        store, path = self.locate(uri)
        told = recent_replies.take_size(store.backend, path, since=time.monotonic() - 1)
        as_of = changes.latest()
        reader, stat = access.open_reader(store, path, uri)
        reader.size_before_open = told.size if told else None
        if not isinstance(reader, HandleReader):  # Its `Stat` is from before the open, and may be of another file.
            recent_replies.offer(store.backend, "stat", path, {path: stat}, as_of)
        return reader

    def new_writable_file(self, uri: str) -> BufferedWriter:
        return self._open_writer(uri, append=False)

    def new_appendable_file(self, uri: str) -> BufferedWriter:
        return self._open_writer(uri, append=True)

    def _open_writer(self, uri: str, append: bool) -> BufferedWriter:
        store, path = self.changing(uri, "write")
        if paths.is_host_only(uri) and not store.is_top(path):
            # `write_file("memory://a.txt")` has just asked for a directory of that name.
            outcome(store.delete_dir, path)
        return store.open_writer(path, append)

    def new_read_only_memory_region_from_file(self, uri: str) -> bytearray:
        store, path = self._asking(uri)
        content = bytearray()
        for piece in store.pieces(path):
            content += piece
        return content

    def create_dir(self, uri: str) -> None:
        store, path = self.changing(uri, "mkdir")
        store.create_dir(path)

    def recursively_create_dir(self, uri: str) -> None:
        try:
            store, path = self.changing(uri, "mkdir")
        except StatusError:
            # Libraries call this on their data directory before they read it. If that exists, nothing is changed.
            found = outcome(self.is_directory, uri)
            if found is True:
                return
            if isinstance(found, StatusError) and found.code not in _NO_DIRECTORY:
                raise found from None
            raise
        store.create_dirs(path)

    def delete_file(self, uri: str) -> None:
        store, path = self.changing(uri, "delete")
        store.delete_file(path)

    def delete_dir(self, uri: str) -> None:
        store, path = self.changing(uri, "rmdir")
        if store.is_top(path):
            raise wrong_kind("a bucket or the root of a scheme is never removed")
        store.delete_dir(path)

    def delete_recursively(self, uri: str) -> None:
        store, path = self.changing(uri, "delete", "rmdir")
        if not path:
            raise wrong_kind("this would empty the whole store; name a directory")
        store.delete_tree(path)

    def rename_file(self, source: str, target: str) -> None:
        store, path = self.changing(source, "rename")
        if store.is_top(path):
            raise wrong_kind("a bucket or the root of a scheme is never moved")
        if store.is_top(new_path := self.locate(target)[1]):
            raise wrong_kind("a bucket or the root of a scheme is never replaced")
        store.rename(path, new_path)

    def copy_file(self, source: str, target: str) -> None:
        store, path = self.changing(target, "write")
        store.copy(self.locate(source)[1], path)

    def path_exists(self, uri: str) -> None:
        store, path = self._asking(uri)
        if not access.is_known_file(store, path):
            access.stat(store, path)

    def stat(self, uri: str) -> Stat:
        store, path = self.locate(uri)
        stat: Stat = recent_replies.take(store.backend, "stat", path) or access.stat(store, path)
        recent_replies.note_size(store.backend, path, stat)
        return stat

    def get_file_size(self, uri: str) -> int:
        stat = self.stat(uri)
        if stat.is_dir:
            raise wrong_kind("it is a directory", errno.EISDIR)
        return stat.size

    def is_directory(self, uri: str) -> bool:
        store, path = self.locate(uri)
        is_dir = recent_replies.take(store.backend, "isdir", path)
        if is_dir is None and not access.is_known_file(store, path):
            as_of = changes.latest()
            is_dir, listing = store.probe_directory(path)
            if listing is not None:
                recent_replies.offer(store.backend, "listdir", path, {path: listing}, as_of)
        return bool(is_dir)

    def get_children(self, uri: str) -> list[str]:
        store, path = self.locate(uri)
        as_of = changes.latest()
        listing: Listing | None = recent_replies.take(store.backend, "listdir", path)
        if listing is None:
            listing = store.children(path)
        kinds = {paths.join(path, name): stat.is_dir for name, stat in listing.items() if stat}
        recent_replies.offer(store.backend, "isdir", path, kinds, as_of)
        names = sorted(listing)
        access.note_listing(store, (child for name in names if not kinds.get(child := paths.join(path, name))))
        return names

    def get_matching_paths(self, pattern: str) -> list[str]:
        recent_replies.drop()
        found = glob.matching(self.store, pattern)
        access.note_listing(self.store, (self.locate(uri)[1] for uri in found))
        return found

    def flush_caches(self) -> None:
        changes.note_everything()
