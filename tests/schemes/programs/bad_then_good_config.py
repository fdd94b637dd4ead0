"""Imports `tffs.auto` with a bad config file, mends the file, registers one of its schemes, and imports it again."""

# ruff: noqa: E402 - the order of the imports is what is tested.

import pathlib
import sys

import tffs
import tffs.schemes.registry

tffs.host.ffi.loader.is_wanted = False
try:
    import tffs.auto
except tffs.RegistrationError:
    print(list(tffs.schemes.registry.tables))
path = pathlib.Path(sys.argv[1])
path.write_text(path.read_text().replace("nonesuch", "memory"))
tffs.register("second", "local")
import tffs.auto

print([tffs.schemes.registry.bindings[name].origin for name in ("lake", "second", "az", "https", "webhdfs")])
