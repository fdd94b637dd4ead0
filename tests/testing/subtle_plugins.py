"""Plugins whose one fault shows only in a race, on a later page, at a huge offset, or when the store misbehaves."""

import concurrent.futures
import contextlib
import ctypes
import dataclasses
import hashlib
import os
import shutil
import sqlite3
import threading
import time

import tffs
from tests.testing.client_library import ClientError
from tests.testing.faults import caught_by
from tests.testing.sound_plugins import Folders
from tests.testing.sound_stores import Database, Dataset, Disk, dataset_files, describe, page_of

PAGES = "short_pages_add_up_to_the_listing_whatever_the_order_of_the_names"
LONG_LISTING = "more_than_1000_entries_are_all_listed_matched_and_removed"
PARTS = "upload_joins_its_parts_by_their_index_and_only_as_many_as_asked"
COPY_PART = "copy_part_takes_its_range_and_refuses_another_version"
REWRITE = "rewrite_at_the_same_size_changes_the_version"
WRAP = "offset_does_not_wrap_at_32_bits_or_sooner"
LEAK = "memory_does_not_grow_with_the_bytes_read"
BUILT = "outage_while_the_plugin_is_built_is_retried_and_is_not_an_empty_store"
STALLED_READ = "stall_ends_at_the_deadline_and_is_not_a_short_file"
TWO_THREADS = "questions_from_two_threads_each_get_their_own_answer"


def beside(way):
    return f"reader_beside_an_overwrite_by_{way}_sees_the_old_file_or_the_new"


def inside(method):
    return f"unexpected_error_inside_{method}_is_not_a_success"


# A writable object store: listings.


@caught_by(PAGES, "leave out", "'B'")
class SortsWithoutCase(Database):
    def list_page(self, prefix, delimited, token, limit):
        found = self.grouped(prefix, delimited)
        return page_of(found, [key for key in sorted(found, key=str.lower) if token is None or key > token], limit)


@caught_by(PAGES, "leave out")
class ResumesWithoutCase(Database):
    def list_page(self, prefix, delimited, token, limit):
        found = self.grouped(prefix, delimited)
        return page_of(found, [key for key in found if token is None or key.lower() > token.lower()], limit)


@caught_by(PAGES, "leave out")
class TokenIsTheNextKey(Database):
    def list_page(self, prefix, delimited, token, limit):
        page = super().list_page(prefix, delimited, token, limit + 1)
        return tffs.Page(entries=page.entries[:limit], token=page.entries[-1][0] if page.entries[limit:] else None)


@caught_by(PAGES, "to group the keys at the next slash")
class IgnoresTheDelimiter(Database):
    def list_page(self, prefix, delimited, token, limit):
        return super().list_page(prefix, False, token, limit)


@caught_by("directory_named_like_an_sql_pattern_holds_only_its_own", "lacks ['a_b', 'ab%']")
class DeletesTreesWithLike(Database):
    def delete_tree(self, path):
        self.query("DELETE FROM chunks WHERE key LIKE ?", f"{path}/%")


@caught_by("directory_whose_entry_sorts_after_every_letter_holds_it")
class ScanEndsAt16Bits(Database):
    def scan(self, prefix):
        return self.between(prefix, f"{prefix}\uffff")


@caught_by("listing_and_read_into_describe_a_file_as_stat_does", "the listing's entry", "to agree with stat()")
class ListsQuotedVersions(Database):
    def scan(self, prefix):
        return [(key, dataclasses.replace(stat, version=f'"{stat.version}"')) for key, stat in super().scan(prefix)]


@caught_by("listing_inside_a_missing_bucket_is_not_empty_but_an_error", "a mistyped bucket")
class MissingBucketIsEmpty(Database):
    bucket_depth = 1


# A writable object store: races.


@caught_by(beside("a_write"), "the old file or the new", "NOT_FOUND")
class DeletesThenInserts(Database):
    def put(self, key, data):
        content = data.read()
        self.delete(key)
        return self.store(key, content)


@caught_by(beside("copy"), "NOT_FOUND")
class CopyClearsTheTarget(Database):
    def copy(self, source, target):
        self.delete(target)
        super().copy(source, target)


