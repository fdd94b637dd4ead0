"""`tffs.staged`: a local stand-in for a URI, for libraries that can only open local paths."""

import contextlib
import errno
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator

from tffs.files import copying
from tffs.files.locations import Location, locate
from tffs.files.os_errors import amended
from tffs.files.plan import Plan
from tffs.files.tree import UnnameableKeyError

log = logging.getLogger("tffs")

Upload = Callable[[Location, Location], None]
"""Sends what was written at a local path, and beside it, to a target."""


def staged(uri: str | os.PathLike[str], mode: str = "r") -> contextlib.AbstractContextManager[str]:
    """Give a `with` block a local path for a URI, and remove the local files afterwards.

    With "r" the path holds a copy of the file or the tree. With "w" nothing is at the path yet, and what the block
    puts there or beside it is uploaded if the block succeeds. If that upload fails, the local files are kept and the
    error says where. A local path is given back as it is.
    """
    if mode not in ("r", "w"):
        raise ValueError(f'mode must be "r" or "w", not {mode!r}')
    location = locate(uri)
    if location.is_local:
        return contextlib.nullcontext(location.path)
    return _downloading(location) if mode == "r" else uploading(location)


@contextlib.contextmanager
def stand_in(location: Location) -> Iterator[Location]:
    """A free local path in a temporary folder. It has the location's name, since libraries go by the extension."""
    with tempfile.TemporaryDirectory(prefix="tffs-staged-") as folder:
        yield _inside(folder, location)


def _inside(folder: str, location: Location) -> Location:
    return locate(folder) / (location.name or "root")


@contextlib.contextmanager
def _downloading(source: Location) -> Iterator[str]:
    with stand_in(source) as local:
        plan = Plan().add(source, local)
        for problem in [problem for problem in plan.problems if isinstance(problem, UnnameableKeyError)]:
            log.warning("tffs: no path can name the key %r, so the local copy leaves it out", problem.filename)
            plan.problems.remove(problem)
        copying.copy(plan)
        yield local.path


def upload_files(local: Location, target: Location) -> None:
    """The file at the path itself goes last, because it may be the index of those beside it."""
    beside = [name for name in local.parent.children() if name != local.name]
    copying.copy(Plan().add_each(local.parent, target.parent, beside))
    if os.path.lexists(local.path):
        copying.copy(Plan().add(local, target))


@contextlib.contextmanager
def uploading(target: Location, upload: Upload = upload_files) -> Iterator[str]:
    with contextlib.ExitStack() as clean_up:
        folder = tempfile.mkdtemp(prefix="tffs-staged-")
        clean_up.callback(shutil.rmtree, folder, ignore_errors=True)
        local = _inside(folder, target)
        yield local.path
        if not os.listdir(folder):
            raise FileNotFoundError(errno.ENOENT, f"nothing was written to upload to {target}", local.path)
        try:
            upload(local, target)
        except (OSError, NotImplementedError) as error:
            clean_up.pop_all()
            kept = f"the upload failed, and the local files are kept in {folder}"
            if isinstance(error, OSError):
                raise amended(error, kept) from error
            raise NotImplementedError(f"{error}; {kept}") from error
