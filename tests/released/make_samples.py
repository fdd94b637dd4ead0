"""How samples/ was made: `python -m tests.released.make_samples FOLDER`, on Python 3.13.

It installs each release from git into a new environment in FOLDER and has it write the formats that it added. The
samples stand for what users have stored, so never make them again to get a test to pass.
"""

import json
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

from tests.deploy.commands import call, empty_environment, pip_install, site_of, tffs
from tests.plugins.servers import azurite
from tests.released.stores import HERE, SAMPLES, Stores
from tests.support import environment, s3_servers
from tests.support.processes import CHECKOUT

# The released tffs and its dependencies are left out of each packed folder, and so is the compiled library.
KEPT = {
    "wheeled": ("wheel", ["manifest.json", "tffs_wheeled-*.whl"]),
    "bundled": ("bundle", ["manifest.json", "requirements.txt", "wheels/tffs_bundled-*.whl"]),
    "library": ("so", ["manifest.json", "boot.py", "shim.c", "site/tffs_library*/*", "site/tffs_sdk-*/*"]),
}


def install_release(folder, commit):
    folder.mkdir()
    call("git", "archive", "--output", folder / "release.zip", commit, cwd=CHECKOUT)
    python = empty_environment(folder / "environment")
    pip_install(python, "--no-deps", folder / "release.zip")
    (site_of(python) / "outer.pth").write_text(sysconfig.get_path("purelib"))
    return python


def pack_plugins(python, folder):
    for name, (format, patterns) in KEPT.items():
        result = folder / format
        tffs("new", name, python=python, cwd=folder)
        tffs("pack", name, "--format", format, "-o", result, python=python, cwd=folder)
        shutil.copy(site_of(python) / "tffs/deploy/shim/shim.c", result)
        with zipfile.ZipFile(SAMPLES / f"packed-{format}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(path for pattern in patterns for path in result.glob(pattern) if path.is_file()):
                archive.write(path, path.relative_to(result))


def make_objects_and_packed_plugins(folder):
    python = install_release(folder, "d564dc5")
    pack_plugins(python, folder)
    tffs("autoload", "on", python=python)
    shutil.copy(site_of(python) / "tffs_autoload.pth", SAMPLES)
    with s3_servers.moto() as s3, azurite() as azure:
        stores = Stores(s3, azure, folder)
        call(python, HERE / "sample_tree.py", "write", stores.flat_file, env=stores.env)
        (SAMPLES / "objects.json").write_text(json.dumps(stores.dump(), indent=2, sort_keys=True) + "\n")


def make_cache_and_unfinished_saves(folder):
    call(install_release(folder, "d38c287"), HERE / "sample_jobs.py", "leave", folder / "left", cwd=folder)
    shutil.make_archive(SAMPLES / "left-by-jobs", "gztar", folder / "left")


if __name__ == "__main__":
    environment.isolate()
    make_objects_and_packed_plugins(Path(sys.argv[1], "first").resolve())
    make_cache_and_unfinished_saves(Path(sys.argv[1], "second").resolve())
