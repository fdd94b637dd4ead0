"""An archive shows the names, folders, links and bytes that `unzip` or `tar` extracts from it."""

import os
import re
import subprocess

import pytest

from tests.support.processes import program
from tests.support.schemes import Scheme, noise

pytestmark = pytest.mark.every_version

# Each command packs the folder `set` into $ARCHIVE, whose name does not tell its kind.
TAR_COMMANDS = {
    "gnu": "tar cf $ARCHIVE set",
    "pax": "tar cf $ARCHIVE --format=pax set",
    "ustar": "tar cf $ARCHIVE --format=ustar --exclude='long*' set",
    "v7": "tar cf $ARCHIVE --format=v7 --exclude='long*' --exclude='deep*' --exclude=pipe set",
    "dot": "tar cf $ARCHIVE -C set .",
    "absolute": "tar cPf $ARCHIVE $PWD/set",
    "no-folders": "find set ! -type d | tar cf $ARCHIVE -T -",
    "gzip": "tar czf $ARCHIVE set",
    "bzip2": "tar cjf $ARCHIVE set",
    "xz": "tar cf - set | xz -0 > $ARCHIVE",
    "zstd": "tar cf $ARCHIVE --zstd set",
    "gzip-in-blocks": "tar cf - set | split -b 50000 --filter=gzip > $ARCHIVE",
    "gzip-and-trailer": "tar czf $ARCHIVE set && echo signature >> $ARCHIVE",
    "sparse-gnu": "tar cSf $ARCHIVE set",
    "sparse-pax": "tar cSzf $ARCHIVE --format=pax set",
    "labelled": "tar cf $ARCHIVE --label=backup set",
    "incremental": "tar cf $ARCHIVE --listed-incremental=$ARCHIVE.state set",
    "named-twice": "tar cf $ARCHIVE set set/data/v1 set/current/rows",
    "appended": "tar cf $ARCHIVE set && tar rf $ARCHIVE --transform='s|empty file|data/v1/rows|' set/empty?file",
}
ZIP_COMMANDS = {
    "links-kept": "zip -qry - set > $ARCHIVE",
    "links-followed": "zip -qr $ARCHIVE.zip set && mv $ARCHIVE.zip $ARCHIVE",
    "stored": "zip -qry0 - set > $ARCHIVE",
    "bzip2": "zip -qry -Z bzip2 - set > $ARCHIVE",
    "no-folders-or-extra-fields": "zip -qryDX - set > $ARCHIVE",
    "streamed": "zip -qr - set | cat > $ARCHIVE",
    "zip64": "zip -qry -fz $ARCHIVE.zip set && mv $ARCHIVE.zip $ARCHIVE",
    "self-extracting": "zip -qry $ARCHIVE.zip set && cat /bin/true $ARCHIVE.zip > $ARCHIVE && zip -qA $ARCHIVE",
    "parent-folder": "cd set/data && zip -qry - ../data > $ARCHIVE",
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    top = tmp_path_factory.mktemp("original") / "set"
    files = {
        "data/v1/rows": b"row\n" * 100_000,
        "data/v1/noise": noise(300_000),
        "empty file": b"",
        "flöte 日本語 [1]*.txt": b"name",
        "back\\slash": b"one name",
        "long" * 40: b"long",
        "deep/" * 30 + "f": b"deep",
    }
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)
    with (top / "holes").open("wb") as file:
        for offset in range(100_000, 900_000, 100_000):
            file.seek(offset)
            file.write(b"island")
        file.truncate(1 << 20)
    (top / "empty folder").mkdir()
    os.link(top / "data/v1/rows", top / "hard")
    os.mkfifo(top / "pipe")
    links = {
        "current": "data/v1",
        "chain": "current/rows",
        "data/back": "../current/../v1/noise",  # `..` is the parent of the link's target.
        "long link": "long" * 40,
        "dangling": "nowhere",
        "loop": "loop",
    }
    for name, target in links.items():
        (top / name).symlink_to(target)
    return top.parent


def extracted(folder, path=""):
    """The bytes of each file and the entries of each folder, as a program sees them that follows links."""
    if (folder / path).is_file():
        return (folder / path).read_bytes()
    entries = [entry for entry in (folder / path).iterdir() if entry.is_file() or entry.is_dir()]
    return {entry.name: extracted(entry) for entry in entries}


def shown(scheme, path=""):
    if not (stat := scheme.stat(path)).is_dir:
        content = scheme.read(path)
        assert stat.size == len(content)
        return content
    return {name: shown(scheme, f"{path}/{name}") for name in scheme.get_children(path)}


def compare(kind, command, original, tmp_path):
    for tool in {"zip", "bzip2", "xz", "zstd"} & set(re.findall(r"\w+", command)):
        program(tool)  # It skips the test if the tool is missing.
    archive, out = tmp_path / "download", tmp_path / "out"
    env = os.environ | {"ARCHIVE": str(archive), "LC_ALL": "C.UTF-8"}
    subprocess.run(command, shell=True, check=True, cwd=original, env=env, timeout=120)
    out.mkdir()
    # Both tools also exit with a failure after a mere warning.
    extract = [program("tar"), "xf"] if kind == "tar" else [program("unzip"), "-qo"]
    subprocess.run([*extract, archive], cwd=out, env=env, timeout=120)
    assert any(out.rglob("noise"))
    assert shown(Scheme(kind, fo=str(archive))) == extracted(out)


@pytest.mark.parametrize("way", TAR_COMMANDS)
def test_tar_shows_what_tar_extracts(way, original, tmp_path):
    compare("tar", TAR_COMMANDS[way], original, tmp_path)


@pytest.mark.parametrize("way", ZIP_COMMANDS)
def test_zip_shows_what_unzip_extracts(way, original, tmp_path):
    compare("zip", ZIP_COMMANDS[way], original, tmp_path)
