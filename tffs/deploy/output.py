"""Putting a finished result in the output folder: all of it, or nothing."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from tffs.errors import CommandError, RegistrationError
from tffs.schemes import manifest

_SCRATCH = ".tffs-"


def replaceable(folder: Path, format: str, name: str | None = None) -> list[Path]:
    """Return what an earlier pack of the same plugin and format left in `folder`. Raise if anything else is there."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise CommandError(f"{folder} is a file; name a new or empty folder")
    present = [path for path in folder.iterdir() if not path.name.startswith(_SCRATCH)]
    with contextlib.suppress(OSError, RegistrationError):
        earlier = manifest.parse((folder / manifest.IN_FOLDER).read_bytes(), str(folder))
        same_kind = earlier.format == format and name in (None, earlier.name)
        if same_kind and {path.name for path in present} <= {*earlier.contents}:
            return present
    if present:
        raise CommandError(f"{folder} holds more than an earlier {format} of this plugin; name a new or empty folder")
    return []


def publish(result: Path, folder: Path, replacing: list[Path]) -> None:
    """Move the result in entry by entry. `folder` may be a mount or the working directory, so it is never renamed."""
    with contextlib.ExitStack() as undo:
        for parent in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            parent.mkdir(exist_ok=True)
            undo.callback(parent.rmdir)
        scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=folder))
        undo.callback(shutil.rmtree, scratch)
        new = Path(shutil.copytree(result, scratch / "new"))
        moves = [(path, scratch / f"old-{path.name}") for path in replacing]
        for source, target in (*moves, *((path, folder / path.name) for path in new.iterdir())):
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
    shutil.rmtree(scratch)
