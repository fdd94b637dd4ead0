"""For `--import`: registers the sound plugins and the broken ones."""

import tffs
from tests.testing import broken_plugins, fragile_plugins, sound_plugins  # noqa: F401 (they fill FAULTS)
from tests.testing.faults import FAULTS

tffs.register("bare", sound_plugins.Bare)
tffs.register("cloud", sound_plugins.Cloud)
tffs.register("folders", sound_plugins.Folders)
tffs.register("networked", sound_plugins.Networked)
tffs.register("patient", sound_plugins.Patient)
tffs.register("unversioned", sound_plugins.Unversioned)
tffs.register("raw", broken_plugins.Raw().tables())
for scheme, (plugin, *_) in FAULTS.items():
    tffs.register(scheme, plugin().tables() if issubclass(plugin, broken_plugins.Raw) else plugin)
