"""Keeping TensorBoard polling through an outage, and letting its projector find its files."""

import logging
from typing import Any

from tffs.integrations.gfile import allowing_denial
from tffs.integrations.op_errors import errors
from tffs.integrations.patching import PatchedCall, intercept, is_ours

log = logging.getLogger("tffs")

_EVENTS = "tensorboard.backend.event_processing"
_PROJECTOR = "tensorboard.plugins.projector.projector_plugin"


@intercept(f"{_EVENTS}.plugin_event_multiplexer", "EventMultiplexer.AddRunsFromDirectory", "path")
@intercept(f"{_EVENTS}.plugin_event_accumulator", "EventAccumulator.Reload", "self.path")
def _poll(call: PatchedCall) -> Any:
    """An exception would end TensorBoard's only reloading thread. A folder that is denied must not hide the others."""
    try:
        with allowing_denial():
            return call.proceed()
    except errors().OpError as error:
        log.warning("tffs: TensorBoard will try again at its next reload: %s", error.message)
        return call["self"]


@intercept(_PROJECTOR, "_find_latest_checkpoint", "dir_path")
def _find_checkpoint(call: PatchedCall) -> Any:
    """The projector polls too, and also looks above its log directory, where it may have no rights."""
    try:
        return call.proceed()
    except errors().OpError:
        return None


@intercept(_PROJECTOR, "_rel_to_abs_asset_path", "config_fpath", reads=("fpath",))
def _resolve_asset(call: PatchedCall) -> str:
    return _as_uri(call.proceed(fpath=_as_path(call["fpath"]), config_fpath=_as_path(call["config_fpath"])))


@intercept(_PROJECTOR, "_assets_dir_to_logdir", "assets_dir")
def _resolve_log_directory(call: PatchedCall) -> str:
    return _as_uri(call.proceed(assets_dir=_as_path(call["assets_dir"])))


def _as_path(text: str) -> str:
    """Spell `s3://a/b` as `/s3:/a/b`, which `os.path` leaves whole. The projector's own checks then still apply."""
    if not is_ours(text):
        return text
    return "/" + text.replace("://", ":/", 1)


def _as_uri(path: str) -> str:
    uri = path.removeprefix("/").replace(":/", "://", 1)
    return uri if is_ours(uri) else path
