"""What a device may send to a collector. docs/spec/sharing.md is its specification."""

import hashlib
import re
from typing import Any, TypeAlias

CONTRIBUTION, WITHDRAWAL, BIT = "/v1/contribution", "/v1/withdrawal", "/v1/bit"

MAX_BODY_BYTES = 2**18
MAX_REQUEST_EVENTS = 2000
MAX_EVENTS = 100_000  # in one contribution
MAX_ITEM_BYTES, MAX_ACTION_BYTES = 1000, 100
MAX_RATING = 1e14
MAX_TIME = 253_402_300_799_999  # the last millisecond of the year 9999
MAX_REVISION = 2**53 - 1  # which JavaScript still counts to
DEVICE_EPSILON = 4.0  # the most that a device accepts for one experiment, unless its app says otherwise

SECRET = re.compile(r"[0-9a-f]{64}")

# An item, an action, a rating or None, and milliseconds since 1970.
SharedEvent: TypeAlias = tuple[str, str, float | None, int]


def contributor_id(secret: str) -> str:
    """The id that a contribution is stored under. Knowing it is not enough to change the contribution."""
    return hashlib.sha256(f"tacitrec contributor {secret}".encode()).hexdigest()[:32]


def is_shareable(event: Any) -> bool:
    """Whether this has the form of a `SharedEvent`, within the limits."""
    if not isinstance(event, list | tuple) or len(event) != 4:
        return False
    item_id, action, rating, time = event
    return (
        _is_text(item_id, MAX_ITEM_BYTES)
        and _is_text(action, MAX_ACTION_BYTES)
        and (rating is None or (type(rating) in (int, float) and abs(rating) <= MAX_RATING))
        and type(time) is int
        and 0 <= time <= MAX_TIME
    )


def _is_text(text: Any, limit: int) -> bool:
    try:
        return isinstance(text, str) and 0 < len(text.encode()) <= limit and "\0" not in text
    except UnicodeEncodeError:  # half of a surrogate pair
        return False
