"""`tacitrec recommend`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from tacitrec import MODES, Bundle, Event, Ranker
from tacitrec_server.commands import Subparsers
from tacitrec_server.console.text import say, table

_AGAIN: dict[str | None, bool | Literal["only"]] = {None: False, "yes": True, "only": "only"}


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("recommend", help="print the page that a device would show")
    add = parser.add_argument
    add("bundle", type=Path, metavar="BUNDLE")
    add("--like", action="append", default=[], metavar="ID", help="a liked item; may be repeated")
    add("--dislike", action="append", default=[], metavar="ID", help="a disliked item; may be repeated")
    modes = ", ".join(name for name in MODES if name != "adaptive")
    add("--mode", metavar="M", help=f"one of {modes} (the bundle's first)")
    add("-k", type=int, default=10, metavar="N", help="how many items (10)")
    add("--again", choices=("yes", "only"), help="mix the liked items in, or give only those")
    add("--basket", action="store_true", help="print what goes with the liked items, as `similar` does")
    add("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    bundle = Bundle.load(args.bundle)
    history = [Event(item_id, action) for action in ("like", "dislike") for item_id in getattr(args, action)]
    for event in history:
        if bundle.item(event.item_id) is None:
            say(f"Warning: the bundle has no item {event.item_id!r}")
    if args.basket:
        page = Ranker(bundle).similar(args.like, args.k, exclude=args.dislike)
    else:
        again = _AGAIN[args.again]
        page = Ranker(bundle).recommend(
            history, args.k, mode=args.mode, again=again, exclude=() if again else args.like, seed=0
        )
    if args.json:
        names = ("item_id", "title", "score", "uncertainty")
        items = [
            {name: getattr(item, name) for name in names} | {"reason": asdict(item.reason)} for item in page
        ]
        print(json.dumps(items, indent=2))
    else:
        rows = [
            (item.item_id, item.title, f"{item.score:.2f}", f"{item.uncertainty:.2f}", item.reason)
            for item in page
        ]
        print(table(("item", "title", "score", "uncertainty", "reason"), rows))
