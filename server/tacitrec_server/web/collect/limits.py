"""How much a collector takes. Nothing here knows an address."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tacitrec_server.errors import InputError


@dataclass(frozen=True)
class Limits:
    """Requests in a second from all devices, and in a minute for one contribution. Raises `InputError`."""

    rate: int = 2000
    contributor_rate: int = 600
    gigabytes: float = 10.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be a positive number, not {value}")


class RateLimit:
    """Admits `most` for each key in each window of `seconds`, and forgets the keys with the window."""

    def __init__(self, most: int, seconds: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._most, self.seconds, self._clock = most, seconds, clock
        self._start = -math.inf
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def admits(self, key: str = "") -> bool:
        with self._lock:
            if (now := self._clock()) - self._start >= self.seconds:
                self._start, self._counts = now, Counter()
            self._counts[key] += 1
            return self._counts[key] <= self._most
