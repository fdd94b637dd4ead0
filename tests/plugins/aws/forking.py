"""Fork two children after a request. One leaves the plugin alone, one uses it, and both exit through finalization."""

import gc
import os
import sys
import warnings

from tffs.plugins.s3 import S3

warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12 warns of a fork in a process with threads.
plugin, path = S3(), sys.argv[1]
plugin.stat(path)
codes = []
for uses_plugin in (False, True):
    if not os.fork():
        code = plugin.stat(path).size if uses_plugin else 0
        gc.collect()
        sys.exit(code)
    codes.append(os.waitstatus_to_exitcode(os.wait()[1]))
print(*codes, plugin.stat(path).size)
