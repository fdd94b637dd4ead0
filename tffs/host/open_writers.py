"""Which thread does the work of an open writer: the caller's, or another if the caller cannot wait."""

from collections.abc import Callable
from types import FrameType
from typing import Any

from tffs.core.write.writer import BufferedWriter
from tffs.errors import Code, StatusError, cause_of, code_of
from tffs.host import copy_target
from tffs.host.exit import compressed_records, publish_writers
from tffs.host.ffi import guard
from tffs.host.ffi.handles import OpenFile, fast_writers, writers
from tffs.host.gc import deferred_calls, detect
from tffs.host.signals import ctrl_c, deferral

_COLLECTOR_SECONDS = 2.0


def opened(writer: OpenFile, is_append: bool = False) -> None:
    writer.is_append = is_append
    caller = guard.caller()
    writer.ended = is_copy = copy_target.is_copying(caller)  # The exit leaves a copy to the thread that makes it.
    writer.compressor = compressed_records.being_constructed(caller)
    writers[writer.handle] = writer
    if isinstance(writer.file, BufferedWriter):
        writer.file.is_copy_target = is_copy
        if _may_be_saver(caller):
            writer.file.keep_private()
        fast_writers[writer.handle] = writer.file


def _may_be_saver(caller: FrameType | None) -> bool:
    """Whether one of TensorFlow's kernels opened the file, and not a call by which a program writes its own."""
    if caller is None:
        return True
    module = caller.f_globals.get("__name__", "")
    is_kernel = module.startswith("tensorflow.python.") and not module.startswith("tensorflow.python.lib.io")
    return is_kernel and caller.f_code.co_name != "write_file"


def append(writer: OpenFile, data: bytes | memoryview) -> None:
    if not detect.is_running_here():
        _in_turn(writer, lambda: writer.file.append(data))
        return
    kept = bytes(data)

    def append_or_give_up() -> None:
        try:
            writer.file.append(kept)
        except BaseException:
            if isinstance(writer.file, BufferedWriter):
                writer.file.discard()  # The caller was told that it worked, so what follows would have a hole.
            raise

    _defer(writer, "write", append_or_give_up).run_for(_patience())


def flush(writer: OpenFile, verb: str, function: Callable[[], object]) -> None:
    if detect.is_running_here():
        _defer(writer, verb, function).result_within(_patience())
        return
    try:
        _in_turn(writer, function)
    except Exception:
        writer.failed_at = _position(writer)
        raise


def _position(writer: OpenFile) -> int:
    try:
        return int(writer.file.tell())
    except Exception:  # Raw tables need have no `tell`.
        return 0


def close(writer: OpenFile, function: Callable[[], object]) -> None:
    leaving = ctrl_c.leaving_with_block()
    interrupt = leaving or ctrl_c.being_handled(writer)
    try:
        if leaving:
            writer.interrupted = True
            if not _defer(writer, "close", function).run_for(ctrl_c.GRACE_SECONDS):
                raise StatusError(Code.CANCELLED, "interrupted; it goes on in the background")
        else:
            flush(writer, "close", function)
        writer.closed = True
        note_stored(writer)
    except BaseException:
        # The failure is logged, and the caller gets an exception either way. It must be the one that stops the program.
        if interrupt and not detect.is_running_here():
            deferral.raise_on_return(interrupt)
        raise


def note_stored(writer: OpenFile) -> None:
    """A file that is written whole makes up for an earlier loss of it."""
    if not writer.is_append:
        publish_writers.lost.pop(writer.uri, None)


def drop(handle: int) -> None:
    """Clean up a writer that its program has dropped, which as a rule publishes it."""
    if writer := writers.pop(handle, None):
        with deferred_calls.reporting("release", writer.uri):
            _release(writer)


def _release(writer: OpenFile) -> None:
    fast_writers.pop(writer.handle, None)

    def clean_up() -> None:
        if not hasattr(writer.file, "cleanup"):
            return
        is_discarded = isinstance(writer.file, BufferedWriter) and writer.file.reason_to_discard()
        was_told = writer.closed or (writer.failed_at is not None and writer.failed_at == _position(writer))
        try:
            writer.file.cleanup()
        except Exception as error:
            if not (is_discarded or was_told) and code_of(error) is not Code.CANCELLED:
                publish_writers.lost[writer.uri] = cause_of(error)
            raise
        if not (is_discarded or writer.closed):
            note_stored(writer)

    if detect.is_running_here():
        patience = _patience()
    elif writer.interrupted or (writer.deferred and not writer.deferred.done):
        patience = 0
    elif not writer.closed and deferral.last_ctrl_c >= writer.opened_at:
        patience = ctrl_c.GRACE_SECONDS  # It may be that Ctrl-C which is dropping the file.
    else:
        try:
            clean_up()
            return
        except StatusError as error:
            if error.code is not Code.CANCELLED:
                raise
        patience = 0  # Ctrl-C must arrive, and must not cost the bytes.
    _defer(writer, "release", clean_up).run_for(patience)


def _patience() -> float:
    # If an earlier deferred call is stuck, this thread is probably what it waits for.
    return 0 if any(deferred.outlasted_a_wait for deferred in list(deferred_calls.unfinished)) else _COLLECTOR_SECONDS


def _in_turn(writer: OpenFile, function: Callable[[], Any]) -> None:
    try:
        if writer.deferred:
            writer.deferred.join()
            writer.deferred = None
        function()
    except BaseException as error:
        writer.interrupted = code_of(error) is Code.CANCELLED
        raise


def _defer(writer: OpenFile, verb: str, function: Callable[[], object]) -> deferred_calls.DeferredCall:
    fast_writers.pop(writer.handle, None)  # Later appends must not overtake this.
    writer.deferred = deferred = deferred_calls.DeferredCall(verb, writer.uri, function, writer.deferred)
    return deferred
