"""`python -m tacitrec_server`, which is how torchrun starts a command."""

import sys

from tacitrec_server.commands._main import main

sys.exit(main())
