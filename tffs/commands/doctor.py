"""`tffs doctor`: try each thing that a scheme depends on, and give a remedy for what fails. It writes to no store."""

import argparse
import json
import platform
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import metadata
from typing import Any, Literal

from packaging.utils import canonicalize_name

from tffs.commands import schemes
from tffs.commands.secrets import Secrets, other_output_diverted
from tffs.core import paths
from tffs.deploy import version
from tffs.deploy.pack.dependencies import UNRELATED, is_tensorflow
from tffs.deploy.pack.wheels import SDK
from tffs.errors import Code, cause_of
from tffs.host.ffi import loader
from tffs.schemes import available, discovery, registry

_PROBE = "tffs.doctor"
_REMEDIES = {
    Code.NOT_FOUND: "check the spelling of the bucket and the path, and the endpoint and region",
    Code.PERMISSION_DENIED: "check which credentials this process gets, and that they may read and list this path",
    Code.UNAUTHENTICATED: "set or renew the credentials",
    Code.UNAVAILABLE: "check the endpoint, the network and any proxy, and that the server is up",
    Code.DEADLINE_EXCEEDED: "check the endpoint and any firewall, or raise the scheme's `timeout`",
    Code.INVALID_ARGUMENT: "check the form of the URI and the scheme's options",
}


@dataclass
class Finding:
    check: str
    status: Literal["ok", "warning", "fault", "skipped"]
    message: str
    remedy: str | None = None


def run(arguments: argparse.Namespace) -> int:
    secrets = Secrets()
    with other_output_diverted():
        findings = list(_examine(arguments.uri, secrets))
    for finding in findings:
        finding.message = secrets.hide(finding.message)
    healthy = all(finding.status != "fault" for finding in findings)
    if arguments.json:
        print(json.dumps({"ok": healthy, "checks": [asdict(finding) for finding in findings]}, indent=2))
    else:
        for finding in findings:
            print(f"{finding.status:8} {finding.check:14} {finding.message}")
            if finding.remedy:
                print(f"{'':23} remedy: {finding.remedy}")
    return 0 if healthy else 1


def _examine(uri: str | None, secrets: Secrets) -> Iterator[Finding]:
    packages: dict[str, str] = {
        canonicalize_name(found.name): found.version for found in metadata.distributions() if found.name
    }
    yield _python(packages)
    tf = None
    try:
        tf = loader.tensorflow()
    except Exception as error:
        remedy = "install one build of TensorFlow 2.16 or later, as with `pip install tensorflow-cpu`"
        yield Finding("tensorflow", "fault", _reason(error), remedy)
        yield Finding("loader", "skipped", "it needs TensorFlow")
    else:
        yield _tensorflow(tf, packages)
        yield _loader(tf)
    yield _tensorflow_io(packages.get("tensorflow-io"))
    yield _temporary_directory()

    bindings = None
    try:
        with warnings.catch_warnings(record=True) as skipped:
            warnings.simplefilter("always", UserWarning)
            bindings = available.available()
    except Exception as error:
        yield Finding("config", "fault", _reason(error), "mend what it names, or unset TFFS_CONFIG and TFFS_SCHEMES")
    else:
        yield Finding("config", "ok", f"the schemes are {', '.join(sorted(bindings))}")
        for warning in (warning for warning in skipped if warning.category is UserWarning):
            yield Finding("plugins", "warning", str(warning.message), "mend or remove that package")
        yield from _plugins(bindings, secrets)

    if uri is not None:
        possible = tf is not None and bindings is not None
        yield _access(tf, uri, bindings or {}) if possible else Finding("access", "skipped", "mend the faults above")


def _python(packages: dict[str, str]) -> Finding:
    message = f"{platform.python_version()} at {sys.executable}, with {SDK} {version.running()}"
    if UNRELATED in packages:
        remedy = f"pip uninstall {UNRELATED}, then install {SDK} again"
        return Finding("python", "fault", f"{message} and the unrelated package `{UNRELATED}`", remedy)
    if sys.implementation.name != "cpython" or not getattr(sys, "_is_gil_enabled", lambda: True)():
        return Finding("python", "fault", message, "use CPython with the GIL, which is what TensorFlow is built for")
    return Finding("python", "ok", message)


