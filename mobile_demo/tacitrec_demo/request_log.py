"""Every request that the app has made, kept across restarts for the Privacy screen."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path


@dataclass(frozen=True)
class Request:
    """`size` is the number of bytes received."""

    time: datetime
    url: str
    size: int


class RequestLog:
    """A file with one JSON array a line. `add` is the SDK's `on_request`, so a worker thread calls it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.requests: list[Request] = []
        with suppress(OSError):
            for line in path.read_bytes().split(b"\n"):
                with suppress(ValueError, TypeError, OverflowError):  # a line that a crash cut short
                    time, url, size = json.loads(line)
                    self.requests.append(Request(datetime.fromisoformat(time), str(url), int(size)))

    def add(self, url: str, size: int) -> None:
        request = Request(datetime.now(UTC), url, size)
        self.requests.append(request)
        # A log is not worth a failed update. The line break leads, so that a torn line spoils no other.
        with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([request.time.isoformat(), url, size]))
