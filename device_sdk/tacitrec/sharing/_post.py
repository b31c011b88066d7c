"""One POST to a collector, on a connection of its own."""

import json
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from tacitrec_shared.errors import TransferError

_COMPACT = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_MEANING = {
    HTTPStatus.CONFLICT: "it does not take that yet",
    HTTPStatus.TOO_MANY_REQUESTS: "it is busy, so send again later",
    HTTPStatus.SERVICE_UNAVAILABLE: "it cannot store anything just now",
    HTTPStatus.INSUFFICIENT_STORAGE: "its inbox, or this contribution, is full",
}


@dataclass(frozen=True)
class Request:
    """A POST to a collector.

    Args:
        path: Under the collector's URL.
        body: JSON in UTF-8, byte for byte.
        replaces: Whether it deletes or replaces events that were sent before.
    """

    path: str
    body: bytes = field(repr=False)
    replaces: bool = False


def encode(value: Any) -> bytes:
    return _COMPACT.encode(value).encode()


def checked_url(url: str, allow_http: bool) -> str:
    """Without a final slash. Raises ValueError."""
    parts = urlsplit(url) if isinstance(url, str) else None
    if not parts or parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"a collector's address must be an http or https URL, not {url!r}")
    if "?" in url or "#" in url or "@" in parts.netloc:
        raise ValueError("a collector's URL cannot have a query or a login, which could tell devices apart")
    if parts.scheme == "http" and parts.hostname not in _LOOPBACK and not allow_http:
        raise ValueError(
            f"anyone on the way could read what goes to {url}. Use https or, on a network that you trust, "
            "pass allow_http=True"
        )
    return url.rstrip("/")


def post(url: str, request: Request, timeout: float) -> int:
    """The status of the answer, whose body is never read. Raises TransferError if there is none."""
    from tacitrec._update import connection  # urllib3 is slow to import
    from tacitrec._update.fetch import SLOWEST, explain

    address, deadline = url + request.path, time.monotonic() + timeout + len(request.body) / SLOWEST
    try:
        with connection.request(
            "POST", address, timeout, lambda: deadline - time.monotonic(), request.body
        ) as answer:
            return answer.status
    except Exception as error:
        raise TransferError(str(explain(url, error, "send to"))) from error


def refusal(url: str, status: int) -> TransferError:
    """For any answer but the collector's own 204."""
    meaning = "not a collector's word that it has the data. Is this the collector's URL?"
    if 300 <= status < 400:
        meaning = "a redirect, which is never followed"
    elif status in _MEANING:
        meaning = _MEANING[HTTPStatus(status)]
    return TransferError(f"cannot send to {url}: the server answered {status}: {meaning}")
