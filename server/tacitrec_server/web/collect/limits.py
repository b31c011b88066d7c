"""How much a collector takes from everyone, from one address and from one contributor."""

import hashlib
import ipaddress
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tacitrec_server.errors import InputError

_BUCKETS = 2**18


@dataclass(frozen=True)
class Limits:
    """A collector's limits. Making one raises InputError for a number out of range.

    Args:
        rate: The most requests in a second from all devices. One address may make half of them.
        contributor_rate: The most requests in a minute for one contribution.
        gigabytes: The size at which the inbox takes no more events.
        address_megabytes: How much one address may add to the inbox in a day.
        contributor_megabytes: The size at which one contribution takes no more events.
        proxies: How many proxies stand in front, each of which appends to X-Forwarded-For. With None, a
            request from this machine or a private network has come through one, and any other through none.
    """

    rate: int = 2000
    contributor_rate: int = 600
    gigabytes: float = 2.0
    address_megabytes: float = 32.0
    contributor_megabytes: float = 8.0
    proxies: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "proxies" and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be a positive number, not {value}")
        if self.proxies is not None and self.proxies < 0:
            raise InputError(f"--proxies must be 0 or more, not {self.proxies}")


class Quota:
    """An allowance for each key in each window of time, in bounded memory and without keeping any key.

    Keys are hashed into a fixed number of buckets, under a random salt that is replaced with each window.

    Args:
        most: The allowance.
        seconds: The length of a window.
        clock: Gives the time in seconds.
    """

    def __init__(self, most: float, seconds: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._most, self._seconds, self._clock = most, seconds, clock
        self._start, self._salt = -math.inf, b""
        self._spent: Counter[int] = Counter()
        self._lock = threading.Lock()

    def spend(self, key: str = "", amount: int = 1) -> int:
        """Charge a key. Returns 0 if it had any allowance left, or else the seconds until it has.

        Args:
            key: Whom to charge.
            amount: How much. With 0, this only asks.
        """
        with self._lock:
            if (now := self._clock()) - self._start >= self._seconds:
                self._start, self._salt, self._spent = now, secrets.token_bytes(16), Counter()
            digest = hashlib.blake2b(key.encode(), key=self._salt, digest_size=4).digest()
            bucket = int.from_bytes(digest) % _BUCKETS
            over = self._spent[bucket] >= self._most
            self._spent[bucket] += amount
            return math.ceil(self._start + self._seconds - now) if over else 0


def client_network(peer: str, forwarded_for: str, proxies: int | None) -> str:
    """The IPv4 address that a request came from, or the IPv6 network, since one household has many addresses.

    Args:
        peer: The address at the other end of the connection.
        forwarded_for: The X-Forwarded-For header. Only the entries that the proxies appended are believed.
        proxies: As in `Limits`.
    """
    address = ipaddress.ip_address(peer)
    if proxies is None:
        proxies = 0 if address.is_global else 1
    entries = forwarded_for.split(",")
    if 0 < proxies <= len(entries):
        try:
            address = ipaddress.ip_address(entries[-proxies].strip())
        except ValueError:
            return peer
    if isinstance(address, ipaddress.IPv6Address):
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 56), strict=False))
    return str(address)
