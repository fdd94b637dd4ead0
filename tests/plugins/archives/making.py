"""Making archives in memory, also in ways that zipfile and tarfile do not offer."""

import io
import tarfile
import zipfile
import zlib


class Counted(io.BytesIO):
    """It counts the bytes that are read from it."""

    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data


def tar_of(members, mode="w:gz"):
    """Members are a dict or pairs. A content of bytes makes a file, and one of text a symbolic link."""
    file = Counted()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
                content = b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    file.seek(0)
    return file


def zip_of(members, compression=zipfile.ZIP_DEFLATED):
    file = Counted()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file


def zip_with_method(method, content, compressed):
    """A zip with the one member `f`, whose `content` the caller has compressed."""
    data = bytearray(zip_of({"f": compressed}, zipfile.ZIP_STORED).getvalue())
    for start in (8, data.rindex(b"PK\1\2") + 10):  # The method, in the local header and in the directory.
        data[start] = method
        data[start + 6 : start + 10] = zlib.crc32(content).to_bytes(4, "little")
        data[start + 14 : start + 18] = len(content).to_bytes(4, "little")
    return io.BytesIO(data)


def zip_with_name(name, *, made_on_dos=False, extra=b""):
    """A zip whose one member has these bytes for a name, without the flag for UTF-8."""
    entry = zipfile.ZipInfo(stand_in := "X" * len(name))
    entry.create_system, entry.extra = 0 if made_on_dos else 3, extra
    return io.BytesIO(zip_of({entry: b"data"}).getvalue().replace(stand_in.encode(), name))
