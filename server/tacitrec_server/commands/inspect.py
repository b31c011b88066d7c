"""`tacitrec inspect`: a bundle's model card."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from tacitrec_server.commands import Subparsers


def register(subparsers: Subparsers) -> None:
    summary = "check a bundle, and print its model card"
    parser = subparsers.add_parser("inspect", help=summary, description=summary)
    parser.add_argument("bundle", type=Path, metavar="BUNDLE")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from tacitrec import Bundle
    from tacitrec_server.release.card import as_text, sections
    from tacitrec_shared.format.contents import read_contents

    bundle_id, contents = read_contents(args.bundle)
    if not args.json:
        print(as_text(sections(bundle_id, contents)))
        return
    described = {
        "id": bundle_id,
        "scorer": contents.scorer,
        "modes": Bundle(bundle_id, contents).modes,
        "items": len(contents.catalog),
        "learned_items": contents.learned,
        "feedback": asdict(contents.feedback),
        "settings": asdict(contents.settings),
        "card": contents.card,
    }
    print(json.dumps(described, indent=2))
