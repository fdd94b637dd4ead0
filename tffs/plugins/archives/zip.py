"""zip archives: the names, links and times that `unzip` takes from the directory, which zipfile reads."""

import contextlib
import datetime
import stat as modes
import struct
import threading
import zipfile
import zlib

import tffs
from tffs.plugins.archives.plugin import Archive
from tffs.plugins.archives.tree import Member, SymbolicLink
from tffs.plugins.archives.zip_member import ZipMember
from tffs.plugins.network.sequential_reader import SequentialReader

_UTF8_FLAG = 0x800
_MADE_ON_DOS = 0
_UNICODE_PATH, _UNIX_TIMES = 0x7075, 0x5455  # Tags of extra fields.
_LONGEST_LINK = 4096


class Zip(Archive):
    def _index(self) -> None:
        try:
            self._zip = zipfile.ZipFile(self._source.view())
        except zipfile.BadZipFile as error:
            raise tffs.StatusError(tffs.Code.DATA_LOSS, f"the archive is damaged, or is no zip: {error}") from None
        if self._source.given is not None:
            self._zip.pwd = self._source.given.zip.pwd
        self._lock = threading.Lock()
        for member in self._zip.infolist():
            fields = _extra_fields(member)
            name, mtime = _name(member, fields), _mtime(member, fields)
            if name.endswith("/"):
                self._tree.add_directory(name, mtime)
            else:
                stat = tffs.Stat(size=member.file_size, mtime=mtime, version=f"{member.CRC:08x}")
                self._tree.add(name, self._link(member) or Member(stat, member))

    def _link(self, member: zipfile.ZipInfo) -> SymbolicLink | None:
        """A symbolic link is stored as a file with a Unix link's mode, and its content is the target."""
        if modes.S_ISLNK(member.external_attr >> 16) and 0 < member.file_size <= _LONGEST_LINK:
            with contextlib.suppress(NotImplementedError):  # It is encrypted, and reading it will say so.
                return SymbolicLink(self._open(member).read(_LONGEST_LINK).decode(errors="surrogateescape"))
        return None

    def _open(self, member: zipfile.ZipInfo) -> ZipMember:
        return ZipMember(self._zip, member, self._lock)

    def open_reader(self, path: str) -> tffs.Reader:
        member = self._tree.file(path).member
        return SequentialReader(lambda: self._open(member))


def _extra_fields(member: zipfile.ZipInfo) -> dict[int, bytes]:
    fields, start = {}, 0
    while start + 4 <= len(member.extra):
        tag, size = struct.unpack_from("<HH", member.extra, start)
        fields[tag] = member.extra[start + 4 : start + 4 + size]
        start += 4 + size
    return fields


def _name(member: zipfile.ZipInfo, fields: dict[int, bytes]) -> str:
    name = member.orig_filename
    if not member.flag_bits & _UTF8_FLAG:
        # zipfile has taken the name for code page 437. But macOS and Linux write UTF-8 without the flag, and Windows
        # tools add it in an extra field, after a version and the checksum of the name that it stands for.
        stored, unicode_path = name.encode("cp437"), fields.get(_UNICODE_PATH, b"")
        if unicode_path[:5] == struct.pack("<BI", 1, zlib.crc32(stored)):
            stored = unicode_path[5:] or stored
        with contextlib.suppress(UnicodeDecodeError):
            name = stored.decode()
    if member.create_system == _MADE_ON_DOS and "/" not in name:
        name = name.replace("\\", "/")  # Windows PowerShell separates folders so.
    return name.partition("\0")[0]


def _mtime(member: zipfile.ZipInfo, fields: dict[int, bytes]) -> float:
    if len(times := fields.get(_UNIX_TIMES, b"")) >= 5 and times[0] & 1:
        return int.from_bytes(times[1:5], "little")
    try:
        return datetime.datetime(*member.date_time).timestamp()  # It has no time zone, so it is taken for local time.
    except ValueError:
        return 0
