"""`tacitrec quality`: which items are good, whatever their popularity, and which raters act together."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._reading import (
    add_config_argument,
    add_reading_arguments,
    given_config,
    reading_options,
)
from tacitrec_server.commands._training import add_ring_defence_argument
from tacitrec_server.console.text import plain, say, table
from tacitrec_server.errors import InputError

if TYPE_CHECKING:
    from tacitrec_server.data.events import Events
    from tacitrec_server.quality.assess import Assessment

_SHOWN = 5


def register(subparsers: Subparsers) -> None:
    summary = "estimate each item's quality apart from its popularity, and weigh the raters"
    parser = subparsers.add_parser("quality", help=summary, description=summary)
    parser.add_argument("events", type=Path, metavar="EVENTS", help="a file, or a folder of Parquet files")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write")
    add_config_argument(parser, "its actions and ring_defence are used")
    add_ring_defence_argument(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from tacitrec_server.data.read_events import read_events
    from tacitrec_server.quality.assess import assess
    from tacitrec_server.quality.report import holds_other_files, write_report

    if other := holds_other_files(args.out):
        raise InputError(
            f"{other}: this is not from tacitrec quality, and would be replaced. Choose another --out"
        )
    config = given_config(args, "ring_defence")
    events = read_events(args.events, reading_options(args, config), say)
    found = assess(events, say, ring_defence=config.ring_defence)
    write_report(args.out, events, found)
    _show(events, found)
    print(plain(f"Wrote {args.out / 'items.csv'} and {args.out / 'raters.csv'}"))
    if found.rings:
        print(plain(f"To train with one account of each ring, pass --forget {args.out / 'rings.txt'}"))


def _show(events: "Events", found: "Assessment") -> None:
    rows = [
        (
            events.item_ids[item],
            found.count[item],
            f"{found.mean[item]:.2f}" if found.stars else "-",
            f"{found.quality[item]:.2f}",
        )
        for item in (-found.quality).argsort(kind="stable")[:_SHOWN]
    ]
    print(table(("best items", "count", "mean", "quality"), rows), end="\n\n")
    for number, ring in enumerate(found.rings[:_SHOWN], 1):
        targets = ", ".join(events.item_ids[item] for item in ring.targets[:_SHOWN])
        more = f" and {len(ring.targets) - _SHOWN:,} more" if len(ring.targets) > _SHOWN else ""
        what = f"act together on {targets}{more}" if targets else "are copies"
        print(plain(f"Ring {number}: {len(ring.members):,} accounts {what}. Here they share one vote."))
    print(f"{(found.weight == 1).sum():,} of {len(found.weight):,} raters have a full vote.")
    if len(found.panel):
        print(f"The panel has {len(found.panel)} objective raters.")
    elif found.stars:
        print("There is no panel: too few raters have rated enough well-known items.")
    if found.stability is not None:
        print(f"Objectivity agrees between two halves of the items with a Spearman of {found.stability:.2f}.")
