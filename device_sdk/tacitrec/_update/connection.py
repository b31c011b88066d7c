"""One HTTP request, on a connection of its own, that ends by a deadline whatever the server does."""

import socket
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import unquote

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import Url, parse_url

TOO_SLOW = "it timed out, because the answer came too slowly"
_HEADERS = {"User-Agent": "tacitrec", "Connection": "close"}  # no version, which would tell devices apart
_LOOPBACK = ("127.0.0.1", "[::1]", "localhost")


@contextmanager
def request(
    method: str, url: str, timeout: float, seconds_left: Callable[[], float], body: bytes | None = None
) -> Iterator[urllib3.BaseHTTPResponse]:
    """The answer, with its body unread. No redirect is followed.

    Args:
        method: "GET" or "POST".
        url: An http or https address.
        timeout: The seconds that any one step may stall.
        seconds_left: It gives the time until the deadline, which may move on as the body arrives.
        body: JSON to send.
    """
    connection, target, headers = _connection(parse_url(url), timeout)
    if body is not None:
        headers["Content-Type"] = "application/json"
    with closing(connection):
        connection.connect()
        with _watched(connection.sock.fileno(), seconds_left):
            connection.request(method, target, body, headers, preload_content=False)
            with connection.getresponse() as response:
                yield response


@contextmanager
def _watched(descriptor: int, seconds_left: Callable[[], float]) -> Iterator[None]:
    """Shuts the socket down at the deadline. Its own timeout never ends an answer that comes drop by drop."""
    done, late = threading.Event(), threading.Event()

    def watch() -> None:
        while (left := seconds_left()) > 0:
            if done.wait(min(left, threading.TIMEOUT_MAX)):
                return
        late.set()
        with suppress(OSError):
            twin.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=socket.dup(descriptor)) as twin:
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
            if late.is_set():
                raise TimeoutError(TOO_SLOW)


def _connection(url: Url, timeout: float) -> tuple[HTTPConnection, str, dict[str, str]]:
    """With the request's target and headers. It goes through the system's proxy, if the URL has one."""
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("it leads to what is not an http or https URL")
    kinds, host = {"http": HTTPConnection, "https": HTTPSConnection}, url.host.strip("[]")
    setting = urllib.request.getproxies().get(url.scheme)
    if not setting or url.host in _LOOPBACK or urllib.request.proxy_bypass(url.netloc or ""):
        kind = kinds[url.scheme]
        return kind(host, url.port or kind.default_port, timeout=timeout), url.request_uri, dict(_HEADERS)
    proxy = parse_url(setting if "://" in setting else f"http://{setting}")
    login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
    kind = kinds[proxy.scheme or "http"]
    address = (proxy.host or "").strip("[]"), proxy.port or kind.default_port
    if url.scheme == "http":
        return kind(*address, timeout=timeout), url.url, _HEADERS | login
    config = ProxyConfig(None, False, None, None)
    tunnel = HTTPSConnection(*address, timeout=timeout, proxy=proxy, proxy_config=config)
    tunnel.set_tunnel(url.host, url.port or tunnel.default_port, login, proxy.scheme or "http")
    return tunnel, url.request_uri, dict(_HEADERS)
