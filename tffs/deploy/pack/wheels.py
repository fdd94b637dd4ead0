"""Reading and writing wheel files."""

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from tffs.deploy import version
from tffs.errors import CommandError
from tffs.schemes.discovery import GROUP

SDK = "tffs-sdk"

_PACKAGE = Path(__file__).resolve().parents[2]
_FILE_MODE = 0o100644 << 16


class Wheel:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name, self.version, _, self.tags = parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as archive:
            (self._info,) = {
                top for name in archive.namelist() if (top := name.partition("/")[0]).endswith(".dist-info")
            }
            distribution = metadata.PathDistribution(zipfile.Path(archive, f"{self._info}/"))
            self.requirements = [Requirement(line) for line in distribution.requires or ()]
            self.requires_python = (distribution.metadata.get_all("Requires-Python") or [""])[0]
            self.schemes = sorted(point.name for point in distribution.entry_points if point.group == GROUP)

    @property
    def is_pure(self) -> bool:
        return all(tag.platform == "any" for tag in self.tags)

    def pin(self) -> str:
        """Return the wheel's line in a requirements file."""
        return f"{self.name}=={self.version} --hash=sha256:{hashlib.sha256(self.path.read_bytes()).hexdigest()}"

    def add_metadata(self, name: str, text: str) -> None:
        with zipfile.ZipFile(self.path) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            files = {entry.filename: archive.read(entry) for entry in entries}
        files[f"{self._info}/{name}"] = text.encode()
        _write(self.path, self._info, files, {entry.filename: entry.external_attr for entry in entries})


def sdk_wheel(folder: Path) -> Wheel:
    """Make a wheel of the tffs that is running. This works however it was installed, and needs no index."""
    installed = metadata.distribution(SDK)
    stem = f"tffs_sdk-{(running := version.running())}"
    info = f"{stem}.dist-info"
    files = {
        f"tffs/{path.relative_to(_PACKAGE)}": path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.relative_to(_PACKAGE).parts
    }
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if (text := installed.read_text(name)) is None:
            raise CommandError(f"the installed {SDK} has no {name}; install it again")
        files[f"{info}/{name}"] = text.replace(f"\nVersion: {installed.version}\n", f"\nVersion: {running}\n").encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: tffs\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    path = folder / f"{stem}-py3-none-any.whl"
    _write(path, info, files, {})
    return Wheel(path)


def _write(path: Path, info: str, files: Mapping[str, bytes], modes: Mapping[str, int]) -> None:
    """Write a wheel. Its entries carry no date, so the same files give the same hash."""
    record_name = f"{info}/RECORD"
    files = {name: data for name, data in files.items() if name != record_name}
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={digest}", len(data)])
    rows.writerow([record_name, "", ""])
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {**files, record_name: record.getvalue().encode()}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = modes.get(name, _FILE_MODE)
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
