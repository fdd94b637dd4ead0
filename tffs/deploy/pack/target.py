"""The Python and the platform that a plugin is packed for."""

import platform
import re
import sys
from dataclasses import dataclass

from packaging.requirements import Requirement

from tffs.errors import CommandError
from tffs.schemes.manifest import this_platform, this_python

_OLD_NAMES = {5: "manylinux1", 12: "manylinux2010", 17: "manylinux2014"}


@dataclass(frozen=True)
class Target:
    python: str
    system: str
    machine: str
    tags: tuple[str, ...]
    """The platform tags of the wheels that it takes, or none for this machine's."""

    @property
    def platform(self) -> str:
        return f"{self.system}-{self.machine}"

    @property
    def is_like_this(self) -> bool:
        """Whether this process could load the result."""
        return (self.python, self.platform) == (this_python(), this_platform())

    @property
    def full_python(self) -> str:
        """The version with its patch number. For another Python, assume its latest patch release."""
        return platform.python_version() if self.python == this_python() else f"{self.python}.99"

    def pip_options(self) -> list[str]:
        """Return the options that select the target. This machine needs none, which lets pip build from source too."""
        if self.is_like_this and not self.tags:
            return []
        platforms = (f"--platform={tag}" for tag in self.tags)
        return ["--only-binary=:all:", f"--python-version={self.full_python}", *platforms]

    def needs(self, requirement: Requirement, extra: str) -> bool:
        environment = {
            "extra": extra,
            "python_version": self.python,
            "python_full_version": self.full_python,
            "implementation_version": self.full_python,
            "sys_platform": self.system,
            "platform_system": self.system.capitalize(),
            "platform_machine": self.machine,
        }
        return requirement.marker is None or requirement.marker.evaluate(environment)


def choose(python: str | None, tag: str | None) -> Target:
    """Return the target that `--python-version` and `--platform` name."""
    if python is None:
        python = this_python()
    elif not re.fullmatch(r"3\.[1-9][0-9]", python):
        raise CommandError(f"--python-version must be 3.10 or later, written like 3.12, and is {python!r}")
    if tag is None:
        return Target(python, sys.platform, platform.machine(), ())
    if match := re.fullmatch(r"macosx_\d+_\d+_(arm64|x86_64)", tag):
        return Target(python, "darwin", match[1], (tag,))
    if match := re.fullmatch(r"manylinux(?:_2_(\d\d)|2014)_(x86_64|aarch64|ppc64le|s390x)", tag):
        glibc, machine = int(match[1] or 17), match[2]
        # pip takes such a tag literally, though wheels for any older glibc work too.
        names = [name for minor in range(glibc, 4, -1) for name in (f"manylinux_2_{minor}", _OLD_NAMES.get(minor))]
        return Target(python, "linux", machine, tuple(f"{name}_{machine}" for name in names if name))
    raise CommandError(
        f"--platform must be a wheel tag like manylinux_2_28_x86_64, manylinux_2_28_aarch64 or macosx_12_0_arm64, "
        f"and is {tag!r}"
    )