@caught_by(beside("an_upload"), "NOT_FOUND")
class CompleteClearsTheTarget(Database):
    class Upload(Database.Upload):
        def complete(self, count):
            self.store.delete(self.key)
            return super().complete(count)


@caught_by("read_into_describes_the_version_that_it_read", "the Stat of another version")
class StatsAfterReading(Database):
    def read_into(self, key, offset, buffer):
        count, _ = super().read_into(key, offset, buffer)
        return count, self.stat(key)


@caught_by(TWO_THREADS)
class SharesACursor(Database):
    def __init__(self):
        super().__init__()
        self.rows = []

    def between(self, first, last):
        self.rows = super().between(first, last)
        return self.rows


@caught_by("writes_and_listings_from_two_threads_keep_apart")
class SharesATemporaryKey(Database):
    def put(self, key, data):
        stat = self.store(".upload", data.read())
        self.rename(".upload", key)
        return stat


# A writable object store: uploads and versions.


@caught_by(PARTS, "the parts")
class SortsPartsAsText(Database):
    class Upload(Database.Upload):
        def complete(self, count):
            return self.store.store(self.key, b"".join(self.parts[index] for index in sorted(range(count), key=str)))


@caught_by(PARTS, "the length of 11 parts")
class JoinsEveryPart(Database):
    class Upload(Database.Upload):
        def complete(self, count):
            return super().complete(len(self.parts))


@caught_by(PARTS)
class UploadsShareTheirParts(Database):
    def start_upload(self, key):
        upload = super().start_upload(key)
        upload.parts = self.__dict__.setdefault("parts", {})
        return upload


@caught_by(COPY_PART, "ABORTED", "got:      OK")
class CopiesAnyVersion(Database):
    class Upload(Database.Upload):
        def copy_part(self, index, source, offset, size, version):
            super().copy_part(index, source, offset, size, None)


@caught_by(COPY_PART, "1 bytes too many")
class CopiesAnInclusiveRange(Database):
    class Upload(Database.Upload):
        def copy_part(self, index, source, offset, size, version):
            super().copy_part(index, source, offset, size + 1, version)


@caught_by(REWRITE, "another version after the rewrite")
class VersionRestartsAfterDelete(Database):
    def new_version(self, key, content):
        return str(sum(int(stat.version) for _, stat in self.between(key, key)) + 1)


@caught_by(REWRITE, "another version after the rewrite")
class VersionHashesTheStart(Database):
    def new_version(self, key, content):
        return hashlib.md5(content[:65536]).hexdigest()


@caught_by(REWRITE, "the result of put()")
class PutReturnsTheOldStat(Database):
    def put(self, key, data):
        old = self.between(key, key)
        new = super().put(key, data)
        return old[0][1] if old else new


@caught_by("delete_many_goes_on_past_a_key_that_is_gone", "also has ['c']")
class BatchStopsAtAMissingKey(Database):
    def delete_many(self, keys):
        for key in keys:
            if not self.between(key, key):
                break
            self.delete(key)
        return []


@caught_by("mtime_stays_until_the_file_is_written_again", "the mtime after a read")
class MtimeIsNow(Database):
    def stat(self, key):
        return dataclasses.replace(super().stat(key), mtime=time.time())


@caught_by("mtime_stays_until_the_file_is_written_again", "another mtime")
class MtimeIsOfTheFirstWrite(Database):
    def store(self, key, content):
        with self.lock:
            old, new = self.between(key, key), super().store(key, content)
            for _, stat in old:
                self.query("UPDATE chunks SET mtime = ? WHERE key = ?", stat.mtime, key)
        return new


@caught_by(PARTS)
class PartsShareAnIndex(Database):
    class Upload(Database.Upload):
        def put_part(self, index, data):
            self.index = index
            super().put_part(self.index, data)


