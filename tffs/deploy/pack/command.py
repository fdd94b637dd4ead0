"""`tffs pack`: turn a plugin project into wheels, an offline bundle, or a folder with a shared library."""

import argparse
import shlex
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tffs.deploy import output
from tffs.deploy.pack import dependencies, library, pip, target
from tffs.deploy.pack.wheels import SDK, Wheel, sdk_wheel
from tffs.errors import CommandError
from tffs.schemes import manifest, registry
from tffs.schemes.discovery import GROUP

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_REQUIREMENTS = """\
# Install with no network: pip install --no-deps -r requirements.txt
--no-index
--find-links wheels
--require-hashes
"""


def run(arguments: argparse.Namespace) -> int:
    format, folder = arguments.format, arguments.output
    if format != "bundle" and (arguments.python_version or arguments.platform):
        raise CommandError("--python-version and --platform go only with --format bundle")
    goal = target.choose(arguments.python_version, arguments.platform)
    # Ending by an exception lets the temporary files be removed.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _check_project(arguments.project)
        output.replaceable(folder, format)
        if format == "so":
            library.check_tools()
        with tempfile.TemporaryDirectory(prefix="tffs-pack-") as work:
            packed, result = _build(arguments.project, format, goal, Path(work))
            output.publish(result, folder, output.replaceable(folder, format, packed.name))
    except OSError as error:
        raise CommandError(str(error)) from error
    finally:
        signal.signal(signal.SIGTERM, previous)
    print(_summary(packed, folder, goal))
    return 0


def _check_project(project: Path) -> None:
    file = project / "pyproject.toml"
    if not file.is_file():
        if (project / "setup.py").is_file():
            return
        raise CommandError(f"{project} has no pyproject.toml; name a plugin's folder, such as `tffs new` makes")
    try:
        requires = tomllib.loads(file.read_text("utf-8")).get("build-system", {}).get("requires", [])
        names = {canonicalize_name(Requirement(line).name) for line in requires}
    except (ValueError, TypeError, AttributeError, InvalidRequirement) as error:
        raise CommandError(f"{file} is not valid: {error}") from error
    if names & {SDK, dependencies.UNRELATED}:
        raise CommandError(f"{file} has tffs in build-system.requires, so pip would ask an index for it; remove it")


def _build(project: Path, format: str, goal: target.Target, work: Path) -> tuple[manifest.Manifest, Path]:
    """Build the result in `work`. Every format starts as a bundle, which is installed to check that it loads."""
    bundle, site, result = work / "bundle", work / "result" / library.SITE, work / "result"
    plugin, sdk = _build_plugin(project, goal, work / "plugin"), sdk_wheel(work)
    wheels = dependencies.collect(plugin, sdk, goal, work)
    contents = {
        "wheel": [plugin.path.name, sdk.path.name],
        "bundle": ["requirements.txt", "wheels"],
        "so": [library.file_name(plugin.name), library.BOOT, library.SITE],
    }[format]
    runs_anywhere = format == "wheel" and plugin.is_pure
    # For a wheel the manifest names no Python, because the wheel's own tags say which versions can install it.
    packed = manifest.Manifest(
        format=format,
        name=plugin.name,
        version=str(plugin.version),
        schemes=plugin.schemes,
        tffs=str(sdk.version),
        python=None if format == "wheel" else goal.python,
        platform=None if runs_anywhere else goal.platform,
        contents=[*contents, manifest.IN_FOLDER],
    )
    plugin.add_metadata(manifest.IN_WHEEL, packed.text())

    (bundle / "wheels").mkdir(parents=True)
    for wheel in wheels:
        shutil.copy(wheel.path, bundle / "wheels")
    (bundle / "requirements.txt").write_text(_REQUIREMENTS + "".join(f"{wheel.pin()}\n" for wheel in wheels))
    if goal.is_like_this:
        _install(bundle, site, compiled=format == "so")

    if format == "so":
        library.build(result / contents[0])
    elif format == "bundle":
        result = bundle
    else:
        result = work / "wheels"
        result.mkdir()
        for wheel in (plugin, sdk):
            shutil.copy(wheel.path, result)
    (result / manifest.IN_FOLDER).write_text(packed.text())
    if goal.is_like_this:
        _try_loading(site, plugin, result / contents[0] if format == "so" else None)
    return packed, result


def _build_plugin(project: Path, goal: target.Target, folder: Path) -> Wheel:
    # The target's Python is checked below; this one may be outside the project's range.
    options = ["--no-deps", "--ignore-requires-python", f"--wheel-dir={folder}"]
    pip.pip(f"{project} does not build", "wheel", *options, project.resolve().as_uri())
    (plugin,) = map(Wheel, folder.glob("*.whl"))
    if plugin.name in (SDK, dependencies.UNRELATED):
        raise CommandError(f"a plugin cannot be named {plugin.name}; change `name` in pyproject.toml")
    if not plugin.schemes:
        raise CommandError(
            f'{plugin.name} declares no scheme; add NAME = "module:Class" under [project.entry-points."{GROUP}"]'
        )
    for scheme in plugin.schemes:
        try:
            registry.check_scheme(scheme)
        except ValueError as error:
            raise CommandError(str(error)) from error
    if not SpecifierSet(plugin.requires_python).contains(goal.full_python, prereleases=True):
        raise CommandError(f"{plugin.name} requires Python {plugin.requires_python}, and the target is {goal.python}")
    if not plugin.is_pure and not goal.is_like_this:
        raise CommandError(f"{plugin.name} has compiled code, so pack it on the target's Python and platform")
    return plugin


def _install(bundle: Path, site: Path, compiled: bool) -> None:
    options = ["--isolated", "--no-deps", "--no-user", "--compile" if compiled else "--no-compile", f"--target={site}"]
    pip.pip("the result does not install", "install", *options, "-r", bundle / "requirements.txt")
    shutil.rmtree(site / "bin", ignore_errors=True)  # Its scripts name this machine's interpreter.


def _try_loading(site: Path, plugin: Wheel, shared_library: Path | None) -> None:
    script = site / "tffs" / "deploy" / "pack" / "load_check.py"
    command: list[pip.Word] = [sys.executable, "-I", "-S", "-B", script, site, plugin.name, shared_library or ""]
    pip.call("the result does not load", [*command, *filter(None, sys.path)])


def _summary(packed: manifest.Manifest, folder: Path, goal: target.Target) -> str:
    schemes = ", ".join(f"{scheme}://" for scheme in packed.schemes)
    paths = [str(folder / name) for name in packed.contents]
    use = {
        "wheel": f"pip install {shlex.join(paths[:2])}",
        "bundle": f"pip install --no-deps -r {shlex.quote(paths[0])}",
        "so": f"tf.experimental.register_filesystem_plugin({str(Path(paths[0]).absolute())!r})",
    }[packed.format]
    made_for = "" if packed.python is None else f" for Python {packed.python} on {packed.platform}"
    tried = "It loads here." if goal.is_like_this else "It is for another machine, so it was not loaded."
    return f"Packed {schemes} into {folder}{made_for}. {tried} To use it:\n    {use}"
