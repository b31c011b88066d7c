"""`tacitrec audit`: what a bundle with these settings gives away about its contributors."""

import argparse
import json
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._training import (
    add_training_arguments,
    check_catalog_size,
    training_config,
    training_data,
)
from tacitrec_server.console.text import say


def register(subparsers: Subparsers) -> None:
    summary = "train three shadow bundles with these settings, and attack their contributors"
    parser = subparsers.add_parser("audit", help=summary, description=summary)
    parser.add_argument(
        "--record",
        type=Path,
        metavar="BUNDLE",
        help="write the figures into this bundle's model card. Do so before publishing: its id changes",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    add_training_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    config = training_config(args)
    check_catalog_size(args, config)
    from tacitrec_server.audit.audit import audit
    from tacitrec_server.audit.record import for_card
    from tacitrec_server.release.card import as_text, audit_section

    data = training_data(args, config)
    found = audit(data, config, say)
    figures = for_card(found)
    print(json.dumps(figures, indent=2) if args.json else as_text([audit_section(figures)]))
    if args.record:
        Path(f"{args.record}.audit.json").write_text(json.dumps(figures, indent=2))
