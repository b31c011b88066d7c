"""`init`, `publish`, `rollback`, `repair` and `releases`."""

import argparse
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._site import add_site_options, given_passphrase, passphrase, print_spending
from tacitrec_server.console.text import plain, say, table

if TYPE_CHECKING:
    from tacitrec_server.release import SiteRelease


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("init", help="make signing keys and an empty site")
    add_site_options(parser)
    parser.add_argument("--days", type=float, default=7, help="how long the site lasts unless re-signed (7)")
    parser.set_defaults(run=run_init)

    parser = subparsers.add_parser("publish", help="sign a bundle into the site, as a new release")
    parser.add_argument("bundle", type=Path, metavar="BUNDLE")
    add_site_options(parser)
    parser.add_argument(
        "--rollout",
        type=float,
        default=100,
        metavar="PERCENT",
        help="the percentage of devices that get it (100)",
    )
    parser.add_argument(
        "--ceiling",
        type=float,
        metavar="E",
        help="from now on, the most epsilon that anyone may pay in 365 days; inf lifts it (8)",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="refuse a bundle with under half of the live one's learned items, contributors or catalog, "
        "which otherwise gets a warning",
    )
    parser.set_defaults(run=run_publish)

    parser = subparsers.add_parser("rollback", help="release an earlier bundle again")
    add_site_options(parser)
    parser.add_argument("--to", type=int, metavar="RELEASE", help="the release's number (the last good one)")
    parser.set_defaults(run=run_rollback)

    parser = subparsers.add_parser("repair", help="repair a site that was restored, damaged or lost")
    add_site_options(parser)
    parser.add_argument(
        "--root", type=Path, metavar="FILE", help="an app's root.json, if the command asks for it"
    )
    parser.set_defaults(run=run_repair)

    parser = subparsers.add_parser("releases", help="list the releases that the site holds")
    parser.add_argument("--site", type=Path, required=True, metavar="DIR")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run_releases)


def run_init(args: argparse.Namespace) -> None:
    from tacitrec_server.release import init

    secret = given_passphrase(args)
    root = init(args.site, args.keys, passphrase=secret, days=args.days)
    print(plain(f"Ship {root} inside your app, as its trusted root."))
    print(
        plain(
            f"The keys in {args.keys} are {'encrypted' if secret else 'not encrypted'}. Back that folder up."
        )
    )


def run_publish(args: argparse.Namespace) -> None:
    from tacitrec_server.release import publish

    limits = {"rollout": args.rollout, "ceiling": args.ceiling, "strict": args.strict}
    _report(publish(args.bundle, args.site, args.keys, **limits, passphrase=passphrase(args), progress=say))
    print_spending(args.site)


def run_rollback(args: argparse.Namespace) -> None:
    from tacitrec_server.release import rollback

    _report(rollback(args.site, args.keys, to=args.to, passphrase=passphrase(args), progress=say))


def run_releases(args: argparse.Namespace) -> None:
    from tacitrec_server.release import expiry, releases
    from tacitrec_server.release.listing import problems, spending
    from tacitrec_server.release.spending import CEILING

    if args.json:
        spent, held = spending(args.site), releases(args.site)
        listing = {
            "releases": [vars(each) | {"state": each.state} for each in held],
            "expires": min(expiry(args.site).values()),
            "delta": spent.delta,
            "unprotected": spent.unprotected,
            "epsilon": spent.epsilon,
            "ceiling": None if spent.ceiling == math.inf else spent.ceiling or CEILING,
            "problems": problems(args.site),
        }
        print(json.dumps(listing, indent=2, default=lambda each: getattr(each, "isoformat", each.__str__)()))
        return
    rows = [
        (each.number, each.bundle_id, each.catalog_version, f"{each.published:%Y-%m-%d %H:%M}", each.state)
        for each in releases(args.site)
    ]
    print(table(("release", "bundle", "catalog", "published (UTC)", "state"), rows))
    print(f"The site is signed until {min(expiry(args.site).values()):%Y-%m-%d %H:%M} UTC.")
    print_spending(args.site)
    for problem in problems(args.site):
        say(f"Warning: {problem}.")


def run_repair(args: argparse.Namespace) -> None:
    from tacitrec_server.release import repair

    held = repair(args.site, args.keys, root=args.root, passphrase=passphrase(args), progress=say)
    live = " and ".join(f"release {each.number}" for each in held if each.live)
    print(
        "The site is mended. " + (f"Devices get {live}." if live else "It has no live release: publish one.")
    )


def _report(release: "SiteRelease") -> None:
    print(f"Release {release.number}: bundle {release.bundle_id}, to {release.rollout:g}% of devices.")
    print(f"Run `tacitrec resign` before {release.expires:%Y-%m-%d %H:%M} UTC.")