@caught_by("small_file_leaves_nothing_of_a_large_one_that_it_replaces", "bytes too many")
class RenameKeepsTailOfTarget(Database):
    """rename is one UPDATE OR REPLACE, so a longer target's later chunks survive, and a copy of it includes them."""

    def rename(self, source, target):
        with self.lock, self.db:
            if not self.db.execute("UPDATE OR REPLACE chunks SET key = ? WHERE key = ?", [target, source]).rowcount:
                raise FileNotFoundError(source)


@caught_by("two_uploads_to_one_key_each_publish_their_own_bytes_or_fail", "b'second'")
class UploadsShareStaging(Database):
    """Parts are staged by key, not by upload, so two uploads to one key publish a mixture of both."""

    def __init__(self):
        super().__init__()
        self.staged = {}

    def start_upload(self, key):
        upload = self.Upload(self, key)
        upload.parts = self.staged.setdefault(key, {})
        return upload


# A writable object store: limits and errors.


@caught_by(WRAP, "offset 4,294,967,296")
class OffsetHas32Bits(Database):
    def read_into(self, key, offset, buffer):
        return super().read_into(key, offset & 0xFFFFFFFF, buffer)


@caught_by("stat_does_not_grow_with_the_file", "the length of 'large/f'")
class SizeIsAFloat(Database):
    def stat(self, key):
        stat = super().stat(key)
        return describe(int(ctypes.c_float(stat.size).value), stat.mtime, stat.version)


@caught_by(LEAK, "memory that kept growing")
class KeepsWhatItRead(Database):
    def read_into(self, key, offset, buffer):
        count, stat = super().read_into(key, offset, buffer)
        self.__dict__.setdefault("history", []).append(bytes(buffer[:count]))
        return count, stat


@caught_by("read_into_keeps_no_reference_to_the_buffer", "one that stays")
class KeepsTheBuffer(Database):
    def read_into(self, key, offset, buffer):
        self.latest_request = key, offset, buffer
        return super().read_into(key, offset, buffer)


@caught_by("unexpected_error_inside_stat_is_not_a_missing_file", "OperationalError", "into FileNotFoundError")
class LockedIsAbsent(Database):
    def stat(self, key):
        try:
            return super().stat(key)
        except sqlite3.OperationalError:
            raise FileNotFoundError(key) from None


@caught_by("unexpected_error_is_not_translated_into_a_missing_file", "translate_error(OSError())")
class TranslatesEveryOSError(Database):
    def translate_error(self, error):
        return FileNotFoundError(str(error)) if isinstance(error, OSError) else error


@caught_by(inside("delete_many"), "The plugin hid")
class BatchHidesFailures(Database):
    def delete_many(self, keys):
        for key in keys:
            with contextlib.suppress(sqlite3.Error):
                self.delete(key)
        return []


@caught_by("unexpected_error_inside_a_read_is_not_a_short_file", "The plugin hid a RuntimeError")
class AsyncReadHidesFailures(Database):
    async def read_into(self, key, offset, buffer):
        try:
            return super().read_into(key, offset, buffer)
        except FileNotFoundError:
            raise
        except Exception:
            return 0, self.stat(key)


# A filesystem.


@caught_by(beside("rename"), "NOT_FOUND")
class RenameRemovesTheTarget(Disk):
    def rename(self, source, target):
        if (self.top / target).is_file():
            self.delete(target)
        super().rename(source, target)


@caught_by(TWO_THREADS)
class RemembersThePath(Disk):
    def open_reader(self, path):
        self.path = path
        return super().open_reader(self.path)


@caught_by(WRAP, "offset 4,294,967,296")
class SeeksWithAnInt(Disk):
    class File(Disk.File):
        def read_into(self, offset, buffer):
            return super().read_into(ctypes.c_int32(offset).value, buffer)


@caught_by(LEAK, "memory that kept growing")
class ForgetsToFree(Disk):
    class File(Disk.File):
        def read_into(self, offset, buffer):
            malloc = ctypes.CDLL(None).malloc
            malloc.restype = ctypes.c_void_p
            ctypes.memset(malloc(len(buffer)), 1, len(buffer))
            return super().read_into(offset, buffer)


@caught_by("calls_leave_no_descriptor_open", "threads")
class LeavesAThreadForEachFile(Disk):
    def open_reader(self, path):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        return super().open_reader(path)


