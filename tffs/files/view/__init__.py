"""A tffs scheme as an fsspec filesystem. Only `tffs.filesystem` imports this module, because it loads fsspec."""

import contextlib
import errno
import functools
import io
import itertools
import shutil
import tempfile
import threading
from dataclasses import replace
from glob import has_magic
from typing import Any

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.compression import compr
from fsspec.core import get_compression
from fsspec.utils import isfilelike, tokenize

from tffs.base import Stat
from tffs.core.calls import tasks
from tffs.core.read.versions import same_version
from tffs.files import copying, moving, removal
from tffs.files.bulk import attempt_each
from tffs.files.locations import Location, locate
from tffs.files.os_errors import changed, raise_all
from tffs.files.plan import Plan, Step
from tffs.files.reading import ReadableFile
from tffs.files.view import patterns
from tffs.files.view.listing import ListingFileSystem, ThisMachine, refuse_keywords
from tffs.files.writing import PIECE_SIZE, FileWriter, SeekableWriter, TextWriter


@functools.cache
def _class_for(scheme: str) -> type["SchemeFileSystem"]:
    """fsspec reads the protocol from the class."""
    return type(SchemeFileSystem.__name__, (SchemeFileSystem,), {"protocol": scheme, "__module__": __name__})


class SchemeFileSystem(ListingFileSystem):
    """It looks its scheme up at each call, so it follows a later `register`. It caches no listing."""

    def __new__(cls, scheme: str | None = None, **_: Any) -> "SchemeFileSystem":
        return object.__new__(_class_for(scheme) if scheme else cls)

    def __init__(self, scheme: str | None = None, **options: Any) -> None:
        refuse_keywords(options)
        super().__init__()

    # fsspec names a filesystem by a token, and sends it as a pickle or as a dictionary. Each must hold the scheme.

    @property
    def _fs_token(self) -> str:
        return str(tokenize(SchemeFileSystem, self.protocol))

    def __reduce__(self) -> tuple[Any, ...]:
        return SchemeFileSystem, (self.protocol,)

    def to_dict(self, **options: Any) -> dict[str, Any]:
        return {**super().to_dict(**options), "args": [], "scheme": self.protocol}

    # Reading and writing.

    def open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: object = None,
        cache_options: object = None,
        compression: str | None = None,
        **options: Any,
    ) -> Any:
        """fsspec's block size and cache options are accepted and unused, since the scheme reads ahead by itself."""
        access = mode.replace("b", "").replace("t", "")
        compress = compr[name] if (name := get_compression(self._strip_protocol(path), compression)) else None
        if access not in ("r", "w", "a", "x") and (compress or access not in ("r+", "w+", "x+")):
            raise ValueError(f"the mode {mode!r} is not supported{' with compression' if compress else ''}")
        text_options = {name: options.pop(name) for name in ("encoding", "errors", "newline") if name in options}
        autocommit = options.pop("autocommit", not self._intrans)
        refuse_keywords(options)
        if access == "r":
            reader = self._at(path).open()
            reader.reopen = functools.partial(_reopen, self, path)
            stream = compress(reader, mode="r") if compress else reader
            return stream if "b" in mode else io.TextIOWrapper(stream, **text_options)
        writer = _open_writer(self._at(path), access, autocommit, compress)
        if not autocommit:
            self.transaction.files.append(writer)
        return writer if "b" in mode else TextWriter(writer, **text_options)

    def _open(self, path: Any, mode: str = "rb", **options: Any) -> Any:
        """fsspec's caching filesystems call this."""
        return self.open(path, mode, **options)

    def cat_file(self, path: Any, start: int | None = None, end: int | None = None, **options: Any) -> bytes:
        refuse_keywords(options)
        return self._at(path).read(start, end)

    def cat(self, path: Any, recursive: bool = False, on_error: str = "raise", **options: Any) -> Any:
        names = self.expand_path(path, maxdepth=options.get("maxdepth")) if not recursive else []
        if recursive:
            found = patterns.expand(self, path, True, options.get("maxdepth"))
            raise_all(found.problems if on_error == "raise" else [])
            names = [name for name, stat in found.stats.items() if not stat.is_dir]
        options.pop("maxdepth", None)
        if not isinstance(path, list) and names == [self._strip_protocol(path)]:
            return self.cat_file(names[0], **options)
        contents, failures = attempt_each(lambda name: self.cat_file(name, **options), names)
        raise_all(list(failures.values()) if on_error == "raise" else [])
        return contents | failures if on_error == "return" else contents

    def cat_ranges(
        self, paths: list[Any], starts: Any, ends: Any, max_gap: object = None, on_error: str = "return", **options: Any
    ) -> list[Any]:
        starts, ends = (given if isinstance(given, list) else [given] * len(paths) for given in (starts, ends))
        ranges = list(zip(paths, starts, ends, strict=True))
        contents, failures = attempt_each(lambda wanted: self.cat_file(*wanted, **options), ranges)
        raise_all(list(failures.values()) if on_error != "return" else [])
        return [failures.get(wanted) or contents[wanted] for wanted in ranges]

    def pipe(self, path: Any, value: Any = None, **options: Any) -> None:
        if not isinstance(path, dict) or options or self._intrans:
            super().pipe(path, value, **options)
            return
        contents = {self._at(name): content for name, content in path.items()}
        for target in filter(removal.below(contents), contents):
            raise NotADirectoryError(errno.ENOTDIR, "a parent is among the files that are written", str(target))
        writable = copying.writable_among(contents)

        def write(target: Location) -> None:
            with target.create(target in writable) as draft:
                draft.write(contents[target])

        raise_all(list(attempt_each(write, contents)[1].values()))

    # Copying.

    def get_file(
        self, rpath: Any, lpath: Any = None, callback: Any = DEFAULT_CALLBACK, outfile: Any = None, **options: Any
    ) -> None:
        refuse_keywords(options)
        if outfile is not None or isfilelike(lpath):
            with self._at(rpath).open() as file:
                shutil.copyfileobj(file, lpath if outfile is None else outfile, PIECE_SIZE)
        else:
            _copy_one(self._at(rpath), locate(lpath), callback)

    def put_file(
        self, lpath: Any, rpath: Any, callback: Any = DEFAULT_CALLBACK, mode: str = "overwrite", **options: Any
    ) -> None:
        refuse_keywords(options)
        if mode == "create":
            self._at(rpath).refuse_existing()
        _copy_one(locate(lpath), self._at(rpath), callback)

    def cp_file(self, path1: Any, path2: Any, **options: Any) -> None:
        refuse_keywords(options)
        _copy_one(self._at(path1), self._at(path2), DEFAULT_CALLBACK)

    def get(
        self,
        rpath: Any,
        lpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        **options: Any,
    ) -> None:
        refuse_keywords(options)
        if isfilelike(lpath):
            self.get_file(rpath, lpath)
        else:
            _copy_many(patterns.plan(self, rpath, ThisMachine(), lpath, recursive, maxdepth), callback)

    def put(
        self,
        lpath: Any,
        rpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        mode: str = "overwrite",
        **options: Any,
    ) -> None:
        refuse_keywords(options)
        if isinstance(lpath, str) and locate(lpath).is_stream:
            self.put_file(lpath, rpath, mode=mode)
            return
        plan = patterns.plan(ThisMachine(), lpath, self, rpath, recursive, maxdepth)
        if mode == "create":
            tasks.each(Location.refuse_existing, [step.target for step in plan.steps if not step.stat.is_dir])
        _copy_many(plan, callback)

    def copy(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        **options: Any,
    ) -> None:
        """Unlike fsspec's, it passes over a missing source only if `on_error` is "ignore"."""
        refuse_keywords(options)
        try:
            _copy_many(patterns.plan(self, path1, self, path2, recursive, maxdepth), DEFAULT_CALLBACK)
        except OSError as error:
            problems = getattr(error, "problems", [error])
            raise_all([each for each in problems if on_error != "ignore" or not isinstance(each, FileNotFoundError)])

    # Changing names.

    def mkdir(self, path: Any, create_parents: bool = True, exist_ok: bool = False, **options: Any) -> None:
        refuse_keywords(options)
        if create_parents or (exist_ok and self.isdir(path)):
            self.makedirs(path, exist_ok)
        else:
            self._at(path).call("create_dir")

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        if not exist_ok:
            self._at(path).refuse_existing()
        self._at(path).makedirs()

    def rmdir(self, path: Any) -> None:
        self._at(path).call("delete_dir")

    def rm_file(self, path: Any) -> None:
        self._at(path).call("delete_file")

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        if recursive and maxdepth is not None:
            found = patterns.expand(self, path, True, maxdepth, is_removal=True)
            raise_all(found.problems + removal.remove_listed({self._at(n): stat for n, stat in found.stats.items()}))
            return
        # Files that a listing has just shown can go many at a time. The core looks at each other name first.
        named, listed, failures = [], {}, []
        for name in self._strip_protocol(patterns.as_list(path)):
            if not has_magic(name):
                named.append(self._at(name))
                continue
            stats, hidden = patterns.match(self, name, maxdepth)
            failures += patterns.spare_linked(self, name, stats)
            for match, stat in stats.items():
                if not stat.is_dir and not (recursive and hidden):
                    listed[self._at(match)] = stat
                else:
                    named.append(self._at(match))
        if not (named or listed or failures):
            raise FileNotFoundError(errno.ENOENT, "nothing matches", str(path))
        is_covered = removal.below(named if recursive else [])
        failures += removal.remove_listed({file: stat for file, stat in listed.items() if not is_covered(file)})
        raise_all(failures + removal.remove_named((top for top in named if not is_covered(top)), recursive))

    def mv(self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any) -> None:
        """A name that exists is taken literally, even if it looks like a pattern."""
        refuse_keywords(options)
        is_single = not isinstance(path1, list) and not isinstance(path2, list)
        source = self._at(path1).past_the_cache() if is_single else None
        stat = source.find() if source else None
        if source and stat and stat.is_dir and not recursive:
            raise _needs_recursive(source)
        if source and stat and maxdepth is None and not str(path1).endswith("/"):
            target = self._at(path2)
            if source.canonical() != target.canonical() and (str(path2).endswith("/") or self.isdir(path2)):
                target /= source.name
            moving.move_whole(source, target)
        elif path1 != path2:
            plan = patterns.plan(self, path1, self, path2, recursive, maxdepth, is_literal=bool(stat), is_removal=True)
            for step in plan.steps:
                if step.stat.is_dir and not recursive:
                    raise _needs_recursive(step.source)
            plan.steps = [replace(step, source=step.source.past_the_cache()) for step in plan.steps]
            moving.move(plan)


