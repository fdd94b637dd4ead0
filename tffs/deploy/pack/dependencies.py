"""Collecting the wheels that a plugin needs on its target. TensorFlow is left out, and no index is asked for tffs."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from tffs.deploy.pack import pip
from tffs.deploy.pack.target import Target
from tffs.deploy.pack.wheels import SDK, Wheel
from tffs.errors import CommandError

UNRELATED = "tffs"
"""On PyPI, this name is somebody else's package."""

_TENSORFLOW = re.compile(r"(intel-)?tensorflow(-(cpu|gpu|rocm|macos|aarch64|intel|cpu-aws))?|tf-nightly(-.+)?")


def is_tensorflow(name: str) -> bool:
    return bool(_TENSORFLOW.fullmatch(canonicalize_name(name)))


def collect(plugin: Wheel, sdk: Wheel, target: Target, work: Path) -> list[Wheel]:
    """Return the wheels of the plugin, of tffs, and of everything that they require.

    pip evaluates environment markers for the Python that runs it, even when it downloads for another. So they are
    evaluated here, and pip is asked again for whatever it left out.
    """
    ours: dict[str, Wheel] = {plugin.name: plugin, sdk.name: sdk}
    fetched: dict[str, Wheel] = {}
    asked: set[str] = set()
    while True:
        needed, unmet = _walk(ours, fetched, target)
        if not unmet:
            return needed
        if unmet <= asked:
            raise CommandError(f"pip did not deliver {', '.join(sorted(unmet))}")
        asked |= unmet
        fetched = _fetch(sorted(asked), sdk, target, work / f"download-{len(asked)}")


def _walk(ours: Mapping[str, Wheel], fetched: Mapping[str, Wheel], target: Target) -> tuple[list[Wheel], set[str]]:
    """Follow the requirements of `ours`. Return the wheels that they reach, and those that no wheel satisfies."""
    wheels = {**fetched, **ours}
    pending = [(name, "") for name in ours]
    seen = set(pending)
    unmet = set()
    while pending:
        parent, extra = pending.pop()
        for requirement in wheels[parent].requirements:
            name = canonicalize_name(requirement.name)
            if is_tensorflow(name) or not target.needs(requirement, extra):
                continue
            if name == UNRELATED:
                raise CommandError(f"{parent} requires `{UNRELATED}`, which is an unrelated package; require `{SDK}`")
            if name in wheels and requirement.specifier.contains(wheels[name].version, prereleases=True):
                fresh = {(name, wanted) for wanted in ("", *requirement.extras)} - seen
                seen |= fresh
                pending += fresh
            elif name in ours:
                raise CommandError(f"{parent} requires {requirement}, and this is version {ours[name].version}")
            else:
                unmarked = copy.copy(requirement)
                unmarked.marker = None
                unmet.add(str(unmarked))
    return [wheels[name] for name in sorted({name for name, _ in seen})], unmet


def _fetch(requirements: list[str], sdk: Wheel, target: Target, folder: Path) -> dict[str, Wheel]:
    folder.mkdir()
    # pip asks no index for a name that is pinned to a file, so no indirect dependency can fetch the unrelated `tffs`.
    constraints = folder / "constraints.txt"
    constraints.write_text(f"{UNRELATED} @ {(folder / 'tffs-is-an-unrelated-package-require-tffs-sdk').as_uri()}\n")
    options = target.pip_options()
    action = ["download", *options, f"--dest={folder}"] if options else ["wheel", f"--wheel-dir={folder}"]
    failure = f"pip cannot get the dependencies for Python {target.python} on {target.platform}"
    pip.pip(failure, *action, f"--constraint={constraints}", sdk.path, *requirements)
    return {wheel.name: wheel for wheel in map(Wheel, folder.glob("*.whl"))}