@caught_by("unexpected_error_inside_a_listing_is_not_a_missing_entry", "lacks", "The plugin hid")
class SkipsEntriesThatFail(Disk):
    def listdir(self, path):
        for name in os.listdir(self.top / path):
            try:
                yield name, self.stat(f"{path}/{name}".lstrip("/"))
            except OSError:
                continue


@caught_by(inside("mkdir"), "The plugin hid")
class MkdirHidesFailures(Disk):
    def mkdir(self, path):
        with contextlib.suppress(OSError):
            super().mkdir(path)


@caught_by(inside("delete_tree"), "The plugin hid")
class TreeRemovalHidesFailures(Disk):
    def delete_tree(self, path):
        with contextlib.suppress(Exception):
            shutil.rmtree(self.top / path)


@caught_by(inside("a_write"), "the length of", "The plugin hid")
class WriterHidesFailures(Disk):
    class File(Disk.File):
        def write_at(self, offset, data):
            with contextlib.suppress(OSError):
                return super().write_at(offset, data)
            return len(data)


@caught_by(LONG_LISTING, "lacks ['Z']")
class PagesInALocale(Folders):
    def listdir(self, path):
        names = sorted(super().listdir(path), key=str.lower)
        return names[:1000] + [name for name in names[1000:] if name > names[999]]


@caught_by("root_is_listed_as_the_empty_string", "whether the root has entries")
class RootHasNoEntries(Folders):
    def listdir(self, path):
        return super().listdir(path) if path else []


@caught_by("links_are_listed_with_every_name_and_as_is_link_says", "is listed as a link")
class TakesDirectoriesForLinks(Disk):
    def __tffs_links__(self, directory):
        return [(name, stat.is_dir) for name, stat in self.listdir(directory)]


@caught_by(beside("rename"), "the old file or the new")
class RenamesByCopying(Disk):
    def rename(self, source, target):
        if (self.top / source).is_dir():
            return super().rename(source, target)
        self.copy(source, target)
        return self.delete(source)


@caught_by(inside("delete_tree"), "shutil.py")
class RemovesTreesIgnoringErrors(Disk):
    def delete_tree(self, path):
        shutil.rmtree(self.top / path, ignore_errors=True)


@caught_by("open_file_has_no_position_for_threads_to_share", "the bytes at offset")
class SeeksAndReads(Disk):
    class File(Disk.File):
        def read_into(self, offset, buffer):
            os.lseek(self.descriptor, offset, os.SEEK_SET)
            return os.readv(self.descriptor, [buffer])


@caught_by("link_is_listed_as_what_it_leads_to_and_removed_without_it", "entry for a link")
class ListingDoesNotFollowLinks(Disk):
    """listdir describes a link itself, so a linked shard has the wrong size and a linked folder looks like a file."""

    def listdir(self, path):
        with os.scandir(self.top / path) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    yield entry.name, self.describe(entry.stat(follow_symlinks=False))


@caught_by("link_is_listed_as_what_it_leads_to_and_removed_without_it")
class DeniesItsLinks(Disk):
    delete_tree = tffs.Filesystem.delete_tree

    def is_link(self, path):
        return os.path.islink(path)  # It is not below the top.


@caught_by("write_that_fills_the_disk_is_an_error_and_not_a_short_file", "lacks the last")
class WriterIgnoresShortWrite(Disk):
    """write_at reports every byte as stored whatever pwrite returned, so a filling disk cuts a file in silence."""

    class File(Disk.File):
        def write_at(self, offset, data):
            os.pwrite(self.descriptor, data, offset)
            return len(data)


# A read-only scheme.


@caught_by("every_directory_lists_what_the_reference_does", "the listing of 'train'", "lacks ['1000'")
class ServesOnePage(Dataset):
    def scan(self, prefix):
        return super().scan(prefix)[:1000]


@caught_by("files_have_the_sizes_of_the_reference", "train/0007")
class ManifestIsStale(Dataset):
    def fetch_manifest(self):
        return super().fetch_manifest() | {"train/0007": tffs.Stat(size=20, version="1")}


