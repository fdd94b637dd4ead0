"""Recognising the target of a `gfile.copy` between schemes.

When the source fails, TensorFlow drops the target's writer without a word, just as when a program forgets to close a
file. Publishing it would replace a good object with a fragment. Only the caller tells the two apart.
"""

from types import FrameType

from tffs.host.ffi import internals

_FUNCTION = "CopyFile"


def is_copying(caller: FrameType | None) -> bool:
    return caller is not None and {"_pywrap_file_io", _FUNCTION} <= set(caller.f_code.co_names)


def install() -> None:
    names = internals.of_tensorflow("lib.io.file_io", "copy_v2").__code__.co_names
    internals.expect({"_pywrap_file_io", _FUNCTION} <= set(names), f"gfile.copy does not call {_FUNCTION}")
