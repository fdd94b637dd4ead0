"""The version of the tffs that is running.

An editable install records the version of the day on which it was made. Packing later code under that version would
make pip skip the upgrade, so in a clone the version comes from git, in the form that pyproject.toml gives it.
"""

import contextlib
import hashlib
import subprocess
import time
from importlib import metadata
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]


def running() -> str:
    if (_CHECKOUT / ".git").exists() and (_CHECKOUT / ".git_archival.json").exists():
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            return _of_checkout()
    return metadata.version("tffs-sdk")


def series() -> str:
    """The first two numbers, which do not depend on the commit."""
    return ".".join(metadata.version("tffs-sdk").split(".")[:2])


def _of_checkout() -> str:
    seconds, commit = _git("log", "-1", "--no-show-signature", "--format=%ct %H").decode().split()
    moment, count = time.strftime("%Y%m%d%H%M%S", time.gmtime(int(seconds))), int(_git("rev-list", "--count", "HEAD"))
    changes = _git("diff", "--no-ext-diff", "HEAD", "--", "tffs")
    edit = f".dirty{hashlib.sha256(changes).hexdigest()[:7]}" if changes else ""
    return f"{series()}.{moment}.{count}+g{commit[:7]}{edit}"


def _git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=_CHECKOUT, capture_output=True, check=True).stdout
