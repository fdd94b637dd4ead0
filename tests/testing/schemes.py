"""For `--import`: registers the sound plugins and the broken ones."""

import tffs
from tests.testing import broken_plugins, sound_plugins, sound_stores
from tests.testing.faults import all_faults

tffs.register("bare", sound_plugins.Bare)
tffs.register("cloud", sound_plugins.Cloud)
tffs.register("database", sound_stores.Database)
tffs.register("dataset", sound_stores.Dataset)
tffs.register("slowend", sound_stores.DatasetWithASlowEnd)
tffs.register("disk", sound_stores.Disk)
tffs.register("folders", sound_plugins.Folders)
tffs.register("networked", sound_plugins.Networked)
tffs.register("patient", sound_plugins.Patient)
tffs.register("unversioned", sound_plugins.Unversioned)
tffs.register("raw", broken_plugins.Raw().tables())
for scheme, (plugin, *_) in all_faults().items():
    tffs.register(scheme, plugin().tables() if issubclass(plugin, broken_plugins.Raw) else plugin)
