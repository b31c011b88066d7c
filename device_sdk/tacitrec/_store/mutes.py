"""A mute: a `where` whose matches the user does not want to see."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tacitrec._ranking.conditions import checked_mute

MAX_MUTES = 1000
_EXACT = 2**53  # JavaScript reads any larger number in an export as another


@dataclass(frozen=True)
class Mute:
    """`id` is random, so that it can mark an unmute without saying of what. `order` sorts the list."""

    id: str
    order: int
    where: dict[str, Any]


def stored_where(where: Any) -> dict[str, Any]:
    """A copy that JSON holds, spelt as given if it can be. Raises ValueError for what cannot be stored."""
    checked = checked_mute(where)
    with suppress(TypeError):  # such as a set or a date
        copy = json.loads(json.dumps(where), parse_int=lambda n: int(n) if abs(int(n)) < _EXACT else n)
        if checked_mute(copy) == checked:
            return dict(copy)
    return checked


def meaning(where: dict[str, Any]) -> object:
    """Equal for two ways of writing one mute: order and letter case differ, or a value is in a list."""

    def frozen(part: Any) -> object:
        if isinstance(part, dict):
            return frozenset((name, frozen(each)) for name, each in part.items())
        if isinstance(part, list):
            return frozenset(map(frozen, part))
        return part.lower() if isinstance(part, str) else part

    return frozen(checked_mute(where))


def distinct(mutes: Iterable[Mute]) -> list[dict[str, Any]]:
    """Each `where` once, although two devices may both have muted it."""
    return list({meaning(mute.where): mute.where for mute in mutes}.values())
