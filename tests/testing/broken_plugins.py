"""Plugins with one realistic fault each. Each is served under its name in lower case."""

import atexit
import ctypes
import dataclasses
import fnmatch
import os
import threading
import time
import unicodedata
import urllib.parse

import tffs
import tffs.abi
from tests.testing.faults import caught_by
from tests.testing.sound_plugins import Bare, Cloud, Folders, Parts, entry
from tffs.core.calls.backend import Policy
from tffs.core.operations import Operations
from tffs.host.ffi import memory, structs

# Faults that reach the core through a plugin's methods.


@caught_by("read_in_the_middle_honours_the_offset", "456 bytes at offset 123", "differs from offset 0")
class IgnoresOffset(Bare):
    def read(self, key, offset, size):
        return self.get(key)[0][:size]


@caught_by("read_of_the_first_byte_gives_only_it", "returned 2 bytes when asked for 1")
class InclusiveRange(Bare):
    def read(self, key, offset, size):
        return self.get(key)[0][offset : offset + size + 1]


@caught_by("one_reader_serves_many_threads", "differs from offset", "many threads")
class SharedCursor(Bare):
    def read(self, key, offset, size):
        self.position = offset
        time.sleep(0.005)
        return self.get(key)[0][self.position :][:size]


@caught_by("write_keeps_line_endings_and_spaces", "the content of 'f'", "differs from offset 4")
class TextMode(Bare):
    def put(self, key, data):
        self.objects[key] = entry(data.read().replace(b"\r\n", b"\n"))


@caught_by("file_of_exactly_one_part_is_whole", "lacks the last 7,340,032 bytes")
class OneChunk(Bare):
    def put(self, key, data):
        self.objects[key] = entry(data.read(1 << 20))


@caught_by("close_without_a_write_leaves_an_empty_file", "lacks ['f']")
class SkipsEmptyFiles(Bare):
    def put(self, key, data):
        if (content := data.read()) or key.endswith("/"):
            self.objects[key] = entry(content)


@caught_by("overwrite_with_less_leaves_no_tail", "15 bytes too many")
class NoTruncate(Folders):
    def write(self, path, data):
        content, old = data.read(), self.entries.get(path, [b""])[0]
        self.entries[path] = entry(content + old[len(content) :])


@caught_by("overwrite_is_seen_at_once", "the length to be 6", "got:      3", "always come from the store")
class CachesSizes(Bare):
    def __init__(self):
        super().__init__()
        self.known = {}

    def stat(self, key):
        return self.known.setdefault(key, super().stat(key))


@caught_by("new_file_is_seen_at_once", "OK from path_exists('f')", "NOT_FOUND")
class CachesAbsence(Bare):
    def __init__(self):
        super().__init__()
        self.absent = set()

    def stat(self, key):
        if key in self.absent or key not in self.objects:
            self.absent.add(key)
            raise FileNotFoundError(key)
        return super().stat(key)


@caught_by("exists_of_a_missing_path_is_not_found", "KeyError")
class RaisesKeyError(Bare):
    def stat(self, key):
        return self.objects[key][1]


@caught_by("name_with_a_percent_escape_is_literal", "lacks ['a%41']")
class UnquotesNames(Bare):
    def put(self, key, data):
        super().put(urllib.parse.unquote(key), data)


@caught_by("name_with_a_hash_is_literal", "the content of 'a#b' to be b'named'")
class ParsesNamesAsUrls(Bare):
    def get(self, key):
        return super().get(urllib.parse.urlsplit(key).path)


@caught_by("name_with_brackets_is_literal", "delete_file('a[1]')")
class DeleteExpandsPatterns(Bare):
    def delete(self, key):
        for match in fnmatch.filter(list(self.objects), key):
            del self.objects[match]


@caught_by("name_with_a_combining_accent_is_literal", "the listing of '.'", "lacks")
class NormalisesNames(Bare):
    def put(self, key, data):
        super().put(unicodedata.normalize("NFC", key), data)


@caught_by("name_with_a_leading_dot_is_literal", "lacks ['.hidden']")
class HidesDotFiles(Folders):
    def listdir(self, path):
        return [name for name in super().listdir(path) if not name.startswith(".")]


@caught_by("list_gives_bare_names_of_files_and_directories", "must give bare names")
class ListsWholePaths(Folders):
    def listdir(self, path):
        return [f"{path}/{name}" for name in super().listdir(path)]


@caught_by(
    "more_than_1000_entries_are_all_listed_matched_and_removed",
    "lacks ['m000998', 'm000999', 'm001000', 'm001001', 'm001002', 'sub', '~a']",
)
class FirstPageOnly(Cloud):
    remote = False

    def list_page(self, prefix, delimited, token, limit):
        return tffs.Page(entries=super().list_page(prefix, delimited, token, limit).entries)


@caught_by("rmtree_leaves_siblings_with_longer_names_alone", "lacks ['run1.txt', 'run10', 'run1_best']")
class DeletesByPrefix(Bare):
    def delete_tree(self, path):
        for key, _ in self.scan(path):
            self.delete(key)


