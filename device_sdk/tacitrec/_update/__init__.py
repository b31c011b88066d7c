"""Fetching, verifying and installing releases."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

Fetch: TypeAlias = Callable[[str], bytes | Iterable[bytes] | None]
OnRequest: TypeAlias = Callable[[str, int], object]
