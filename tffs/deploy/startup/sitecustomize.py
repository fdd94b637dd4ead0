"""What `tffs run` puts first on PYTHONPATH. Any Python may run this, so it keeps to syntax that all of them know."""

import os
import sys


def _start():  # type: () -> None
    if sys.version_info >= (3, 10):  # noqa: UP036
        __import__("tffs_autoload")
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]

    # This file hides the user's own, so run that one too.
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_start()
