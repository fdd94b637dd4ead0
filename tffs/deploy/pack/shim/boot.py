"""What the shared library in this folder runs: put the packed packages on the path, and hand over to tffs."""

import os
import site
import sys


def load(info_address: int, owns_python: bool) -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    packages = os.path.join(folder, "site")
    if packages not in sys.path:
        # After the program's own modules and the standard library, and before other installed versions.
        installed = (index for index, entry in enumerate(sys.path) if str(entry).endswith("-packages"))
        sys.path.insert(next(installed, len(sys.path)), packages)
        site.addsitedir(packages)

    # If the process has already imported a tffs, of whatever release, that one serves this folder too.
    from tffs.host.embedded import init_plugin

    init_plugin(folder, info_address, bool(owns_python))
