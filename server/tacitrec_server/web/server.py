"""Running a WSGI app under waitress, with no client's address in any log."""

import errno
import ipaddress
import logging
import re
import socket
import threading
from typing import Any, Self
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.server import create_server

from tacitrec_server.errors import InputError

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a server on this host.

    Args:
        host: An address or a name. Any name but localhost counts as reachable.
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _without_addresses(record: logging.LogRecord) -> bool:
    """waitress keeps no access log, but it names the client when it logs an error on a connection."""
    record.msg, record.args = re.sub(r"<waitress\.[^>]*>", "a connection", record.getMessage()), ()
    return True


class Server:
    """A server that listens from construction on. Making one raises InputError if it cannot.

    `run` serves in this thread. `start` and `stop`, or a `with` block, serve in the background.

    Args:
        app: What to serve.
        host: The address to listen on.
        port: 0 takes a free one, which `port` and `url` then give.
        threads: How many requests are handled at once.
        max_body_bytes: A request with a body of this size is refused by its header, before the app sees it.
    """

    def __init__(
        self,
        app: WSGIApplication,
        host: str = LOOPBACK,
        port: int = 0,
        *,
        threads: int = 4,
        max_body_bytes: int = 2**10,
    ) -> None:
        if not 0 <= port < 2**16:
            raise InputError(f"--port must be from 0 to 65535, not {port}")
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            listener = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
            taken = getattr(error, "errno", None) == errno.EADDRINUSE
            advice = ". Stop what listens there, or give another --port" if taken else ""
            raise InputError(f"cannot listen on {host}, port {port}: {cause}{advice}") from error
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a line for each request that waits
        logging.getLogger("waitress").addFilter(_without_addresses)
        self._sockets: dict[int, Any] = {}
        self._server = create_server(
            app,
            self._sockets,
            sockets=[listener],
            threads=threads,
            ident="tacitrec",
            connection_limit=400,  # each may also hold a file open, and 1,024 descriptors is a usual limit
            channel_timeout=30,
            max_request_header_size=2**14,
            max_request_body_size=max_body_bytes,
            clear_untrusted_proxy_headers=False,  # the apps decide how far to believe them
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
        """Serve in a background thread."""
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
        self._server.close()
        for connection in list(self._sockets.values()):
            connection.handle_close()  # which also closes the file that it was sending
