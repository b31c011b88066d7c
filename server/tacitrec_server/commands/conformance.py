"""`tacitrec conformance`. The generator is for porters, so a checkout has it and the wheel does not."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.errors import InputError

TOOLS = Path(__file__).resolve().parents[3] / "tools"


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("conformance", help="write the cases that a port of the SDK must pass")
    parser.add_argument("bundle", type=Path, metavar="BUNDLE")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--out", type=Path, metavar="FILE", help="the JSON file to write (stdout)")
    what.add_argument("--check", type=Path, metavar="FILE", help="run the Python SDK against a case file")
    parser.add_argument(
        "--backend", choices=("numpy", "onnxruntime"), default="numpy", help="the Python SDK's backend"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the seed for the cases")
    parser.add_argument(
        "--without", action="append", default=[], metavar="PART", help="leave this part out; may be repeated"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if not (TOOLS / "conformance" / "command.py").is_file():
        raise InputError(
            "the conformance cases are written by tools/conformance, which only a source checkout has. "
            "Install one with `pip install -e .`, and run this command again"
        )
    if str(TOOLS) not in sys.path:
        sys.path.append(str(TOOLS))
    status: int = import_module("conformance.command").run(args)
    return status
