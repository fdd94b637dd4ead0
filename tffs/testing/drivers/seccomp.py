"""Asking Linux to hold each `connect` of this process until a listener has answered it. See seccomp_unotify(2)."""

import ctypes
import errno
import os
import platform
import struct

# For each machine: its AUDIT_ARCH value, and the numbers of the system calls `seccomp` and `connect`.
_MACHINES = {"x86_64": (0xC000003E, 317, 42), "aarch64": (0xC00000B7, 277, 203)}

_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_FLAG_TSYNC, _FLAG_SPEC_ALLOW, _FLAG_NEW_LISTENER, _FLAG_TSYNC_ESRCH = 1, 4, 8, 16
_RET_USER_NOTIF, _RET_ALLOW = 0x7FC00000, 0x7FFF0000
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CALL_OFFSET, _ARCHITECTURE_OFFSET = 0, 4


def intercept_connect() -> int:
    """Return the listener's descriptor. It needs Linux 5.8 and no privilege, and covers every thread."""
    if platform.machine() not in _MACHINES:
        raise OSError(errno.ENOSYS, f"the system calls of {platform.machine()} are not known")
    architecture, seccomp, connect = _MACHINES[platform.machine()]
    # An instruction is an operation, how many to skip if a comparison holds and if it does not, and an operand.
    instructions = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, 3, architecture),
        (_LOAD, 0, 0, _CALL_OFFSET),
        (_JUMP_IF_EQUAL, 0, 1, connect),
        (_RETURN, 0, 0, _RET_USER_NOTIF),
        (_RETURN, 0, 0, _RET_ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    flags = _FLAG_TSYNC | _FLAG_SPEC_ALLOW | _FLAG_NEW_LISTENER | _FLAG_TSYNC_ESRCH

    libc = ctypes.CDLL(None, use_errno=True)
    _checked(libc.prctl(*map(ctypes.c_long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))))
    return _checked(libc.syscall(*map(ctypes.c_long, (seccomp, _SET_MODE_FILTER, flags)), program))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
