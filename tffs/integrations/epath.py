"""Making `etils.epath`, and so TensorFlow Datasets, send our schemes to TensorFlow as it does `s3://`.

A path class of our own would not do: epath turns the target of a copy or rename into the class of the source.
"""

import functools
import logging
import sys
from typing import Any

from tffs.integrations.import_hook import after_import
from tffs.integrations.patching import PatchedCall, intercept

log = logging.getLogger("tffs")


def teach(schemes: list[str]) -> None:
    """Have epath know these schemes, whether it is imported before or after. This does not import it."""
    after_import("etils.epath", functools.partial(_add_prefixes, schemes))


def _add_prefixes(schemes: list[str]) -> None:
    try:
        gpath: Any = sys.modules["etils.epath.gpath"]
        _spell_marked_roots(gpath.PosixGPath)
        for scheme in schemes:
            if (prefix := f"{scheme}://") not in gpath.register._URI_PREFIXES_TO_CLS:
                # epath holds `s3://a` as `/s3/a`. Without the colon, a scheme `data` would capture the local `/data`.
                root = f"{scheme}:"
                gpath._PREFIX_TO_BACKEND[root] = gpath.backend_lib.tf_backend
                gpath._URI_MAP_ROOT[prefix] = f"/{root}/"
                gpath._URI_SCHEMES |= {root}
                gpath._URI_PREFIXES += (prefix,)
                gpath.register.register_path_cls(prefix)(gpath.PosixGPath)
    except (AttributeError, KeyError) as error:
        log.warning("tffs: this version of etils.epath cannot learn %s: %r", ", ".join(schemes), error)


@functools.cache
def _spell_marked_roots(path_class: Any) -> None:
    spell = path_class._path_str.fget

    def path_str(path: Any) -> str:
        text: str = spell(path)
        return text.replace(":://", "://", 1) if (path._uri_scheme or "").endswith(":") else text

    path_class._path_str = property(path_str)


@intercept("etils.epath.backend", "_TfBackend.makedirs", "path")
def _makedirs(call: PatchedCall) -> None:
    """epath takes any "not a directory" to be about the path itself. For a parent, local files raise another error."""
    try:
        call.proceed()
    except FileExistsError as error:
        if "a parent is" in str(error):
            raise NotADirectoryError(str(error)) from None
        raise
