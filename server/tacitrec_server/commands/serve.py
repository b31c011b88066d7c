"""`serve`."""

import argparse
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.console.text import plain
from tacitrec_server.errors import InputError


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("serve", help="serve a site, read-only")
    parser.add_argument("--site", type=Path, required=True, metavar="DIR")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="0 takes a free one (8000)")
    parser.add_argument(
        "--page",
        action=argparse.BooleanOptionalAction,
        help="show the operator's page at / (by default, only on loopback)",
    )
    parser.add_argument(
        "--inbox", type=Path, metavar="DIR", help="the collector's, to show experiments' results on the page"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from tacitrec_server.data.inbox import bit_counts
    from tacitrec_server.web.app import Server, create_app, is_loopback

    page = is_loopback(args.host) if args.page is None else args.page
    if args.inbox and not page:
        raise InputError("--inbox shows results on the operator's page, which is off here: add --page")
    if args.inbox:
        bit_counts(args.inbox, "")  # a wrong folder should fail now
    server = Server(create_app(args.site, page=page, inbox=args.inbox), args.host, args.port)
    served = f"{args.site} and the operator's page" if page else args.site
    print(plain(f"Serving {served} at {server.url}"), flush=True)
    server.run()
