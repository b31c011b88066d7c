"""`catalog`."""

import argparse
import gc
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._reading import add_reading_arguments, reading_options
from tacitrec_server.commands._site import add_site_options, passphrase, print_spending
from tacitrec_server.console.text import say
from tacitrec_server.errors import InputError


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("catalog", help="change items, promotions or trends, without retraining")
    add = parser.add_argument
    add(
        "items",
        nargs="?",
        type=Path,
        metavar="ITEMS",
        help="new or changed items; empty cells change nothing",
    )
    add_site_options(parser)
    add(
        "--whole",
        action="store_true",
        help="ITEMS is the whole catalog: hide the rest, and clear empty cells",
    )
    for name, meaning in (
        ("withdraw", "hide an item, in later releases too"),
        ("restore", "undo --withdraw"),
    ):
        add(f"--{name}", action="append", default=[], metavar="ID", help=f"{meaning}; may be repeated")
        add(f"--{name}-file", type=Path, metavar="FILE", help=f"{name} the ids in this file")
    add(
        "--promotions", type=Path, metavar="FILE", help="pins and boosts, in TOML; they replace the last ones"
    )
    add(
        "--events",
        action="append",
        type=Path,
        metavar="RECENT",
        help="recent events, a file or a folder, to refresh what is trending; may be repeated",
    )
    add("--forget", type=Path, metavar="USERS", help="a file of the user ids to leave out of --events")
    add("--epsilon", type=float, metavar="E", help="the budget that --events spends (paced, and at most 1)")
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    gc.disable()  # a million rows make no cycles, and searching them for one takes a fifth of the time
    try:
        _change(args)
    finally:
        gc.enable()


def _change(args: argparse.Namespace) -> None:
    from tacitrec_server.release import read_promotions, update_catalog

    lists = args.withdraw, args.withdraw_file, args.restore, args.restore_file
    if not any((args.items, args.events, args.promotions, *lists)):
        raise InputError(
            "there is nothing to change: give an items file, --events, --promotions, --withdraw or --restore"
        )
    if not args.events and (args.forget or args.epsilon is not None):
        raise InputError("--forget and --epsilon apply to --events. A change of items reads nobody's events")
    promotions = read_promotions(args.promotions) if args.promotions else None
    options, items, secret = reading_options(args), None, passphrase(args)

    drafts: set[str] = set()

    def listed(path: Path) -> list[str]:
        from tacitrec_server.data.table import read_ids  # DuckDB is slow to import, and one id needs no file

        return read_ids(path, options, say)

    if args.items:
        from tacitrec_server.release.changes_file import read_changes

        items, drafts = read_changes(args.items, args.site, options, say)
    change = update_catalog(
        args.site,
        args.keys,
        items,
        whole=args.whole,
        hide=drafts,
        withdraw=args.withdraw + (listed(args.withdraw_file) if args.withdraw_file else []),
        restore=args.restore + (listed(args.restore_file) if args.restore_file else []),
        promotions=promotions,
        passphrase=secret,
        progress=say,
    )
    print(
        f"Catalog version {change.version}: {change.added:,} added, {change.changed:,} changed, "
        f"{change.withdrawn:,} withdrawn, {change.restored:,} restored. The update has {change.size:,} bytes."
    )
    if promotions is not None:
        print(f"Promotions that are signed: {len(promotions):,}.")
    if args.events:
        from tacitrec_server.nightly.refresh import read_recent, refresh_trends

        events = read_recent(args.events, args.site, options, say)
        forget = listed(args.forget) if args.forget else ()
        as_of = refresh_trends(
            args.site, args.keys, events, forget=forget, epsilon=args.epsilon, passphrase=secret, progress=say
        )
        if as_of:
            print(f"The trends now run to {as_of:%Y-%m-%d %H:%M} UTC.")
        print_spending(args.site)
