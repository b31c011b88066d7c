"""`tacitrec evaluate`: how good the pages and predictions are, and whether a new bundle is worse."""

import argparse
import zipfile
from dataclasses import asdict, replace
from datetime import UTC, datetime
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

WORSE = 3  # the exit status. Bad input gives 1, and a bad flag 2
JSON, REPORT = "evaluation.json", "report.html"
_SPLITS = "how to divide the events (auto: by time where they allow it, or else by user)"


def register(subparsers: Subparsers) -> None:
    summary = "train on part of the events, and measure the SDK on the rest against tuned baselines"
    parser = subparsers.add_parser("evaluate", help=summary, description=summary)
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help=f"write {JSON} and {REPORT} here")
    add("--json", action="store_true", help="print JSON")
    add("--full", action="store_true", help="print every figure for every length of history")
    add("--split", choices=("auto", "user", "time", "last"), default="auto", help=_SPLITS)
    add("--test-share", type=float, default=0.2, metavar="SHARE", help="the share to test on (0.2)")
    add("--quick", action="store_true", help="measure whole histories only")
    add(
        "--omit",
        action="append",
        default=[],
        metavar="ROW",
        help="leave out a mode, a baseline such as als, or off",
    )
    add("--since", type=_moment, metavar="DATE", help="where a split by time cuts, such as 2025-06-01 (UTC)")
    add("--max-users", type=int, default=1000, metavar="N", help="the most test users (1000)")
    add("--split-seed", type=int, default=0, metavar="N", help="the seed for the split (0)")
    add("-k", type=int, default=10, metavar="N", help="the size of a page (10)")
    add("--bundle", type=Path, metavar="FILE", help="measure this bundle, on events that it has not seen")
    add(
        "--against",
        type=Path,
        metavar="FILE",
        help=f"an earlier {JSON}, or with --bundle an earlier bundle. Exit {WORSE} if the new one is worse",
    )
    add("--tolerance", type=float, default=0.02, metavar="SHARE", help="the fall in nDCG to allow (0.02)")
    add_training_arguments(parser)
    parser.set_defaults(run=run)


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2025-06-01") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _check(args: argparse.Namespace) -> None:
    if not 0 <= args.tolerance < 1:
        raise InputError(f"--tolerance must be a share from 0 to 1, such as 0.02, not {args.tolerance}")
    if args.against and zipfile.is_zipfile(args.against) and not args.bundle:
        raise InputError(
            "a bundle can only be compared with another, on events that neither trained on. "
            f"Pass --bundle too, or give --against an earlier {JSON}"
        )
    if args.bundle and args.split == "last":
        raise InputError("--split last decides what to train on, so it cannot measure a --bundle")
    if args.bundle and args.split == "time" and not args.since:
        raise InputError(
            "--bundle with --split time needs --since: a date after all that the bundle trained on"
        )
    inputs = (*args.events, args.items, args.config, args.forget, args.helpfulness, args.bundle, args.against)
    for path in [args.out / JSON, args.out / REPORT] if args.out else []:
        if path.is_dir() or path.resolve() in [each.resolve() for each in inputs if isinstance(each, Path)]:
            raise InputError(f"{path} is a folder or one of the inputs. Choose another --out")


def run(args: argparse.Namespace) -> int:
    _check(args)
    config, earlier = training_config(args), None
    check_catalog_size(args, config)
    from tacitrec import Bundle
    from tacitrec_server.evaluation.comparison import compare, read_earlier, require_comparable
    from tacitrec_server.evaluation.evaluate import Protocol, evaluate, evaluate_bundles
    from tacitrec_server.evaluation.report import as_html, as_text

    given = args.split, args.test_share, args.since, args.max_users, args.k, args.split_seed
    protocol = Protocol(*given, quick=args.quick, omit=tuple(args.omit))
    bundles = [Bundle.load(args.bundle)] if args.bundle else []
    if args.against and zipfile.is_zipfile(args.against):
        bundles.append(Bundle.load(args.against))
    elif args.against:
        earlier = read_earlier(args.against)
        if protocol.split == "auto":
            protocol = replace(protocol, split="time" if args.since else earlier.split)
        require_comparable(earlier, protocol.k, protocol.split, protocol.omit)
    data = training_data(args, config)
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)

    if bundles:
        found, *old = evaluate_bundles(bundles, data, protocol, say)
        earlier = old[0] if old else earlier
    else:
        found = evaluate(data, config, protocol, say)
    comparison = compare(found, earlier, args.tolerance) if earlier else None
    written = found.to_json(comparison=asdict(comparison) if comparison else None)
    if args.out:
        report = as_html(found, Path(str(args.events[0])).name, comparison)
        write_durably(args.out / JSON, f"{written}\n".encode())
        write_durably(args.out / REPORT, report)
        say(f"Wrote {args.out / JSON} and {args.out / REPORT}")
    print(written if args.json else as_text(found, comparison, args.full))
    return WORSE if comparison and comparison.worse else 0
