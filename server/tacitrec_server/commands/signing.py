"""`resign` and `keys rotate`."""

import argparse

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._site import add_site_options, passphrase
from tacitrec_server.console.text import say
from tacitrec_shared.format.site import ROLES


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("resign", help="keep the site from expiring; run it daily")
    add_site_options(parser)
    parser.add_argument("--days", type=float, help="how long the site lasts, from now on (as before)")
    parser.set_defaults(run=run_resign)

    keys = subparsers.add_parser("keys", help="replace the signing keys")
    parser = keys.add_subparsers(required=True, metavar="ACTION").add_parser("rotate", help="replace keys")
    add_site_options(parser)
    parser.add_argument("--role", action="append", choices=ROLES, help="a role to rotate (all four)")
    parser.set_defaults(run=run_rotate)


def run_resign(args: argparse.Namespace) -> None:
    from tacitrec_server.release import resign

    expires = resign(args.site, args.keys, days=args.days, passphrase=passphrase(args), progress=say)
    print(f"The site is signed until {expires:%Y-%m-%d %H:%M} UTC.")


def run_rotate(args: argparse.Namespace) -> None:
    from tacitrec_server.release import rotate_keys

    roles = args.role or ROLES
    version = rotate_keys(args.site, args.keys, roles=roles, passphrase=passphrase(args), progress=say)
    print(f"New keys for {', '.join(roles)}. The root is at version {version}, and installed apps follow it.")
    print("Back the keys up, give the scheduler its new ones, and ship the new root.json with your next app.")
