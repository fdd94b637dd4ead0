"""Loading a SavedModel with only the right to read its files."""

import importlib
import sys
from typing import Any

from tffs.integrations.op_errors import errors
from tffs.integrations.patching import PatchedCall, intercept

_LOADER = "tensorflow.python.saved_model.loader_impl"


@intercept(_LOADER, "parse_saved_model_with_debug_info", "export_dir")
def _parse(call: PatchedCall) -> Any:
    """Most models have no debug file, and S3 answers "denied" for a missing key to a user who may not list."""
    try:
        return call.proceed()
    except errors().PermissionDeniedError:
        no_debug_info = importlib.import_module("tensorflow.core.framework.graph_debug_info_pb2").GraphDebugInfo()
        return sys.modules[_LOADER].parse_saved_model(call["export_dir"]), no_debug_info
