"""`tffs new`: make a plugin project from the templates."""

import argparse
import re
import tempfile
from pathlib import Path
from string import Template

from tffs.deploy import output, version
from tffs.deploy.pack.wheels import SDK, sdk_wheel
from tffs.errors import CommandError
from tffs.schemes import discovery, registry

_TEMPLATES = Path(__file__).with_name("templates")
_FILES = {
    "pyproject.toml.in": "pyproject.toml",
    "README.md.in": "README.md",
    "gitignore.in": ".gitignore",
    "workflow.yml.in": ".github/workflows/test.yml",
    "plugin.py.in": "$module/__init__.py",
    "test_compliance.py.in": "tests/test_compliance.py",
}
_TENSORFLOWS_OWN = ("file", "gs", "ram")


def run(arguments: argparse.Namespace) -> int:
    scheme: str = arguments.name
    names, folder = _names(scheme), Path(scheme)
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise CommandError(f"{folder} exists and is not an empty folder; move it, or choose another name")
        with tempfile.TemporaryDirectory() as work:
            for template, path in _FILES.items():
                file = Path(work, Template(path).substitute(names))
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(Template((_TEMPLATES / template).read_text()).substitute(names))
            # The project's CI must install tffs, and cannot get it from PyPI.
            (vendor := Path(work, "vendor")).mkdir()
            sdk_wheel(vendor)
            output.publish(Path(work), folder, [])
    except OSError as error:
        raise CommandError(f"cannot make {folder}: {error.strerror}") from error
    print(f"Made {folder}/, with the plugin in {folder}/{names['module']}/__init__.py. Next:")
    print(f"    pip install -e './{folder}[test]'\n    pytest {folder}")
    return 0


def _names(scheme: str) -> dict[str, str]:
    try:
        registry.check_scheme(scheme)
    except ValueError as error:
        raise CommandError(str(error)) from error
    words = re.findall(r"[^.]+", scheme)
    package = "-".join(["tffs", *words]).lower()
    built_in = [name for name, point in discovery.installed().items() if discovery.is_built_in(point)]
    if scheme in _TENSORFLOWS_OWN:
        raise CommandError(f"{scheme}:// belongs to TensorFlow; choose another name")
    if scheme in built_in or package in (SDK, "tffs-autoload"):
        raise CommandError(f"tffs itself uses the name {scheme}; choose another")
    return {
        "scheme": scheme,
        "package": package,
        "module": package.replace("-", "_"),
        "class": "".join(word[0].upper() + word[1:] for word in words) + "Store",
        "variable": "_".join([*words, "database"]).upper(),
        "tffs_version": version.series(),
    }
