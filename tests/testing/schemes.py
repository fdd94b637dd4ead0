"""For `--import`: registers the sound plugins and the broken ones."""

import tffs
from tests.testing import broken_plugins, sound_plugins

tffs.register("bare", sound_plugins.Bare)
tffs.register("cloud", sound_plugins.Cloud)
tffs.register("folders", sound_plugins.Folders)
tffs.register("raw", broken_plugins.Raw().tables())
broken_plugins.register_all()
