"""`serve`."""

import argparse
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.console.text import plain, say
from tacitrec_server.errors import InputError


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("serve", help="serve a site, read-only")
    add = parser.add_argument
    add("--site", type=Path, metavar="DIR", help="the folder that is served")
    add(
        "--config",
        type=Path,
        metavar="FILE",
        help="a release config: serve its site, and show its last runs",
    )
    add_listening_arguments(parser, 8000)
    add(
        "--page",
        action=argparse.BooleanOptionalAction,
        help="show the operator's page at / (by default, only to this machine, and not through a proxy)",
    )
    add("--inbox", type=Path, metavar="DIR", help="the collector's inbox")
    parser.set_defaults(run=run)


def add_listening_arguments(parser: argparse.ArgumentParser, port: int) -> None:
    """Add the flags that say where a server listens.

    Args:
        parser: The command's parser.
        port: The default of --port.
    """
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    add("--port", type=int, default=port, metavar="N", help=f"the port, or 0 for a free one ({port})")
    add(
        "--operator-port",
        type=int,
        metavar="N",
        help="the loopback port of /healthz and /metrics (--port + 1000)",
    )


def run(args: argparse.Namespace) -> None:
    from prometheus_client import CollectorRegistry

    from tacitrec_server.data.inbox import summary
    from tacitrec_server.web.app import Server, create_app, is_loopback
    from tacitrec_server.web.monitoring import Monitor, operator_server

    site, inbox, work = args.site, args.inbox, None
    if inbox:
        summary(inbox)  # a wrong folder should fail now
    if args.config:
        from tacitrec_server.nightly.plan import read_plan

        plan = read_plan(args.config)
        site, inbox, work = site or plan.site, inbox or plan.inbox, plan.work
    if not site:
        raise InputError("say what to serve, with --site or --config")
    local = is_loopback(args.host)
    page = args.page if local else bool(args.page)
    server = Server(create_app(site, page, inbox, work if local else None), args.host, args.port)
    app, monitor = create_app(site, args.page or None, inbox, work), Monitor(site, inbox, work)
    with operator_server(app, monitor, CollectorRegistry(), args.operator_port, args.port) as operator:
        served = site if page is False else f"{site} and the operator's page"
        print(plain(f"Serving {served} at {server.url}"), flush=True)
        say(f"For this machine alone, the operator's page, /healthz and /metrics are at {operator.url}")
        server.run()