def _tensorflow(tf: Any, packages: dict[str, str]) -> Finding:
    builds = sorted(filter(is_tensorflow, packages))
    message = f"{tf.__version__} from {' and '.join(builds) or tf.__file__}"
    if len(builds) > 1:
        remedy = "they overwrite each other's files: unless one requires the other, uninstall both and install one"
        return Finding("tensorflow", "warning", message, remedy)
    return Finding("tensorflow", "ok", message)


def _loader(tf: Any) -> Finding:
    try:
        registry.register(_PROBE, "memory")
        tf.io.write_file(f"{_PROBE}://folder/file", b"probe")
        if (content := tf.io.read_file(f"{_PROBE}://folder/file").numpy()) != b"probe":
            raise ValueError(f"a file came back as {content!r}")
    except Exception as error:
        remedy = "use a TensorFlow wheel from PyPI, with /proc mounted and glibc 2.28 or later"
        return Finding("loader", "fault", _reason(error), remedy)
    return Finding("loader", "ok", "TensorFlow wrote and read a file in memory through tffs")


def _tensorflow_io(installed: str | None) -> Finding:
    if installed is None:
        return Finding("tensorflow-io", "ok", "not installed")
    return Finding(
        "tensorflow-io",
        "warning",
        f"{installed} is installed, and whichever of it and tffs comes first takes s3, az, http and https",
        "remove `import tensorflow_io`, or import it first and register tffs under other scheme names",
    )


def _temporary_directory() -> Finding:
    try:
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(b"probe")
    except OSError as error:
        return Finding("temporary", "fault", _reason(error), "set TMPDIR to a folder with room for the largest file")
    return Finding("temporary", "ok", f"large writes spill to {tempfile.gettempdir()}")


def _plugins(bindings: dict[str, registry.Binding], secrets: Secrets) -> Iterator[Finding]:
    broken = [found for binding in bindings.values() if (found := schemes.describe(binding, secrets)).problem]
    lacking: dict[str, list[str]] = {}
    for found in broken:
        message = f"{found.scheme}:// from {found.origin}: {found.problem}"
        if found.origin == "built-in" and (extra := discovery.lacking_extra(found.scheme)):
            lacking.setdefault(extra, []).append(f"{found.scheme}://")
        elif found.origin == "built-in":
            yield Finding("plugins", "warning", message, "nothing, unless you use this scheme")
        else:
            yield Finding("plugins", "fault", message, f"mend or remove it in {found.origin}")
    if lacking:
        needs = "; ".join(f"{SDK}[{extra}] for {' '.join(names)}" for extra, names in lacking.items())
        yield Finding("extras", "ok", f"not installed, and needed only if you use them: {needs}")
    if len(broken) == sum(map(len, lacking.values())):
        yield Finding("plugins", "ok", f"each of {'the others' if lacking else 'them'} imports")


def _access(tf: Any, uri: str, bindings: dict[str, registry.Binding]) -> Finding:
    scheme = paths.scheme_of(uri)
    others = registry.taken_by_others(with_tensorflow=True)
    if scheme not in bindings and scheme not in others:
        remedy = f"install its plugin, or define [schemes.{scheme}] in the file that TFFS_CONFIG names"
        return Finding("access", "fault", f"nothing provides {scheme}://", remedy)
    try:
        if scheme not in others:
            registry.activate(bindings[scheme], with_tensorflow=True)
        if (stat := tf.io.gfile.stat(uri)).is_directory:
            seen = f"a directory with {len(tf.io.gfile.listdir(uri))} entries"
        else:
            with tf.io.gfile.GFile(uri, "rb") as file:
                file.read(1)
            seen = f"a readable file of {stat.length} bytes"
    except Exception as error:
        code = Code(error.error_code) if isinstance(error, tf.errors.OpError) else Code.UNKNOWN
        remedy = _REMEDIES.get(code, "do as the message says; TFFS_LOG=debug shows each request of your program")
        return Finding("access", "fault", f"{code.name}: {_reason(error)}", remedy)
    return Finding("access", "ok", f"{uri} is {seen}{', not through tffs' if scheme in others else ''}")


def _reason(error: Exception) -> str:
    return str(getattr(error, "message", "")) or cause_of(error)
