"""Every request that the app has made, kept across restarts for the Privacy screen."""

import json
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path


@dataclass(frozen=True)
class Request:
    """`size` is the number of bytes received or, for a request that `sent` something, sent."""

    time: datetime
    url: str
    size: int
    failed: bool = False
    sent: bool = False


class RequestLog:
    """A file with one JSON array a line. `add` is the SDK's `on_request`, so a worker thread calls it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.requests: list[Request] = []
        with suppress(OSError):
            for line in path.read_bytes().split(b"\n"):
                with suppress(ValueError, TypeError, OverflowError):  # a line that a crash cut short
                    time, url, size, *flags = json.loads(line)
                    when = datetime.fromisoformat(time)
                    self._keep(Request(when, str(url), int(size), *map(bool, flags)))

    def add(self, url: str, size: int, sent: bool = False) -> None:
        self._write(Request(datetime.now(UTC), url, size, sent=sent))

    def mark_failed(self) -> None:
        """The latest request failed. The SDK tells of it first, and raises afterwards."""
        self._write(replace(self.requests[-1], failed=True))

    def _keep(self, request: Request) -> None:
        if self.requests and replace(self.requests[-1], failed=True) == request:
            self.requests[-1] = request
        else:
            self.requests.append(request)

    def _write(self, request: Request) -> None:
        self._keep(request)
        # A log is not worth a failed update. The line break leads, so that a torn line spoils no other.
        with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([request.time.isoformat(), *astuple(request)[1:]]))
