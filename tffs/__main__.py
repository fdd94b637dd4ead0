"""`python -m tffs`, the same as the `tffs` command."""

import sys

from tffs.cli import main

sys.exit(main())
