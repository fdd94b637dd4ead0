"""Setting a `TF_Status`, or a stand-in for one where tables are called without TensorFlow."""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

from tffs.errors import Code

_stand_ins: "weakref.WeakValueDictionary[int, Status]" = weakref.WeakValueDictionary()
_setters: list[Any] = []


class Status:
    """Stands in for a `TF_Status`: pass `address` to a slot, then read `code` and `message`."""

    def __init__(self) -> None:
        self.code = Code.OK
        self.message = ""
        self.address = id(self)
        _stand_ins[self.address] = self


def use_library(library: ctypes.PyDLL) -> None:
    """Take `TF_SetStatus` from TensorFlow's framework library."""
    _setters[:] = [ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)(("TF_SetStatus", library))]


def set_status(address: int, code: Code, message: str) -> None:
    """Put a code and a message in the status at `address`."""
    if _stand_ins and (stand_in := _stand_ins.get(address)):
        stand_in.code, stand_in.message = code, message
    else:
        _setters[0](address, code, message.replace("\0", "\\0").encode(errors="backslashreplace"))


def refusal(code: Code, message: str) -> Callable[[int], None]:
    """Return a function that sets this status, and that still works when Python has cleared its modules."""
    stand_ins, setter, number, text = _stand_ins, _setters, int(code), message.encode()

    def refuse(address: int) -> None:
        if stand_in := stand_ins.get(address):
            stand_in.code, stand_in.message = code, message
        else:
            setter[0](address, number, text)

    return refuse
