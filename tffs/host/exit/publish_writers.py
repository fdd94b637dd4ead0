"""Publishing at exit what the program left open."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from tffs.core import fork
from tffs.core.calls import tasks
from tffs.core.write.writer import BufferedWriter
from tffs.errors import StatusError, cause_of, code_of, redact_uri
from tffs.host.exit import compressed_records, exit_status
from tffs.host.ffi.handles import OpenFile, writers
from tffs.host.gc import deferred_calls

lost: dict[str, str] = {}
"""The URIs whose writers were dropped and could not be published, each with the cause. No exception could tell."""
fork.in_child(lost.clear)


def flush(summary_writers: list[Any]) -> None:
    """Get every byte to its store, and leave the files open for whatever runs next."""
    _finish_deferred_calls()
    if exit_status.ended_by_exception():
        _for_each(_spare_old_object)
    if _own():
        for summary_writer in summary_writers:
            with contextlib.suppress(Exception):  # Its bytes stay with the file, whose flush reports the failure.
                summary_writer.flush()
    for writer in _own():
        if record_writer := writer.compressor and writer.compressor():
            compressed_records.reserve(record_writer)
    _for_each(_flush)


def close() -> None:
    _finish_deferred_calls()
    _for_each(_close)
    for uri, cause in lost.copy().items():
        report_loss(f"{redact_uri(uri)} was never closed, and its last bytes were not published: {cause}")


def _own() -> list[OpenFile]:
    """Without those that a fork has left here, or that have failed or ended."""
    return [writer for writer in list(writers.values()) if not writer.ended]


def _for_each(step: Callable[[OpenFile], None]) -> None:
    waiting = dict.fromkeys(_own())

    def attempt(writer: OpenFile) -> None:
        try:
            step(writer)
        except BaseException as error:
            writer.ended = True
            reason = f"{code_of(error).name}: {cause_of(error)}"
            report_loss(f"the last bytes of {redact_uri(writer.uri)} were not published at exit: {reason}")
        del waiting[writer]

    with contextlib.suppress(StatusError):  # Ctrl-C has ended the wait.
        tasks.each(attempt, list(waiting))
    for writer in list(waiting):
        writer.ended = True
        _report_interruption(writer.uri)


def _spare_old_object(writer: OpenFile) -> None:
    if isinstance(file := writer.file, BufferedWriter):
        file.may_be_incomplete = reason = "the program failed before it flushed or closed the new"
        if file.reason_to_discard() == reason:
            writer.ended = True
            _say(f"{redact_uri(writer.uri)} keeps its old content: {reason}")
            with contextlib.suppress(Exception):
                file.cleanup()


def _flush(writer: OpenFile) -> None:
    if isinstance(writer.file, BufferedWriter) and writer.file.reason_to_discard():
        return
    if record_writer := writer.compressor and writer.compressor():
        compressed_records.finish(record_writer)
    elif hasattr(writer.file, "flush") and not writer.closed:
        writer.file.flush()


def _close(writer: OpenFile) -> None:
    writer.ended = True
    if hasattr(writer.file, "cleanup"):
        writer.file.cleanup()
    elif not writer.closed:
        writer.file.close()


def _finish_deferred_calls() -> None:
    for deferred in list(deferred_calls.unfinished):
        try:
            deferred.join()
        except StatusError:  # Ctrl-C has ended the wait.
            deferred_calls.unfinished.pop(deferred, None)
            _report_interruption(deferred.uri)
        if deferred.error:  # The call has logged it.
            exit_status.fail()


def _report_interruption(uri: str) -> None:
    report_loss(f"{redact_uri(uri)} may be incomplete: the exit was interrupted")


def report_loss(message: str) -> None:
    exit_status.fail()
    _say(message)


def _say(message: str) -> None:
    # Not through logging, which has shut down.
    with contextlib.suppress(Exception):
        sys.stderr.write(f"tffs: {message}\n")
        sys.stderr.flush()
