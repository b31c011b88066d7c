"""`python -m tacitrec_server`, which is how torchrun starts a command."""

import sys

from tacitrec_server.cli import main

sys.exit(main())
