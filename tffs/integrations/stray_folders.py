"""Refusing to write a file that is meant for a store into a local folder.

To the operating system, `s3://bucket/a` is the relative path `s3:/bucket/a`, and pathlib spells it so too. After
`os.makedirs`, writing there would succeed, and the file would be lost with the machine. Making the folder stays
allowed, because many programs do it before TensorFlow writes to the store.
"""

import atexit
import builtins
import contextlib
import errno
import functools
import inspect
import os
import shlex
import time
from collections.abc import Callable
from typing import Any

from tffs.errors import redact_uri
from tffs.files import stdlib
from tffs.files.stdlib.replacing import replace, text_of
from tffs.host.exit import publish_writers
from tffs.integrations import patching
from tffs.integrations.op_errors import as_op_errors
from tffs.integrations.patching import Function

# File times come from a coarser clock than this one.
_STARTED = time.time() - 1

_USE_STAGED = 'write to the path that `with tffs.staged(uri, "w") as path:` gives'


def _refuse(path: str, remedy: str) -> None:
    """A path in the working directory counts too, since it is what `os.path.abspath` makes of a URI."""
    relative = path.removeprefix(os.path.join(_working_directory(), ""))
    if relative.partition(":/")[0] in patching.schemes:
        reason = f"this would go to a local folder and not to the store; {remedy}"
        raise OSError(errno.EINVAL, reason, redact_uri(relative.replace(":/", "://", "://" not in relative)))


def _check_for_python(path: str) -> None:
    if not stdlib.serves(path):
        _refuse(path, f"call tffs.patch_stdlib() first or set TFFS_PATCHES=all, use tf.io.gfile, or {_USE_STAGED}")


def _check_for_tensorflow(path: str) -> None:
    if not patching.is_ours(path):
        with as_op_errors():
            _refuse(path, "pass the URI as a string with both slashes, or for a Path call tffs.patch_stdlib() first")


def _check_for_native_code(path: str) -> None:
    if not path.startswith("gs://"):  # ArrayRecord has a client of its own for it.
        _refuse(path, f"this library opens files in native code, so {_USE_STAGED}")


def _checking(check: Callable[[str], None], parameter: str, original: Function) -> Function:
    """This runs for every file that is opened, so it is not written as an `intercept`."""
    # A method that pybind11 has compiled has no signature.
    is_compiled = type(original).__name__ == "instancemethod"
    names = ["self", parameter] if is_compiled else list(inspect.signature(original).parameters)
    position = names.index(parameter)
    mode_name = next((name for name in ("flags", "mode") if name in names), None)

    def replacement(*arguments: Any, **keywords: Any) -> Any:
        path = text_of(arguments[position] if position < len(arguments) else keywords.get(parameter))
        if ":/" in path:
            mode = (dict(zip(names, arguments, strict=False)) | keywords).get(mode_name, "r") if mode_name else "w"
            if mode & (os.O_ACCMODE | os.O_CREAT) if isinstance(mode, int) else set(str(mode)) & set("wax+"):
                check(path)
        return original(*arguments, **keywords)

    return replacement


for _module, _name, _parameter in [
    ("lib.io.file_io", "FileIO.__init__", "name"),
    ("lib.io.file_io", "copy_v2", "dst"),
    ("lib.io.file_io", "rename_v2", "dst"),
    ("lib.io.tf_record", "TFRecordWriter.__init__", "path"),
    ("ops.gen_io_ops", "write_file", "filename"),
    ("ops.summary_ops_v2", "create_file_writer_v2", "logdir"),
    ("checkpoint.checkpoint", "TrackableSaver.save", "file_prefix"),
    ("training.saver", "Saver.save", "save_path"),
    ("saved_model.save", "save_and_return_nodes", "export_dir"),
    ("data.ops.save_op", "_save", "path"),
]:
    _wrap = functools.partial(_checking, _check_for_tensorflow, _parameter)
    patching.patch(f"tensorflow.python.{_module}", _name)(_wrap)
for _module, _name, _parameter in [
    ("h5py._hl.files", "File.__init__", "name"),
    ("array_record.python.array_record_module", "ArrayRecordWriter.__init__", "path"),
]:
    patching.patch(_module, _name)(functools.partial(_checking, _check_for_native_code, _parameter))


def watch() -> None:
    functions = (builtins, "open", "file"), (os, "open", "path"), (os, "rename", "dst"), (os, "replace", "dst")
    replace((owner, name, functools.partial(_checking, _check_for_python, path)) for owner, name, path in functions)
    atexit.register(_report_strays, os.getpid(), _working_directory())


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError:  # It has been removed.
        return ""


def _report_strays(pid: int, first_directory: str) -> None:
    """Other native code cannot be stopped at the call, but what it has written fails the job."""
    for directory in sorted({first_directory, _working_directory()} - {""}) if pid == os.getpid() else ():
        for scheme in sorted(patching.schemes):
            if _has_new_file(folder := os.path.join(directory, f"{scheme}:")):
                publish_writers.report_loss(
                    f"files meant for {scheme}:// were written to the local folder {folder}, and are NOT in the store. "
                    f"Upload them with `tffs cp -r {shlex.quote(folder)}/. {scheme}://`, and from now on {_USE_STAGED}."
                )


def _has_new_file(folder: str) -> bool:
    for directory, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                if os.lstat(os.path.join(directory, name)).st_ctime >= _STARTED:
                    return True
    return False