def _needs_recursive(directory: Location) -> OSError:
    return IsADirectoryError(errno.EISDIR, "it is a directory; pass recursive=True to move it", str(directory))


def _reopen(fs: SchemeFileSystem, path: Any, stat: Stat, position: int) -> ReadableFile:
    file: ReadableFile = fs.open(path)
    if not same_version(stat, file.stat):
        file.close()
        raise changed(file.name, "the file was replaced after it was pickled; open it again")
    file.seek(position)
    return file


def _open_writer(location: Location, access: str, autocommit: bool, compress: Any) -> FileWriter:
    if "x" in access:
        location.refuse_existing()
    if "+" not in access:
        return FileWriter(location.append() if access == "a" else location.create(), autocommit, compress)
    if access != "r+":
        return SeekableWriter(location.create(), autocommit)
    with contextlib.ExitStack() as on_failure:
        content = on_failure.enter_context(tempfile.TemporaryFile(prefix="tffs-"))
        with location.past_the_cache().open() as old:  # First, since a store that cannot rename empties the file.
            shutil.copyfileobj(old, content, PIECE_SIZE)
        content.seek(0)
        writer = SeekableWriter(location.create(), autocommit, content)
        on_failure.pop_all()
    return writer


def _copy_one(source: Location, target: Location, callback: Any) -> None:
    """Copy a file, or make a directory without its contents, as fsspec's recursive methods expect."""
    if source.is_stream or target.is_stream:
        with copying.open_source(source) as stream:
            copying.copy_stream(stream, target)
        return
    stat = source.stat()
    callback.set_size(stat.size)
    copying.copy(Plan([Step(source, target, stat)]), lambda _, count: callback.relative_update(count))


def _copy_many(plan: Plan, callback: Any) -> None:
    """fsspec's callback counts files, and has a branch for the bytes of each."""
    branches: dict[Step, Any] = {}
    lock = threading.Lock()

    def report(step: Step, count: int) -> None:
        with lock:
            if step not in branches:
                branches[step] = callback.branched(step.source.path, step.target.path)
                branches[step].set_size(step.stat.size)
            if count:
                branches[step].relative_update(count)
            else:
                branches.pop(step).close()
                callback.relative_update(1)

    steps = plan.checked()
    callback.set_size(len(steps))
    _, failures = copying.copy_steps(steps, report)
    raise_all([*plan.problems, *failures.values()])
    # fsspec expects a directory that it has copied to outlive its files, which on an object store takes a marker.
    directories = [step.target for step in plan.steps if step.stat.is_dir]
    tasks.each(Location.makedirs, itertools.filterfalse(removal.below(directories), directories))
