"""`tffs autoload`: what `tffs run` does for one command, for every Python process of this environment."""

import argparse
import sysconfig
from pathlib import Path

from tffs.deploy.run import STARTUP
from tffs.errors import CommandError

# The file stays behind when tffs is uninstalled, and must then do nothing.
_IMPORT = r'import sys; exec("try: import tffs_autoload\nexcept ImportError: pass")'


def run(arguments: argparse.Namespace) -> int:
    site = Path(sysconfig.get_path("purelib")).resolve()
    file = site / "tffs_autoload.pth"
    # A relative path survives the copying of an environment into an image.
    startup = STARTUP.relative_to(site) if STARTUP.is_relative_to(site) else STARTUP
    try:
        if arguments.state == "on":
            file.write_text(f"{startup}\n{_IMPORT}\n")
            print(f"Wrote {file}: `import tensorflow` now registers the schemes.")
        else:
            file.unlink(missing_ok=True)
            print(f"{file} is gone: programs need `import tffs.auto` or `tffs run`.")
    except OSError as error:
        raise CommandError(f"cannot change {file}: {error.strerror}; `tffs run` needs no such right") from error
    return 0
