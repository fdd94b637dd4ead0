"""A package index on loopback that records what it is asked, and made-up wheels and projects to go with it."""

import contextlib
import functools
import http.server
import os
import shutil
import threading
import zipfile

from packaging.utils import parse_wheel_filename

_BACKEND = """
import glob, shutil

def build_wheel(folder, config_settings=None, metadata_directory=None):
    (wheel,) = glob.glob("*.whl")
    shutil.copy(wheel, folder)
    return wheel
"""


class Index(http.server.ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.folder, self.asked = folder, set()
        self.env = {
            "PIP_INDEX_URL": f"http://127.0.0.1:{self.server_address[1]}/",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_FIND_LINKS": "",
        }

    def add(self, wheel):
        project = self.folder / parse_wheel_filename(wheel.name)[0]
        project.mkdir(exist_ok=True)
        shutil.copy(wheel, project)


class _Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.asked.add(self.path.split("/")[1])
        super().do_GET()


@contextlib.contextmanager
def serving(folder):
    with Index(folder) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        yield index
        index.shutdown()


def wheel(folder, name, *, version="1.0", requires=(), tag="py3-none-any", source="", entry_points="", python=">=3"):
    path = folder / f"{name}-{version}-{tag}.whl"
    headers = [
        f"Name: {name}",
        f"Version: {version}",
        f"Requires-Python: {python}",
        *(f"Requires-Dist: {r}" for r in requires),
    ]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(["Metadata-Version: 2.1", *headers, ""]))
        archive.writestr(
            f"{name}-{version}.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
        )
        archive.writestr(f"{name}-{version}.dist-info/entry_points.txt", f"[tffs.schemes]\n{entry_points}\n")
        archive.writestr(f"{name}-{version}.dist-info/RECORD", "")
    return path


def project(folder, name="quick", *, entry_points="quick = tffs.plugins.memory:Memory", **contents):
    """A project that builds in a moment, since its backend only hands over a finished wheel."""
    folder.mkdir()
    wheel(folder, name, entry_points=entry_points, **contents)
    (folder / "backend.py").write_text(_BACKEND)
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    return folder