@caught_by("files_have_the_bytes_of_the_reference", "shards/large")
class ServesAnotherShard(Dataset):
    def fetch(self, key, offset, size):
        data = super().fetch(key, offset, size)
        return bytes(len(data)) if offset >= 20 << 20 else data


@caught_by("ranges_across_the_whole_of_the_largest_file_are_exact", "shards/large")
class OffsetHas24Bits(Dataset):
    def fetch(self, key, offset, size):
        return super().fetch(key, offset & 0xFFFFFF, min(size, max(len(dataset_files()[key]) - offset, 0)))


@caught_by("small_read_at_the_start_does_not_grow_with_the_file", "receives 24 MiB")
class DownloadsTheWholeFile(Dataset):
    def fetch(self, key, offset, size):
        return super().fetch(key, 0, self.manifest[key].size)[offset : offset + size]


@caught_by("forked_child_can_read", "the child to read the file", timeout=10)
class ThreadDiesInAFork(Dataset):
    pool = concurrent.futures.ThreadPoolExecutor(1)

    def stat(self, key):
        return self.pool.submit(super().stat, key).result()


@caught_by("range_that_runs_past_the_end_gives_only_the_files_bytes", "too many")
class ReadsIntoTheNextFile(Dataset):
    def fetch(self, key, offset, size):
        data = super().fetch(key, offset, size)
        return data + b"next file"[: size - len(data)] if offset and data else data


@caught_by("forked_child_can_read", "a connection of its parent")
class SharesItsClientAcrossForks(Dataset):
    shared = None

    def fetch_manifest(self):
        self.client = type(self).shared = self.shared or self.client
        return super().fetch_manifest()


@caught_by("connection_lost_halfway_through_a_listing_is_not_its_end", "a connection that was lost")
class ScanStopsAtFailedPage(Dataset):
    """The paged scan takes a failure after the first page for the end, so an epoch silently lacks shards."""

    def scan(self, prefix):
        found = super().scan(prefix)
        yield from found[:500]
        for start in range(500, len(found), 500):
            try:
                self.request()
            except ClientError:
                return
            yield from found[start : start + 500]


@caught_by("connection_lost_halfway_through_a_read_gives_no_wrong_bytes", "differs from offset")
class ReconnectForgetsProgress(Dataset):
    """It fetches in ranges of 1 MiB. After a dropped connection the offset is reset, but the bytes are kept."""

    def fetch(self, key, offset, size):
        size = max(0, min(size, self.manifest[key].size - offset))
        data, position, retried = bytearray(), offset, False
        while len(data) < size:
            try:
                piece = super().fetch(key, position, min(1 << 20, size - len(data)))
            except ClientError:
                if retried:
                    raise
                position, retried = offset, True
                continue
            data += piece
            position += len(piece)
        return bytes(data)


@caught_by(BUILT, "on an instance that was built during an outage")
class StartsEmptyInAnOutage(Dataset):
    def fetch_manifest(self):
        try:
            return super().fetch_manifest()
        except ClientError:
            return {}


@caught_by(BUILT, "which tffs retries", "cannot start")
class OutageLooksLikeBadSettings(Dataset):
    def fetch_manifest(self):
        try:
            return super().fetch_manifest()
        except ClientError as error:
            raise ValueError("the endpoint is wrong") from error


@caught_by(STALLED_READ, "does not bound its waits by tffs.io_timeout()", timeout=12)
class WaitsForEver(Dataset):
    def request(self, reply_size=0):
        self.client.request(reply_size)


@caught_by(STALLED_READ, "`remote = False`", timeout=12)
class ClaimsToBeLocal(Dataset):
    remote = False


@caught_by(STALLED_READ, "which tffs retries", "too slow")
class TimeoutIsNotRetried(Dataset):
    def translate_error(self, error):
        return ValueError("too slow") if "timed out" in str(error) else super().translate_error(error)


@caught_by("endpoint_and_check_options_do_not_ask_the_store", "__tffs_endpoint__ to do no I/O")
class AsksForItsEndpoint(Dataset):
    def __tffs_endpoint__(self, path):
        self.request()
        return f"port {self.client.port}"
