"""Plugins that are right until something fails or a file is large. Each has one fault in error handling or cost."""

import contextlib
import dataclasses
import hashlib
import os
import time

import tffs
from tests.testing.client_library import ClientError
from tests.testing.faults import caught_by
from tests.testing.sound_plugins import Bare, Cloud, Folders, Networked, Parts, entry

MISSING_FILE = "outage_is_retried_and_is_not_a_missing_file"
FAILED_WRITE = "write_whose_data_fails_halfway_is_an_error_and_keeps_the_old_object"
FAILED_UPLOAD = "upload_whose_part_fails_is_aborted_and_keeps_the_old_object"
REPEATED_UPLOAD = "upload_whose_replies_were_lost_can_be_repeated"
REWRITE = "rewrite_at_the_same_size_changes_the_version"

# Outages.


@caught_by("unexpected_error_inside_stat_is_not_a_missing_file", "a RuntimeError at line", "into FileNotFoundError")
class AnyErrorIsAbsence(Bare):
    def stat(self, key):
        try:
            return super().stat(key)
        except Exception:
            raise FileNotFoundError(key) from None


@caught_by(MISSING_FILE, "NOT_FOUND", "stat() raised FileNotFoundError while the store was unreachable")
class OutageIsAbsence(Networked):
    def stat(self, key):
        try:
            return super().stat(key)
        except ClientError:
            raise FileNotFoundError(key) from None


@caught_by(MISSING_FILE, "NOT_FOUND", "stat() raised ClientError")
class TranslatesToNotFound(Networked):
    def translate_error(self, error):
        return FileNotFoundError(str(error)) if isinstance(error, ClientError) else error


@caught_by("outage_is_retried_and_is_not_an_empty_listing", "scan() returned without an error")
class OutageIsAnEmptyListing(Networked):
    def scan(self, prefix):
        with contextlib.suppress(ClientError):
            yield from super().scan(prefix)


@caught_by("outage_is_retried_and_is_not_a_short_file", "read() returned without an error")
class OutageIsTheEndOfTheFile(Networked):
    def read(self, key, offset, size):
        try:
            return super().read(key, offset, size)
        except ClientError:
            return b""


@caught_by("outage_is_retried_and_is_not_a_finished_write", "the content of 'f'", "put() returned without an error")
class WritesIfItCan(Networked):
    def put(self, key, data):
        with contextlib.suppress(ClientError):
            super().put(key, data)


@caught_by("outage_is_retried_and_is_not_a_finished_removal", "also has", "delete() returned without an error")
class DeletesIfItCan(Networked):
    def delete(self, key):
        with contextlib.suppress(ClientError):
            super().delete(key)


@caught_by(MISSING_FILE, "if isinstance(error, tests.testing.client_library.ClientError): return ConnectionError")
class Untranslated(Networked):
    translate_error = tffs.ObjectStore.translate_error


@caught_by(MISSING_FILE, "the plugin to connect again after the outage")
class NeverReconnects(Networked):
    def __init__(self):
        super().__init__()
        self.client.disconnect = lambda: None


# Writes that fail.


@caught_by(FAILED_WRITE, "the old content of 'f', after a failed put()")
class TruncatesThenStreams(Bare):
    def put(self, key, data):
        self.objects[key] = entry(b"")
        while chunk := data.read(1 << 20):
            self.objects[key] = entry(self.objects[key][0] + chunk)


@caught_by(FAILED_WRITE, "after a failed put()", "no object at all")
class DeletesThenPuts(Bare):
    def put(self, key, data):
        self.delete(key)
        super().put(key, data)


@caught_by(FAILED_WRITE, "put() hid the error of its data")
class PutsWhatItCouldRead(Bare):
    def put(self, key, data):
        content = b""
        with contextlib.suppress(OSError):
            while chunk := data.read(1 << 20):
                content += chunk
        self.objects[key] = entry(content)


class WithOwnUpload(Cloud):
    def start_upload(self, key):
        return self.Upload(self, key)


@caught_by(FAILED_UPLOAD, "after a failed upload", "no object at all")
class AbortDeletesTheObject(WithOwnUpload):
    class Upload(Parts):
        def abort(self):
            self.store.delete(self.key)


@caught_by(FAILED_UPLOAD, "no abort() that succeeded")
class CannotAbort(WithOwnUpload):
    class Upload(Parts):
        def abort(self):
            raise NotImplementedError


# Replies that are lost.


@caught_by(REPEATED_UPLOAD, "upload.complete() repeated", "KeyError")
class CompletesOnlyOnce(WithOwnUpload):
    class Upload(Parts):
        def complete(self, count):
            super().complete(count)
            self.parts.clear()


@caught_by(REPEATED_UPLOAD, "upload.put_part()", "ABORTED")
class RepeatedPartIsAdded(WithOwnUpload):
    class Upload(Parts):
        def put_part(self, index, data):
            self.parts[index] = self.parts.get(index, b"") + data.read()


@caught_by("removal_whose_reply_was_lost_can_be_repeated", "with delete() repeated", "KeyError")
class DeletesOnlyOnce(Folders):
    def delete(self, path):
        del self.entries[path]


# Versions.


@caught_by(REWRITE, "another version after the rewrite", "'143361' again")
class VersionIsTheSize(Bare):
    def stat(self, key):
        return dataclasses.replace(stat := super().stat(key), version=str(stat.size))


@caught_by(REWRITE, "another version after the rewrite")
class VersionIsTheMinute(Bare):
    def stat(self, key):
        return dataclasses.replace(stat := super().stat(key), version=time.strftime("%H:%M", time.gmtime(stat.mtime)))


# Cost.


@caught_by("small_read_at_the_start_does_not_grow_with_the_file", "reading the first KiB", "allocates")
class CopiesTheWholeFile(Bare):
    def read(self, key, offset, size):
        return bytes(bytearray(self.get(key)[0]))[offset : offset + size]


@caught_by("small_read_at_the_start_does_not_grow_with_the_file", "reading the first KiB", "receives")
class RangeHasNoEnd(Networked):
    def read(self, key, offset, size):
        self.client.request(max(self.stat(key).size - offset, 0))
        return super().read(key, offset, size)


@caught_by("small_read_at_the_end_does_not_grow_with_the_file", "reading the last KiB", "receives")
class SkipsFromTheStart(Networked):
    def read(self, key, offset, size):
        self.client.request(offset)
        return super().read(key, offset, size)


@caught_by("stat_does_not_grow_with_the_file", "a stat to cost about the same", "of CPU time")
class StatHashesTheContent(Bare):
    def stat(self, key):
        content, stat = self.get(key)
        return dataclasses.replace(stat, version=hashlib.md5(content).hexdigest())


@caught_by("listing_does_not_grow_with_the_files_in_it", "a listing to cost about the same", "receives")
class ListingDownloadsToLearnSizes(Networked):
    def scan(self, prefix):
        entries = super().scan(prefix)
        self.client.request(sum(stat.size for _, stat in entries))
        return entries


@caught_by("calls_leave_no_descriptor_open", "a steady number of open files, connections")
class LeaksADescriptor(Bare):
    def put(self, key, data):
        os.open(os.devnull, os.O_WRONLY)
        super().put(key, data)
