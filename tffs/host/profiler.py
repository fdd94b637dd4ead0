"""Showing each wait on storage in the trace of TensorFlow's profiler, on the thread that waits."""

import sys
from typing import Any

from tffs.core.calls import metrics
from tffs.errors import redact_uri
from tffs.host.ffi import internals

# The profiler joins an event's details as `name#key=value,key=value#`.
_ESCAPES = {ord(mark): f"%{ord(mark):02X}" for mark in "#,="}


def install() -> None:
    enabled = internals.of_tensorflow("profiler.trace", "enabled")
    module = sys.modules["tensorflow.python.profiler.trace"]
    is_running = enabled if callable(enabled) else lambda: module.enabled  # In TensorFlow 2.16 it is a variable.

    def start_trace(scheme: str, operation: str, path: str) -> Any:
        if not is_running():
            return None
        return module.Trace(f"tffs {operation}", uri=ascii(redact_uri(f"{scheme}://{path}"))[1:-1].translate(_ESCAPES))

    metrics.start_trace = start_trace
