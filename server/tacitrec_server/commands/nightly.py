"""`tacitrec release`."""

import argparse
import json
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._site import passphrase, print_spending
from tacitrec_server.console.progress import shown
from tacitrec_server.console.text import say


def register(subparsers: Subparsers) -> None:
    summary = "bring a site up to date with the items and the events; run it nightly"
    statuses = "Exits with 0 if it published, 1 failed, 3 had nothing to do, 4 refused, 5 was busy, or 6 "
    statuses += "replaced an unprotected model with a worse one."
    parser = subparsers.add_parser("release", help=summary, description=summary, epilog=statuses)
    add = parser.add_argument
    add(
        "--config",
        type=Path,
        required=True,
        metavar="FILE",
        help="what to read and where to publish, in TOML",
    )
    add("--dry-run", action="store_true", help="publish nothing; privacy is spent, and its results are kept")
    add("--force", action="store_true", help="override the checks and delays, but never the ceiling on ε")
    rebuild = "train a private model now, without those who have withdrawn, and delete the earlier ones. "
    rebuild += "Without --force it needs half as many people as the last"
    add("--rebuild", action="store_true", help=rebuild)
    add("--json", action="store_true", help="print the report as JSON; keep it private")
    parser.set_defaults(run=run, passphrase_file=None)


def run(args: argparse.Namespace) -> int:
    from tacitrec_server.nightly import Report, Status, read_plan, run_release

    try:
        plan = read_plan(args.config)
        options = {name: getattr(args, name) for name in ("dry_run", "force", "rebuild")}
        with shown():
            report = run_release(plan, **options, passphrase=passphrase(args), progress=say)
    except Exception as error:
        if args.json:
            print(json.dumps(Report(Status.FAILED, str(error), dry_run=args.dry_run).to_json(), indent=2))
        raise
    print(json.dumps(report.to_json(), indent=2) if args.json else report.as_text())
    if report.expires and not args.json:
        print_spending(plan.site)
    return int(report.status)
