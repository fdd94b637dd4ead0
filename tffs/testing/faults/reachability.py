"""Telling a store that is down from a plugin that has a fault."""

import contextlib
from collections.abc import Callable
from typing import Any

from tffs.errors import TRANSIENT, Code, StatusError
from tffs.testing.faults import advice
from tffs.testing.faults.interception import intercepted
from tffs.testing.run import connect
from tffs.testing.spec.outcomes import VerdictError
from tffs.testing.spec.sandbox import Sandbox, describe

SIGNS_OF_AN_OUTAGE = TRANSIENT | {Code.UNKNOWN}
"""UNKNOWN is among them because a plugin may not translate the errors of its client library."""


def why_unreachable(fs: Sandbox, path: str) -> str | None:
    """None if the store answers a stat or a listing of `path`, even if only to say that nothing is there."""
    raised: list[Exception] = []
    answered: list[str] = []

    def watch(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            result = function(*arguments)
        except Exception as error:
            raised.append(error)
            raise
        answered.append(name)
        return result

    failures = []
    is_plugin = connect.plugin_of(fs.root) is not None
    with intercepted(fs.root, watch) if is_plugin else contextlib.nullcontext():
        for operation in (fs.exists, fs.listdir):
            try:
                operation(path)
            except StatusError as error:
                failures.append(error)
            except VerdictError:
                return None
            if answered or not failures or failures[-1].code not in (SIGNS_OF_AN_OUTAGE if is_plugin else TRANSIENT):
                return None
    if failures[0].code in TRANSIENT or not raised:
        return describe(failures[0])
    return f"{describe(failures[0])}\n{advice.translate_error_line(raised[0])}"
