"""`collect`."""

import argparse
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.console.text import plain
from tacitrec_server.web.collect.limits import Limits


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("collect", help="take what devices have opted to send, into an inbox")
    add = parser.add_argument
    add("--inbox", type=Path, required=True, metavar="DIR", help="made if it is not there")
    add("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    add("--port", type=int, default=8001, metavar="N", help="0 takes a free one (8001)")
    add(
        "--rate",
        type=int,
        default=Limits.rate,
        metavar="N",
        help="the most requests in a second, from all devices together (%(default)s)",
    )
    add(
        "--gigabytes",
        type=float,
        default=Limits.gigabytes,
        metavar="N",
        help="the size at which the inbox takes no more events (%(default)g)",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from tacitrec_server.web.collect.app import Collector

    collector = Collector(args.inbox, args.host, args.port, Limits(rate=args.rate, gigabytes=args.gigabytes))
    print(plain(f"Collecting into {args.inbox} at {collector.url}"), flush=True)
    collector.run()
