"""What the functions of `os`, `os.path`, `shutil` and `pathlib` do for a URI. The parameters have Python's names."""

import contextlib
import errno
import os
import shutil
import stat as modes
from collections.abc import Iterator
from typing import Any, NoReturn

from tffs.base import Stat
from tffs.core import paths
from tffs.files import copying, moving, removal
from tffs.files.locations import Location, locate
from tffs.files.os_errors import raise_all
from tffs.files.plan import Plan


def stat(path: Any, *, follow_symlinks: bool = True, **_: object) -> os.stat_result:
    return _result(locate(path), None, follow_symlinks)


def _result(location: Location, listed: Stat | None, follow_symlinks: bool) -> os.stat_result:
    is_link = not follow_symlinks and location.is_link()
    found = Stat() if is_link else listed or location.stat()
    mode = modes.S_IFLNK | 0o777 if is_link else modes.S_IFDIR | 0o755 if found.is_dir else modes.S_IFREG | 0o644
    inode = abs(hash(location.canonical()))  # `os.path.samefile` compares these.
    times = [kind for kind in (int(found.mtime), float(found.mtime), int(found.mtime * 1e9)) for _ in "amc"]
    return os.stat_result((mode, inode, 0, 1, os.getuid(), os.getgid(), found.size, *times))


class _Entry:
    """As `os.DirEntry`."""

    def __init__(self, directory: Any, name: str, listed: Stat) -> None:
        self.name: Any = os.fsencode(name) if isinstance(directory, bytes) else name
        self.path = os.path.join(directory, self.name)
        self._listed = listed

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return _result(locate(self), self._listed, follow_symlinks)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._listed.is_dir and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return not self._listed.is_dir and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return locate(self).is_link()

    def is_junction(self) -> bool:
        return False


class Listing(contextlib.closing, Iterator[_Entry]):  # type: ignore[type-arg]
    """As `os.scandir`."""

    def __init__(self, path: Any) -> None:
        self._entries = (_Entry(os.fspath(path), *child) for child in locate(path).children().items())
        self.close = self._entries.close
        super().__init__(self)

    def __next__(self) -> _Entry:
        return next(self._entries)


def access(path: Any, mode: int, **_: object) -> bool:
    store = (location := locate(path)).store
    return bool(location.find()) and not (mode & os.W_OK and store and store.backend.policy.read_only)


def absolute(path: Any, *, strict: object = False) -> Any:
    scheme, _, rest = (location := locate(path)).uri.partition("://")
    if strict is True:
        location.stat()
    uri = f"{scheme}://{'/' * rest.startswith('/')}{paths.clean(rest)}"
    return os.fsencode(uri) if isinstance(path, bytes) else uri


def makedirs(name: Any, mode: int = 0o777, exist_ok: bool = False) -> None:
    if not exist_ok:
        locate(name).refuse_existing()
    try:
        locate(name).makedirs()
    except NotADirectoryError:
        locate(name).refuse_existing()  # Python has another error for a file at the path than for one above it.
        raise


def touch(path: Any, mode: int = 0o666, exist_ok: bool = True) -> None:
    if not (exist_ok and locate(path).past_the_cache().find()):
        open(path, "xb").close()


def rename(src: Any, dst: Any, **_: object) -> None:
    moving.move_whole(locate(src), locate(dst))


def move(src: Any, dst: Any, copy_function: object = None) -> Any:
    if (found := locate(dst).find()) and found.is_dir and locate(src).canonical() != locate(dst).canonical():
        dst = os.path.join(dst, locate(src).name)
        if locate(dst).find():
            raise shutil.Error(f"Destination path '{dst}' already exists")
    rename(src, dst)
    return dst


def copyfile(src: Any, dst: Any, **_: object) -> Any:
    source, target = locate(src), locate(dst)
    if source.canonical() == target.canonical():
        raise shutil.SameFileError(f"{source} and {target} are the same file")
    if (found := source.stat()).is_dir:
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(source))
    copying.copy(Plan().add(source, target, found))
    return dst


def copytree(src: Any, dst: Any, *choices: Any, **keywords: Any) -> Any:
    if choices or keywords.keys() - {"dirs_exist_ok"}:  # Python applies them, and has each file copied in turn.
        return shutil.copytree.__wrapped__(src, dst, *choices, **keywords)  # type: ignore[attr-defined]
    source = _directory(src)
    if not keywords.get("dirs_exist_ok"):
        locate(dst).refuse_existing()
    copying.copy(Plan().add(source, locate(dst)))
    return dst


def rmtree(path: Any, ignore_errors: bool = False, onerror: Any = None, *, onexc: Any = None, **_: object) -> None:
    try:
        raise_all(removal.remove_named([_directory(path)], recursive=True))
    except OSError as error:
        if not (ignore_errors or onexc or onerror):
            raise
        if not ignore_errors:
            (onexc or onerror)(shutil.rmtree, path, error if onexc else (type(error), error, error.__traceback__))


def _directory(path: Any) -> Location:
    if not (location := locate(path)).stat().is_dir:
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(location))
    return location


def unsupported(*_: object, **__: object) -> NoReturn:
    raise OSError(errno.ENOTSUP, "tffs cannot do this for a URI; `tffs.staged` gives a local copy")
