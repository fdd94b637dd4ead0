"""What a packed plugin says about itself, and whether this process fits it.

Packed plugins outlive releases: keys may be added to a format version, and none is ever removed or given a new meaning.
"""

import json
import logging
import platform
import re
import sys
from dataclasses import asdict, dataclass, fields
from importlib.metadata import Distribution, distributions
from pathlib import Path

from tffs.errors import RegistrationError

FORMAT_VERSION = 1

IN_FOLDER = "manifest.json"
IN_WHEEL = "tffs-manifest.json"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    format: str
    name: str
    version: str
    schemes: list[str]
    tffs: str
    """The version of tffs that packed it."""
    python: str | None
    """Such as `3.12`, or None if any will do."""
    platform: str | None
    """Such as `linux-x86_64`, or None if any will do."""
    contents: list[str]
    """The names at the top of the packed folder."""

    def text(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    def check(self) -> None:
        """Raise unless it was packed for a process like this one."""
        for wanted, actual in ((self.python, this_python()), (self.platform, this_platform())):
            if wanted not in (None, actual):
                raise RegistrationError(
                    f"{self.name} was packed for Python {self.python} on {self.platform}, and this is Python "
                    f"{this_python()} on {this_platform()}; pack it again for this target"
                )


def this_python() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def this_platform() -> str:
    return f"{sys.platform}-{platform.machine()}"


def parse(text: str | bytes, where: str) -> Manifest:
    try:
        values = json.loads(text)
        if values["format_version"] != FORMAT_VERSION:
            raise RegistrationError(
                f"{where} has format version {values['format_version']!r}, and this tffs reads version "
                f"{FORMAT_VERSION}; upgrade tffs, or pack the plugin again with this one"
            )
        found = Manifest(**{field.name: values[field.name] for field in fields(Manifest)})
        for names in (found.schemes, found.contents):
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise TypeError(f"{names!r} is not a list of names")
    except (ValueError, KeyError, TypeError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise RegistrationError(f"{where} is damaged ({reason}); pack the plugin again") from error
    return found


def warn_if_shadowing() -> None:
    """A packed library brings its own tffs, which would keep the fixes of a newer one from the process in silence."""
    versions = {Path(str(found.locate_file(""))).resolve(): found.version for found in distributions(name="tffs-sdk")}
    own = versions.get(folder := Path(__file__).resolve().parents[2])
    if own and _order_of(newest := max(versions.values(), key=_order_of)) > _order_of(own):
        logging.getLogger("tffs").warning(
            "tffs: this process runs tffs %s from %s, although %s is installed; pack the plugin again with the newer "
            "one, or import tffs before loading the library",
            *(own, folder, newest),
        )


def _order_of(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version.partition("+")[0])[:3]]


def check_installed(distribution: Distribution | None) -> None:
    """Raise if an installed package was packed for another kind of process. One that was never packed passes."""
    if distribution and (text := distribution.read_text(IN_WHEEL)) is not None:
        parse(text, f"the manifest of {distribution.name}").check()
