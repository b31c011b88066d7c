"""One module per command or family of commands. Each parses, calls one library function and prints."""

import argparse
from typing import TypeAlias

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
