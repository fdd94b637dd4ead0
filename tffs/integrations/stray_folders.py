"""Warning at exit when a library has taken a URI for a local path.

`pathlib.Path("s3://bucket/a")` is the relative path `s3:/bucket/a`. Writing to it succeeds, so the files end up in a
local folder named `s3:`, and are lost with the machine.
"""

import atexit
import contextlib
import os
import shlex
import sys
import time

from tffs.integrations import patching

# File times come from a coarser clock than this one.
_STARTED = time.time() - 1


def watch() -> None:
    atexit.register(_warn, os.getpid(), _working_directory())


def _working_directory() -> set[str]:
    try:
        return {os.getcwd()}
    except OSError:  # It has been removed.
        return set()


def _warn(pid: int, first_directory: set[str]) -> None:
    if pid != os.getpid():
        return
    for directory in sorted(first_directory | _working_directory()):
        for scheme in sorted(patching.schemes):
            if _has_changed(folder := os.path.join(directory, f"{scheme}:")):
                # Not through `warnings` or `logging`, which a program may have silenced or shut down.
                print(
                    f"tffs: files meant for {scheme}:// were written to the local folder {folder}, and are NOT in the "
                    "store. Something took a URI for a local path, as pathlib.Path does. Upload them "
                    f"with `tffs cp -r {shlex.quote(folder)}/. {scheme}://`, and in the program write to the path that "
                    '`with tffs.staged(uri, "w") as path:` gives.',
                    file=sys.stderr,
                )


def _has_changed(folder: str) -> bool:
    """The folder itself does not count: saving a checkpoint as `scheme://name` makes it, and leaves it empty."""
    for directory, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with contextlib.suppress(OSError):
                if os.lstat(os.path.join(directory, name)).st_ctime >= _STARTED:
                    return True
    return False
