"""The program that loads a packed plugin before it is published: load_check.py SITE PACKAGE LIBRARY [HOST_PATH ...].

It runs under `python -I -S`, so a dependency that the plugin uses and does not declare is missing, as on the target.
"""

import importlib
import sys
from importlib import metadata


class _HostTensorFlow:
    """An import hook that adds this machine's packages if a plugin imports TensorFlow, which the target will have."""

    def __init__(self, host_path: tuple[str, ...]) -> None:
        self._host_path = host_path

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "tensorflow":
            sys.path += [entry for entry in self._host_path if entry not in sys.path]


def main(site: str, package: str, library: str, *host_path: str) -> None:
    sys.path.append(site)
    importlib.import_module("site").addsitedir(site)
    sys.meta_path.insert(0, _HostTensorFlow(host_path))

    from tffs import Filesystem, ObjectStore
    from tffs.host import embedded
    from tffs.schemes import discovery

    for point in metadata.distribution(package).entry_points.select(group=discovery.GROUP):
        try:
            plugin = point.load()
        except ModuleNotFoundError as error:
            sys.exit(f"{point.value} does not import: {error}; is it in the wheel, or among the dependencies?")
        if not callable(plugin) or (isinstance(plugin, type) and not issubclass(plugin, Filesystem | ObjectStore)):
            sys.exit(f"{point.value} must be a subclass of tffs.Filesystem or tffs.ObjectStore, or a factory of one")
    if library:
        embedded.rehearse(library)


if __name__ == "__main__":
    main(*sys.argv[1:])
