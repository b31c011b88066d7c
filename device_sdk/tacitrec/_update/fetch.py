"""Reading a site's files, from a URL or a folder, with a cap on the bytes and on the time."""

import http.client
import io
import re
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tacitrec_shared.errors import BundleError, TacitrecError, TransferError

if TYPE_CHECKING:
    from tacitrec._updater import Fetch, OnRequest

SLOWEST = 2000  # bytes a second, with `timeout` to spare
_CHUNK = 2**16
_MAX_OVERHEAD = 2**18  # bytes of headers, redirects and framing, beyond as many again as the body has
_HEADERS = {"User-Agent": "tacitrec"}  # no version or platform, which would tell devices apart
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Missing(TransferError):
    """The site says that it has no such file."""


class Transport:
    """Gets files by their path within the site."""

    def __init__(self, source: str, timeout: float, fetch: "Fetch | None", on_request: "OnRequest | None"):
        if source.startswith("file:///"):
            source = urllib.request.url2pathname(source.removeprefix("file://"))
        self._is_url = "://" in source
        if not source:
            raise ValueError("the source must be a URL or a folder, and is empty")
        if self._is_url and fetch is None:
            parts = urllib.parse.urlsplit(source)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError(f"the source must be an http or https URL, or a folder, not {source!r}")
            if parts.query or parts.fragment or parts.username:
                raise ValueError(
                    "the source URL cannot have a query or a login: add those in your own `fetch`"
                )
        self.source = source.rstrip("/")
        self._timeout, self._fetch, self._on_request = timeout, fetch, on_request

    def get(self, path: str, limit: int) -> bytes:
        """Raises Missing, another TransferError, or BundleError once there are more than `limit` bytes."""
        url = f"{self.source}/{path}"
        body = io.BytesIO()
        start = time.monotonic()

        def keep_pace(on_the_wire: int = 0) -> None:
            if time.monotonic() - start > self._timeout + body.tell() / SLOWEST:
                raise TimeoutError("it timed out, because the answer came too slowly")
            if on_the_wire > _MAX_OVERHEAD + 2 * body.tell():
                raise OSError("the answer goes on without giving the file")

        try:
            with closing(self._chunks(url, keep_pace)) as chunks:
                for chunk in chunks:
                    body.write(chunk)
                    if body.tell() > limit:
                        raise BundleError(f"{url} is refused: it is longer than the {limit:,} bytes allowed")
                    keep_pace()
        except TacitrecError:
            raise
        except Exception as error:  # an app's own `fetch` may raise anything
            raise _explain(url, error) from error
        finally:
            if self._on_request is not None:
                self._on_request(url, body.tell())
        return body.getvalue()

    def _chunks(self, url: str, keep_pace: Callable[[int], None]) -> Generator[bytes, None, None]:
        if not self._is_url:
            with Path(url).open("rb") as file:
                yield from iter(lambda: file.read(_CHUNK), b"")
        elif self._fetch is not None:
            answer = self._fetch(url)
            if answer is None:
                raise FileNotFoundError(url)
            yield from [answer] if isinstance(answer, bytes | bytearray) else answer
        else:
            request = urllib.request.Request(url, headers=_HEADERS)
            with _opener(url, keep_pace).open(request, timeout=self._timeout) as response:
                yield from iter(lambda: response.read1(_CHUNK), b"")
                if response.length:
                    raise ConnectionError(f"the connection closed with {response.length:,} bytes to go")


def _explain(url: str, error: Exception) -> TransferError:
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        kind = Missing if error.code in (403, 404) else TransferError  # S3 answers 403 for a missing file
        return kind(f"cannot fetch {url}: the server answered {error.code}")
    if isinstance(error, FileNotFoundError):
        hint = ". A URL starts with http:// or https://" if re.match(r"[\w.-]+[.:]\w+/", url) else ""
        return Missing(f"cannot fetch {url}: there is no such file{hint}")
    if type(error) is http.client.BadStatusLine:  # whose text is the server's own
        return TransferError(f"cannot fetch {url}: the server does not speak HTTP")
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    return TransferError(
        f"cannot fetch {url}: {getattr(cause, 'strerror', None) or str(cause) or repr(cause)}"
    )


class _Watched(io.RawIOBase):
    """A socket's bytes, counted. Its own timeout never ends an answer whose headers come drop by drop."""

    def __init__(self, raw: io.RawIOBase, keep_pace: Callable[[int], None]) -> None:
        self._raw, self._keep_pace, self._count = raw, keep_pace, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._keep_pace(self._count)
        count = self._raw.readinto(buffer) or 0
        self._count += count
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


def _opener(url: str, keep_pace: Callable[[int], None]) -> urllib.request.OpenerDirector:
    """HTTP and HTTPS only, also after a redirect, with no cookies and no cache."""

    class Response(http.client.HTTPResponse):
        def begin(self) -> None:
            self.fp = io.BufferedReader(_Watched(self.fp.detach(), keep_pace))
            super().begin()

    class Handler(urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
        def do_open(self, http_class: Any, req: urllib.request.Request, **options: Any) -> Any:
            watched: Any = type("Connection", (http_class,), {"response_class": Response})
            return super().do_open(watched, req, **options)

    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.ProxyHandler({} if urllib.parse.urlsplit(url).hostname in _LOOPBACK else None),
        Handler(),
        urllib.request.UnknownHandler(),
        urllib.request.HTTPRedirectHandler(),
        urllib.request.HTTPDefaultErrorHandler(),
        urllib.request.HTTPErrorProcessor(),
    ):
        opener.add_handler(handler)
    return opener
