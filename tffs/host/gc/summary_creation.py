"""Holding off the garbage collector while TensorFlow creates a summary file.

TensorFlow keeps its table of resources locked meanwhile. A collection in the plugin that freed a shuffled or cached
dataset would wait for that lock, and TensorFlow for the plugin.
"""

import functools
import gc
import sys
from typing import Any

from tffs.host.ffi import internals


def install() -> None:
    create = internals.of_tensorflow("ops.gen_summary_ops", "create_summary_file_writer")
    user = internals.of_tensorflow("ops.summary_ops_v2", "create_file_writer_v2")
    internals.expect(create.__name__ in user.__code__.co_names, "summary files are created in a new way")

    @functools.wraps(create)
    def create_undisturbed(*arguments: Any, **keywords: Any) -> Any:
        if not gc.isenabled():
            return create(*arguments, **keywords)
        try:
            gc.disable()
            return create(*arguments, **keywords)
        finally:
            gc.enable()

    setattr(sys.modules[create.__module__], create.__name__, create_undisturbed)
