"""The options that the release commands share."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path


def add_site_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--site", type=Path, required=True, metavar="DIR", help="the folder that is served")
    parser.add_argument(
        "--keys", type=Path, required=True, metavar="DIR", help="the private keys, outside the site"
    )
    parser.add_argument(
        "--passphrase-file",
        type=Path,
        metavar="FILE",
        help="holds the keys' passphrase (or set TACITREC_PASSPHRASE)",
    )


def given_passphrase(args: argparse.Namespace) -> str | None:
    """Never an option's own value, which other users of the machine could read."""
    if args.passphrase_file is None:
        return os.environ.get("TACITREC_PASSPHRASE") or None
    from tacitrec_server.release.keys import read_passphrase

    return read_passphrase(args.passphrase_file)


def passphrase(args: argparse.Namespace) -> str | Callable[[], str] | None:
    """The one given or, at a terminal, a way to ask for it."""

    def ask() -> str:
        import getpass

        try:
            return getpass.getpass("Passphrase for the keys: ")
        except EOFError:
            return ""

    return given_passphrase(args) or (ask if sys.stdin and sys.stdin.isatty() else None)


def print_spending(site: Path) -> None:
    """The site's total privacy budget, if it has had a private release or has a ceiling."""
    from tacitrec_server.release.listing import spending

    for line in spending(site).in_words():
        print(line)
