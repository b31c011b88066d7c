"""Serving the web app beside its site, and telling people where it is."""

import ipaddress
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import segno
from flask import Flask, Response, abort
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from tacitrec_server.console.text import say
from tacitrec_server.demo.prepare import DemoFolder
from tacitrec_server.demo.web_build import build_app, run_tool
from tacitrec_server.errors import InputError
from tacitrec_server.web.app import Server, create_app, is_loopback
from tacitrec_server.web.collect.app import Collector

USUAL_PORT = 8600  # a browser keeps a history for each port, so it is the same one whenever that is free
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; manifest-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
_HEADERS = {"Content-Security-Policy": POLICY, "Referrer-Policy": "no-referrer", "Cache-Control": "no-cache"}
# Python's own table follows the registry on Windows, which may call a script plain text.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".json": "application/manifest+json",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}


def add_app(app: Flask, files: Mapping[str, bytes]) -> Flask:
    """Makes `app` serve the web app's `files` too, from /."""

    @app.get("/")
    @app.get("/<name>")
    def file(name: str = "index.html") -> Response:
        if name not in files:
            abort(404)
        return Response(files[name], mimetype=_TYPES.get(Path(name).suffix), headers=_HEADERS)

    return app


def app_server(demo: DemoFolder, note: str, host: str, port: int) -> Server:
    """The web app and the site. Port 0 takes a free one. Raises InputError.

    Only on loopback is there a collector too, since a history should not cross a network without TLS.
    """
    # An app that a browser kept from other data on this port must not reach this inbox.
    path = f"collect-{demo.folder.name}" if is_loopback(host) else None
    app = add_app(create_app(demo.site), build_app(demo.root.read_bytes(), note, path))

    def listening(port: int) -> Server:
        if not path:
            return Server(app, host, port)
        # The collector is under a path of the app's origin, so that the page need reach no other.
        return Collector(
            demo.inbox,
            host,
            port,
            site=demo.site,
            mount=lambda collector: DispatcherMiddleware(app, {f"/{path}": collector}),
        )

    if not port:
        with suppress(InputError):
            return listening(USUAL_PORT)
    return listening(port)


def addresses(host: str, port: int) -> list[str]:
    """The URLs of a server on `host`. For "every address", they are this machine's, the likeliest first."""
    if host not in ("0.0.0.0", "::"):
        return [_url(host, port)]
    interfaces = json.loads(run_tool("node", "--print", "JSON.stringify(os.networkInterfaces())"))
    found = [ipaddress.ip_address(each["address"]) for entries in interfaces.values() for each in entries]
    usable = [
        each
        for each in found
        if each.version == ipaddress.ip_address(host).version and not each.is_link_local
    ]
    # Home networks are mostly under 192.168, and containers' bridges under 172.
    usable.sort(key=lambda each: (each.is_loopback, each.packed[0] == 172, each.packed[0] != 192))
    return [_url(str(each), port) for each in usable]


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def announce(host: str, port: int) -> None:
    """Prints the app's address, with a QR code if other machines can reach it."""
    first, *others = addresses(host, port)
    print(f"The web app is at {first}" + "".join(f"\n  and at {url}" for url in others), flush=True)
    if not is_loopback(host):
        print("On a phone on the same network, scan this. Anyone there can download the bundle.")
        segno.make_qr(first).terminal(compact=True, border=2)
        print(flush=True)


def serve(demo: DemoFolder, note: str, host: str, port: int) -> None:
    """Until an interrupt. The operator's page is on loopback, whatever the `host`. Raises InputError."""
    with (
        app_server(demo, note, host, port) as server,
        Server(create_app(demo.site, None, demo.inbox)) as operator,
    ):
        announce(host, server.port)
        say(f"The operator's page, for this machine alone, is at {operator.url}. Stop with Ctrl+C")
        while True:  # on Windows, Ctrl+C ends a sleep and not a wait
            time.sleep(3600)
