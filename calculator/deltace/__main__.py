"""`python -m deltace` is the `deltace` command."""

import sys

from deltace.cli import main

sys.exit(main())
