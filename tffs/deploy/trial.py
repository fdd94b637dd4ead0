"""The program that loads a packed plugin before it is published: trial.py SITE PACKAGE LIBRARY [HOST_PATH ...].

It runs under `python -I -S`, so a dependency that the plugin uses and does not declare is missing, as on the target.
"""

import importlib
import sys
from importlib import metadata


def main(site: str, package: str, library: str, *host_path: str) -> None:
    sys.path.append(site)
    importlib.import_module("site").addsitedir(site)

    from tffs import Filesystem, ObjectStore, discovery
    from tffs.host import embedded

    for point in metadata.distribution(package).entry_points.select(group=discovery.GROUP):
        try:
            plugin = point.load()
        except ModuleNotFoundError as error:
            if error.name != "tensorflow":
                sys.exit(f"{point.value} does not import: {error}; is it in the wheel, or among the dependencies?")
            sys.path += host_path  # The target brings its own TensorFlow.
            plugin = point.load()
        if not callable(plugin) or (isinstance(plugin, type) and not issubclass(plugin, Filesystem | ObjectStore)):
            sys.exit(f"{point.value} must be a subclass of tffs.Filesystem or tffs.ObjectStore, or a factory of one")
    if library:
        embedded.rehearse(library)


if __name__ == "__main__":
    main(*sys.argv[1:])
