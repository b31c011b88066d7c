"""`tacitrec audit`: what a bundle with these settings gives away about its contributors."""

import argparse
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._training import (
    add_training_arguments,
    check_catalog_size,
    training_config,
    training_data,
)
from tacitrec_server.console.text import say
from tacitrec_server.errors import InputError
from tacitrec_shared.durable import write_durably

_RECORD = "write the figures to BUNDLE.audit.json, which you should keep private"


def register(subparsers: Subparsers) -> None:
    summary = "train shadow bundles with these settings, and attack their contributors"
    parser = subparsers.add_parser("audit", help=summary, description=summary)
    parser.add_argument("--record", type=Path, metavar="BUNDLE", help=_RECORD)
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_training_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    config = training_config(args)
    check_catalog_size(args, config)
    from tacitrec import Bundle
    from tacitrec_server.audit.audit import audit
    from tacitrec_server.audit.report import as_json, as_text

    bundle = args.record and Bundle.load(args.record)
    if bundle and (epsilon := bundle.card.get("epsilon", "off")) != config.epsilon:
        raise InputError(f"{args.record} has --epsilon {epsilon}, and this audit has {config.epsilon}")
    found = audit(training_data(args, config), config, say)
    print(as_json(found) if args.json else as_text(found))
    if bundle:
        path = Path(f"{args.record}.audit.json")
        write_durably(path, f"{as_json(found, bundle_id=bundle.id)}\n".encode(), 0o600)
        say(f"Wrote {path}. No guarantee covers its figures, so do not publish it")
