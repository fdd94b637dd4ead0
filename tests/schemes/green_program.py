"""Registers a remote and a local plugin, in a process whose threads have been replaced by green ones."""

import tffs
from tests.core.stores import Plain
from tffs.host.ffi import loader

loader.is_wanted = False
try:
    tffs.register("far", Plain)
except tffs.RegistrationError as error:
    print(error)
tffs.register("near", "memory")
tffs.filesystem("near").pipe_file("f", b"data")
print(tffs.filesystem("near").cat_file("f"))
