"""Importing this makes `import tensorflow` also import `tffs.auto`. Until then, the tffs package is not imported."""

import os
import sys
from importlib.machinery import SourceFileLoader


def _register(module: str = "tffs.auto") -> None:
    import importlib.util
    import site

    if not importlib.util.find_spec("tffs"):
        # A Python of another environment borrows the packages of the one that `tffs run` came from, if they fit it.
        tag, *folders = os.environ.get("_TFFS_RUN_SITE", "").split(os.pathsep)
        for folder in folders if tag == sys.implementation.cache_tag else ():
            site.addsitedir(folder)
    if importlib.util.find_spec("tffs"):
        importlib.import_module(module)
    else:
        print(f"tffs: {sys.executable} gets no schemes; install tffs and the plugins for that Python", file=sys.stderr)


def _watch() -> None:
    package = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    imports = type(sys)("tffs_imports")
    SourceFileLoader(imports.__name__, os.path.join(package, "integrations", "import_hook.py")).exec_module(imports)
    imports.after_import("tensorflow", _register)


_watch()
if os.environ.get("TFFS_PATCHES", "").strip().lower() == "all":
    _register("tffs")  # The program may open a URI before it imports TensorFlow, or never import it.