@caught_by("rename_replaces_the_target", "rename_file('f', 'g')", "also has ['f']")
class RenameKeepsTarget(Folders):
    def rename(self, source, target):
        if target not in self.entries:
            super().rename(source, target)


@caught_by("rename_moves_a_whole_tree", "the listing of 'e'", "lacks ['f', 'sub']")
class RenameForgetsChildren(Folders):
    def rename(self, source, target):
        self.entries[target] = self.entries.pop(source)


@caught_by("file_of_several_parts_keeps_their_order", "the content of 'f'", "differs from offset 0")
class JoinsPartsAsTheyArrive(Cloud):
    def start_upload(self, key):
        return ArrivingParts(self, key)


class ArrivingParts(Parts):
    overtaken = threading.Event()

    def put_part(self, index, data):
        if index == 0:
            self.overtaken.wait(10)
        content = data.read()
        self.parts[len(self.parts)] = content
        self.overtaken.set()


@caught_by("reader_never_mixes_in_a_replacement_of_the_same_size", "bytes of the new version")
class ConstantVersion(Bare):
    def stat(self, key):
        return dataclasses.replace(super().stat(key), version="null")


@caught_by("mtime_is_the_time_of_the_write", "mtime_nsec near")
class MtimeInMilliseconds(Bare):
    def stat(self, key):
        return dataclasses.replace(stat := super().stat(key), mtime=stat.mtime * 1000)


