"""`tacitrec demo`."""

import argparse
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._reading import add_reading_arguments, reading_options
from tacitrec_server.commands._training import add_epsilon_argument
from tacitrec_server.console.text import plain, say

LOOPBACK = "127.0.0.1"


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("demo", help="train, sign, serve and recommend, in an app or the terminal")
    add = parser.add_argument
    add(
        "--data",
        default="sample",
        metavar="sample|movielens|PATH",
        help="the data; PATH is an events file or its folder",
    )
    add("--items", type=Path, metavar="FILE", help="the catalog (items.* or movies.* beside PATH)")
    add("--dir", type=Path, default=Path(".demo"), help="the folder for its files (.demo)")
    how = parser.add_mutually_exclusive_group().add_argument
    how("--terminal", action="store_true", help="print the walkthrough even where there is a display")
    how("--web", action="store_true", help="serve the web app, for any browser or phone (needs Node.js)")
    add("--host", help="keep serving on this address, for a phone on the same network")
    add(
        "--port",
        type=int,
        default=0,
        metavar="N",
        help="the port (a free one, or with --web 8600)",
    )
    add("--movielens-url", metavar="URL", help="a mirror of ml-latest-small.zip")
    add_epsilon_argument(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from tacitrec_server.config import Config
    from tacitrec_server.demo import movielens
    from tacitrec_server.demo.prepare import build, find_data
    from tacitrec_server.demo.walkthrough import walkthrough
    from tacitrec_server.demo.web_build import prepare_tools
    from tacitrec_server.demo.web_serve import serve
    from tacitrec_server.web.app import Server, create_app
    from tacitrec_server.web.collect.app import Collector

    epsilon: Any = args.epsilon
    if epsilon is None and args.data == "movielens":  # It is public data.
        epsilon = "off"
    config = Config() if epsilon is None else Config(epsilon=epsilon)
    if args.web:
        prepare_tools(say)
    source = find_data(args.data, args.items, args.dir, args.movielens_url or movielens.URL, say)
    label = source.label + ("" if config.guarantee else ", with privacy off")
    demo = build(source, reading_options(args), config, args.dir, say)
    if args.web:
        serve(demo, label, args.host or LOOPBACK, args.port)
        return
    local = args.host in (None, LOOPBACK, "localhost", "::1")
    with (
        Collector(demo.inbox, site=demo.site) as collector,  # always on loopback, as it has no TLS
        Server(
            create_app(demo.site, None if local else False, demo.inbox), args.host or LOOPBACK, args.port
        ) as server,
    ):
        url = f"http://{LOOPBACK}:{server.port}" if args.host == "0.0.0.0" else server.url
        if args.host:
            address = "this machine's address" if args.host == "0.0.0.0" else args.host
            say(f"Serving a phone at {address}, port {server.port}. Its app needs the root {demo.root}")
        app = ["--server", url, "--root", str(demo.root), "--data-dir", str(demo.folder / "app")]
        app += ["--collector", collector.url, f"--note={label}"]
        say(f"Collecting at {collector.url}, from those who choose to share, into {demo.inbox}")
        if not args.terminal and _show_app(app, url if local else None):
            return
        for paragraph in walkthrough(url, collector.url, demo, label):
            print(f"\n{paragraph}", flush=True)
        print(plain(f"The bundle is {demo.bundle}, and the signed site is {demo.site}."), flush=True)
        if args.host:
            say("Still serving. Stop with Ctrl+C")
            while True:  # on Windows, Ctrl+C ends a sleep and not a wait
                time.sleep(3600)


def _show_app(arguments: list[str], page_url: str | None) -> bool:
    """Run the app until it is closed. False if it cannot be shown."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        say("There is no display, so here is the walkthrough. For the app in a browser, add --web")
        return False
    if not importlib.util.find_spec("kivy"):
        say('The app needs the demo extra. In the checkout, run: pip install ".[demo]"')
        return False
    say("Opening the app" + (f". The operator's page is at {page_url}" if page_url else ""))
    failed = subprocess.call([sys.executable, "-m", "tacitrec_demo", *arguments])
    if failed:
        say("The app could not run, so here is the walkthrough")
    return not failed
