"""The Flask app that serves a site, and waitress to run it. No route accepts anything."""

import errno
import ipaddress
import logging
import re
import socket
import threading
from pathlib import Path
from typing import Any, Self

from flask import Flask, Response, abort, request, send_file
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import TcpWSGIServer

from tacitrec_server.errors import InputError
from tacitrec_server.release.repository import require_site
from tacitrec_server.web.page import operator_page
from tacitrec_shared.format.site import METADATA, TARGETS

_CHANGING = "public, max-age=60"
_FIXED = "public, max-age=86400, immutable"  # a day, so that a retired bundle leaves caches by itself
_METADATA_NAME = re.compile(r"timestamp\.json|[0-9]{1,18}\.(root|snapshot|targets)\.json")
_TARGET_NAME = re.compile(r"[0-9a-f]{64}\.[0-9a-z]{1,64}\.(bundle|catalog|json)")


def create_app(site: Path, page: bool = False, inbox: Path | None = None) -> Flask:
    """Serves the site's own files and nothing else in its folder. `page` adds the operator's page, at /.

    With a collector's `inbox`, which it only reads, the page shows the experiments' results.
    """
    require_site(site)
    site = site.absolute()
    app = Flask(__name__, static_folder=None)
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    if page:
        app.register_blueprint(operator_page(site, inbox))

    def json_file(path: Path, caching: str) -> Response:
        # One read, because a publish may replace the file between asking its size and opening it.
        return Response(path.read_bytes(), mimetype="application/json", headers={"Cache-Control": caching})

    @app.get("/root.json")
    def root() -> Response:
        return json_file(site / "root.json", _CHANGING)

    @app.get(f"/{METADATA}/<name>")
    def metadata(name: str) -> Response:
        if not _METADATA_NAME.fullmatch(name):
            abort(404)
        return json_file(site / METADATA / name, _CHANGING if name == "timestamp.json" else _FIXED)

    @app.get(f"/{TARGETS}/<name>")
    def target(name: str) -> Response:
        if not _TARGET_NAME.fullmatch(name):
            abort(404)
        response = send_file(site / TARGETS / name, "application/octet-stream", etag=name.partition(".")[0])
        response.headers["Cache-Control"] = _FIXED
        return response

    @app.errorhandler(404)
    @app.errorhandler(FileNotFoundError)
    def missing(_: Exception) -> Response:
        # Every update asks for the next root, which is seldom there, so a CDN should hold that answer too.
        return Response("Not found\n", 404, {"Cache-Control": _CHANGING}, mimetype="text/plain")

    @app.after_request
    def common_headers(response: Response) -> Response:
        response.headers["X-Content-Type-Options"] = "nosniff"
        # A browser hides an answer without this, and the SDK must see the 404 for the next root too.
        if request.path == "/root.json" or request.path.startswith((f"/{METADATA}/", f"/{TARGETS}/")):
            response.headers["Access-Control-Allow-Origin"] = "*"
        return response

    return app


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a server on `host`. Any name but localhost counts as reachable."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class _AnonymizingServer(TcpWSGIServer):
    def fix_addr(self, addr: Any) -> Any:
        """waitress keeps no access log, but would name the client when it logs an error."""
        return "0.0.0.0", 0


class Server:
    """waitress, listening from construction on. Port 0 takes a free one, which `url` gives.

    `run` serves in this thread. `start` and `stop`, or a `with` block, serve in the background.
    """

    def __init__(self, app: Flask, host: str = "127.0.0.1", port: int = 0) -> None:
        if not 0 <= port < 2**16:
            raise InputError(f"--port must be from 0 to 65535, not {port}")
        try:
            family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            listener = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
            taken = getattr(error, "errno", None) == errno.EADDRINUSE
            advice = ". Stop what listens there, or give another --port" if taken else ""
            raise InputError(f"cannot listen on {host}, port {port}: {cause}{advice}") from error
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a line for each request that waits
        self._sockets: dict[int, Any] = {}
        self._server = _AnonymizingServer(
            app,
            self._sockets,
            _sock=listener,
            sockinfo=(family, kind, protocol, address),
            bind_socket=False,
            ident="tacitrec",
            connection_limit=400,  # each may also hold a file open, and 1,024 descriptors is a usual limit
            asyncore_use_poll=True,
            channel_timeout=30,
            max_request_header_size=2**14,
            max_request_body_size=2**10,
        )
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self.port: int = listener.getsockname()[1]
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def run(self) -> None:
        """Serve until `stop` or an interrupt."""
        try:
            while not self._stopping.is_set():
                wasyncore.loop(timeout=0.1, use_poll=True, map=self._sockets, count=1)
        finally:
            self._close()

    def start(self) -> Self:
        if self._thread is None:
            self._thread = threading.Thread(target=self.run, name="tacitrec-server", daemon=True)
            self._thread.start()
        return self

    def stop(self) -> None:
        """Returns once the port is closed. It may be called again."""
        self._stopping.set()
        if self._thread is not None:
            self._thread.join()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _close(self) -> None:
        self._server.task_dispatcher.shutdown()
        for channel in list(self._sockets.values()):
            if isinstance(channel, HTTPChannel):
                channel.handle_close()  # also closes the file that it was sending
        self._server.close()
