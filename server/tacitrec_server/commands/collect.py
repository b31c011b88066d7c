"""`collect` and `purge`."""

import argparse
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._reading import add_reading_arguments, reading_options
from tacitrec_server.commands.serve import add_listening_arguments
from tacitrec_server.console.text import plain, say
from tacitrec_server.errors import InputError
from tacitrec_server.web.collect.limits import Limits

_LIMITS = {
    "rate": (int, "the most requests in a second from all devices; one address gets half"),
    "gigabytes": (float, "the size at which the inbox takes no more events"),
    "address_megabytes": (float, "how much one address may add to the inbox in a day"),
    "contributor_megabytes": (float, "the size at which one contribution takes no more events"),
}


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("collect", help="receive the events and bits that devices opt to send")
    add = parser.add_argument
    add("--inbox", type=Path, required=True, metavar="DIR", help="the folder to store them in")
    add("--site", type=Path, metavar="DIR", help="take the answers to this site's experiments")
    add_listening_arguments(parser, 8001)
    for name, (kind, meaning) in _LIMITS.items():
        flag, default = f"--{name.replace('_', '-')}", getattr(Limits, name)
        add(flag, type=kind, default=default, metavar="N", help=f"{meaning} ({default:g})")
    add(
        "--proxies",
        type=int,
        metavar="N",
        help="how many proxies in front append to X-Forwarded-For (1 on a private network, else 0)",
    )
    parser.set_defaults(run=run)

    parser = subparsers.add_parser("purge", help="delete unwanted contributions from an inbox")
    add = parser.add_argument
    add("--inbox", type=Path, required=True, metavar="DIR")
    add("--items", type=Path, metavar="FILE", help="delete those whose events are mostly on other items")
    add("--larger-than", type=float, metavar="MB", help="delete those of more than this many megabytes")
    add("--id", action="append", default=[], help="withdraw this contributor for good; may be repeated")
    add("--dry-run", action="store_true", help="count them, and delete nothing")
    add_reading_arguments(parser)
    parser.set_defaults(run=run_purge)


def run(args: argparse.Namespace) -> None:
    from flask import Flask

    from tacitrec_server.web.collect.app import Collector
    from tacitrec_server.web.monitoring import Monitor, operator_server

    limits = Limits(proxies=args.proxies, **{name: getattr(args, name) for name in _LIMITS})
    collector = Collector(args.inbox, args.host, args.port, limits, site=args.site)
    monitor = Monitor(args.site, args.inbox, inbox_limit=limits.gigabytes * 1e9)
    app = Flask(__name__, static_folder=None)
    with operator_server(app, monitor, collector.registry, args.operator_port, args.port) as operator:
        print(plain(f"Collecting into {args.inbox} at {collector.url}"), flush=True)
        say(f"/healthz and /metrics are at {operator.url}")
        if not args.site:
            say("Answers to experiments are refused. To take them, give --site.")
        collector.run()


def run_purge(args: argparse.Namespace) -> None:
    from tacitrec_server.data.read_catalog import read_catalog
    from tacitrec_server.data.withdrawals import purge

    if not (args.items or args.id or args.larger_than is not None):
        raise InputError("say what to delete, with --items, --larger-than or --id")
    if args.larger_than is not None and not args.larger_than > 0:
        raise InputError(f"--larger-than must be a positive number, not {args.larger_than:g}")
    catalog = read_catalog(args.items, reading_options(args), say) if args.items else None
    count = purge(
        args.inbox,
        contributors=args.id,
        item_ids=None if catalog is None else frozenset(catalog.ids),
        larger_than=args.larger_than and args.larger_than * 1e6,
        dry_run=args.dry_run,
    )
    print(f"{'Would delete' if args.dry_run else 'Deleted'} {count:,} contribution{'s' * (count != 1)}.")
