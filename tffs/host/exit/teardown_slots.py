"""What the slots do while Python tears itself down, when every file is closed and no plugin can be trusted to work.

Module globals may be gone by then, so these functions hold all that they use.
"""

from collections.abc import Callable
from typing import Any

from tffs.errors import Code
from tffs.host.ffi import memory, status
from tffs.host.ffi.handles import regions

_REFUSAL = "tffs has closed its files, because Python is shutting down; use an atexit handler, not __del__"


def body(slot: str, has_status: bool, on_failure: object) -> Callable[..., object]:
    refuse, strdup, mapped = status.refusal(Code.FAILED_PRECONDITION, _REFUSAL), memory.strdup, regions

    def teardown_body(*arguments: Any) -> object:
        if slot == "translate_name":
            return strdup(arguments[1])
        if slot in ("data", "length"):
            return mapped[arguments[0]][slot == "length"]
        if has_status and slot not in ("flush", "sync", "close"):
            refuse(arguments[-1])
        return on_failure

    return teardown_body
