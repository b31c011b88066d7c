"""Reading a site's files, from a URL or a folder, with a cap on the bytes and on the time."""

import http.client
import io
import re
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Generator
from contextlib import closing
from email.message import Message
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import urllib3

from tacitrec._update import Fetch, OnRequest
from tacitrec._update.connection import TOO_SLOW, request
from tacitrec_shared.errors import BundleError, TacitrecError, TransferError

SLOWEST = 2000  # bytes a second, with `timeout` to spare
_CHUNK = 2**16
_MAX_REDIRECTS = 10  # as in urllib


class Missing(TransferError):
    """The site says that it has no such file."""


class Transport:
    """Gets files by their path within the site. Raises ValueError for a source that cannot be one."""

    def __init__(self, source: str, timeout: float, fetch: Fetch | None, on_request: OnRequest | None):
        if source.startswith("file:///"):
            source = urllib.request.url2pathname(source.removeprefix("file://"))
        self._is_url = "://" in source
        if not source:
            raise ValueError("the source must be a URL or a folder, and is empty")
        if self._is_url and fetch is None:
            parts = urlsplit(source)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError(f"the source must be an http or https URL, or a folder, not {source!r}")
            if parts.query or parts.fragment or parts.username:
                raise ValueError(
                    "the source URL cannot have a query or a login: add those in your own `fetch`"
                )
        self.source = source.rstrip("/")
        self._timeout, self._fetch, self._on_request = timeout, fetch, on_request
        self._peeked: dict[str, bytes | Missing] = {}

    def peek(self, path: str, limit: int) -> bytes | None:
        """As `get`, but None for a missing file. The next `get` of this `path` has the same answer."""
        try:
            answer = self._peeked[path] = self.get(path, limit)
            return answer
        except Missing as error:
            self._peeked[path] = error
            return None

    def get(self, path: str, limit: int) -> bytes:
        """Raises Missing, another TransferError, or BundleError once there are more than `limit` bytes."""
        if isinstance(answer := self._peeked.pop(path, None), Missing):
            raise answer
        if answer is not None:
            return answer
        url = f"{self.source}/{path}"
        body, start = io.BytesIO(), time.monotonic()

        def seconds_left() -> float:
            return start + self._timeout + body.tell() / SLOWEST - time.monotonic()

        try:
            with closing(self._chunks(url, seconds_left)) as chunks:
                for chunk in chunks:
                    body.write(chunk)
                    if body.tell() > limit:
                        raise BundleError(f"{url} is refused: it is longer than the {limit:,} bytes allowed")
                    if seconds_left() < 0:
                        raise TimeoutError(TOO_SLOW)
        except (TacitrecError, MemoryError):
            raise
        except Exception as error:  # an app's own `fetch` may raise anything
            raise explain(url, error) from error
        finally:
            if self._on_request is not None:
                self._on_request(url, body.tell())
        return body.getvalue()

    def _chunks(self, url: str, seconds_left: Callable[[], float]) -> Generator[bytes, None, None]:
        if not self._is_url:
            with Path(url).open("rb") as file:
                yield from iter(lambda: file.read(_CHUNK), b"")
        elif self._fetch is not None:
            answer = self._fetch(url)
            if answer is None:
                raise FileNotFoundError(url)
            yield from [answer] if isinstance(answer, bytes | bytearray) else answer
        else:
            for _ in range(_MAX_REDIRECTS + 1):
                with request("GET", url, self._timeout, seconds_left) as response:
                    if response.status < 300:
                        yield from iter(lambda: response.read1(_CHUNK, decode_content=True), b"")
                        return
                if not (location := response.get_redirect_location()):
                    break
                url = urljoin(url, location)
            raise urllib.error.HTTPError(url, response.status, "", Message(), io.BytesIO())


def explain(url: str, error: BaseException, verb: str = "fetch") -> TransferError:
    while isinstance(error, urllib3.exceptions.HTTPError) and error.__context__:
        error = error.__context__
    if isinstance(error, urllib.error.HTTPError):  # also from an app's own `fetch`
        error.close()
        kind = Missing if error.code in (403, 404) else TransferError  # S3 answers 403 for a missing file
        return kind(f"cannot {verb} {url}: the server answered {error.code}")
    if isinstance(error, FileNotFoundError):
        hint = ". A URL starts with http:// or https://" if re.match(r"[\w.-]+[.:]\w+/", url) else ""
        return Missing(f"cannot {verb} {url}: there is no such file{hint}")
    if type(error) is http.client.BadStatusLine:  # whose text is the server's own
        return TransferError(f"cannot {verb} {url}: the server does not speak HTTP")
    cause = getattr(error, "strerror", None) or str(error) or repr(error)
    return TransferError(f"cannot {verb} {url}: {cause}")