@caught_by("file_ends_where_stat_says", "the end of 'poem'", "to be 4")
class ReadOnlyCountsCharacters(tffs.Filesystem):
    text = "caf\u00e9"

    def stat(self, path):
        if path != "poem":
            raise FileNotFoundError(path)
        return tffs.Stat(size=len(self.text))

    def listdir(self, path):
        return ["poem"]

    def open_reader(self, path):
        return self

    def read_into(self, offset, buffer):
        data = self.text.encode()[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        return len(data)

    def close(self):
        pass


@caught_by("everything_listed_exists", "OK from stat('ghost')", "NOT_FOUND")
class ReadOnlyListsAGhost(tffs.ObjectStore):
    def stat(self, key):
        raise FileNotFoundError(key)

    def scan(self, prefix):
        return [("ghost", tffs.Stat(size=1))] if prefix == "" else []


@caught_by("remove_deletes_a_file", "delete_file('f')", "a hang", "in delete", timeout=10)
class Deadlocks(Bare):
    def delete(self, key):
        if key.endswith("/f"):
            threading.Event().wait()
        super().delete(key)


@caught_by("copy_keeps_the_bytes", "copy_file('f', 'g')", "a crash", "Segmentation fault", "in copy")
class Crashes(Bare):
    def copy(self, source, target):
        ctypes.string_at(0)


@caught_by("process_exits_cleanly_after_using_the_scheme", "exit with code 0", "Aborted")
class AbortsAtExit(Bare):
    def __init__(self):
        super().__init__()
        atexit.register(os.abort)


@caught_by("random_operations_agree_with_a_reference_model", "rename(")
class RenameLeavesAnEmptyFile(Bare):
    def rename(self, source, target):
        self.objects[target] = self.get(source)
        if self.objects[target][0]:
            del self.objects[source]


# Faults in raw tables, which the core cannot mend.


class Raw:
    """Sound operations, for a subclass to spoil."""

    def __init__(self):
        self.sound = Operations("raw", lambda: Bare, Policy())

    def __getattr__(self, name):
        return getattr(self.sound, name)

    def tables(self):
        return tffs.abi.Tables(self)


class Wrapped:
    def __init__(self, file, **replaced):
        self.file = file
        self.__dict__.update(replaced)

    def __getattr__(self, name):
        return getattr(self.file, name)


@caught_by("copy_onto_itself_keeps_the_data", "copy_file('d/f', 'd/f')", "lacks the last 8 bytes")
class RawCopyEmptiesFirst(Raw):
    def copy_file(self, source, target):
        self.new_writable_file(target).close()
        self.sound.copy_file(source, target)


@caught_by("rename_onto_another_spelling_of_itself_keeps_the_data", "lacks ['f']")
class RawRenameComparesText(Raw):
    def rename_file(self, source, target):
        if source != target:
            self.copy_file(source, target)
            self.delete_file(source)


@caught_by("remove_of_a_missing_file_is_not_found", "NOT_FOUND from delete_file('f')", "got:      OK")
class RawRemoveAlwaysSucceeds(Raw):
    def delete_file(self, uri):
        self.sound.store.plugin.delete(uri.partition("://")[2])


@caught_by("flush_publishes_the_bytes", "flush('f')", "NOT_FOUND")
class RawFlushDoesNothing(Raw):
    def new_writable_file(self, uri):
        return Wrapped(self.sound.new_writable_file(uri), flush=lambda: None)


@caught_by("dropped_writer_is_published", "cleanup('f')", "dropped without close")
class RawDropLosesBytes(Raw):
    def new_writable_file(self, uri):
        return Wrapped(writer := self.sound.new_writable_file(uri), cleanup=writer.discard)


@caught_by("append_adds_to_the_end", "to be b'datamore'", "b'more'")
class RawAppendTruncates(Raw):
    def new_appendable_file(self, uri):
        return self.new_writable_file(uri)


@caught_by("small_and_large_appends_keep_their_order", "differs from offset 1")
class RawKeepsTheCallersBuffer(Raw):
    def new_writable_file(self, uri):
        writer, held = self.sound.new_writable_file(uri), []

        def append(data):
            held.append(data)
            if len(held) > 1:
                writer.append(held.pop(0))

        def close():
            writer.append(held.pop() if held else b"")
            writer.close()

        return Wrapped(writer, append=append, close=close)


@caught_by("reader_sees_bytes_appended_after_it_met_the_end", "to be b'second'", "asks the store again")
class RawReadsOnce(Raw):
    def new_random_access_file(self, uri):
        content = bytes(self.new_read_only_memory_region_from_file(uri))
        return Wrapped(None, read=lambda offset, size: content[offset : offset + size])


@caught_by("read_beyond_4_gib_does_not_wrap_around", "offset 4,294,967,301", "10 bytes too many")
class RawOffsetHas32Bits(Raw):
    def new_random_access_file(self, uri):
        reader = self.sound.new_random_access_file(uri)
        return Wrapped(reader, fill=lambda offset, buffer: reader.fill(offset % 2**32, buffer))


@caught_by("glob_caret_negates_a_set", "'a[^1]'", "also has ['a1']")
class RawGlobIsPythons(Raw):
    def get_matching_paths(self, pattern):
        return fnmatch.filter(self.sound.get_matching_paths(f"{pattern.rpartition('/')[0]}/*"), pattern)


@caught_by("glob_gives_whole_uris", "whole URIs that start with")
class RawGlobDropsTheScheme(Raw):
    def get_matching_paths(self, pattern):
        return [uri.partition("://")[2] for uri in self.sound.get_matching_paths(pattern)]


@caught_by("list_gives_bare_names_of_files_and_directories", "also has ['a/', 'b/']")
class RawListsSlashes(Raw):
    def get_children(self, uri):
        return [name + "/" * self.is_directory(f"{uri}/{name}") for name in self.sound.get_children(uri)]


# Faults in the C slots themselves.


class Slot(Raw):
    """`body` takes the place of one slot, and gets the sound slot before its own arguments."""

    def tables(self):
        tables = super().tables()
        table = getattr(tables, self.table)
        prototype = type(getattr(table, self.slot))
        sound = prototype(ctypes.cast(getattr(table, self.slot), ctypes.c_void_p).value)
        setattr(table, self.slot, prototype(lambda *arguments: self.body(sound, *arguments)))
        return tables


@caught_by("read_past_the_end_gives_the_bytes_and_out_of_range", "OUT_OF_RANGE with 4 of 5 bytes", "got:      OK")
class SlotShortReadIsOk(Slot):
    table, slot = "random_access_file", "read"

    def body(self, sound, handle, offset, size, buffer, status):
        unheard = tffs.abi.Status()
        return sound(handle, offset, size, buffer, unheard.address)


@caught_by("read_gives_what_was_written", "stay within the buffer", "past its end")
class SlotTerminatesTheBuffer(Slot):
    table, slot = "random_access_file", "read"

    def body(self, sound, handle, offset, size, buffer, status):
        count = sound(handle, offset, size, buffer, status)
        ctypes.memset(buffer + count, 0, 1)
        return count


@caught_by("isdir_refuses_a_file", "TensorFlow reads only the status", "false with OK")
class SlotIsdirSetsNoStatus(Slot):
    table, slot = "filesystem", "is_directory"

    def body(self, sound, filesystem, uri, status):
        unheard = tffs.abi.Status()
        return sound(filesystem, uri, unheard.address)


@caught_by("stat_describes_a_file", "mtime_nsec left uninitialised")
class SlotStatForgetsAField(Slot):
    table, slot = "filesystem", "stat"

    def body(self, sound, filesystem, uri, out, status):
        full, given = structs.TF_FileStatistics(), structs.TF_FileStatistics.from_address(out)
        sound(filesystem, uri, ctypes.addressof(full), status)
        given.length, given.is_directory = full.length, full.is_directory


@caught_by("rmtree_deletes_all_below", "the undeleted files and directories to be (0, 0)")
class SlotLeavesTheCounters(Slot):
    table, slot = "filesystem", "delete_recursively"

    def body(self, sound, filesystem, uri, files, dirs, status):
        spare = ctypes.c_uint64()
        sound(filesystem, uri, ctypes.addressof(spare), ctypes.addressof(spare), status)


@caught_by("name_with_a_query_is_literal", "lacks ['a?versionId=7']")
class SlotTranslateCutsTheQuery(Slot):
    table, slot = "filesystem", "translate_name"

    def body(self, sound, filesystem, uri):
        return memory.copy_string(uri.partition(b"?")[0])
