"""Pins and boosts, the app's and the operator's, as rows of one catalog."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._ranking.filters import Filters, Where
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.promotions import Promotion, is_factor, is_position

Pins: TypeAlias = Mapping[str, int]
Boosts: TypeAlias = Iterable[tuple[Where, float]]

MOST_LIFT = 50.0  # log-odds. It outweighs any relevance, and a score times its exponential is still finite


class Promotions:
    """One bundle's. `now` decides which of the operator's hold; None is none of them."""

    def __init__(self, bundle: Bundle, filters: Filters) -> None:
        self._row_of, self._filters, self._signed = bundle._row_of, filters, bundle._contents.promotions

    @cached_property
    def _signed_boosts(self) -> list[tuple[Promotion, Ints]]:
        found: list[tuple[Promotion, Ints]] = []
        for promotion in self._signed:
            if promotion.where:
                try:
                    found.append((promotion, self._filters.passing(promotion.where).nonzero()[0]))
                except ValueError:  # it was written for a release with other columns
                    continue
        return found

    def lift(self, boosts: Boosts | None, now: float | None) -> "Floats | None":
        """What boosts add to each item's log-odds, `(items,)`, if any apply. Raises ValueError."""
        lifts: list[tuple[Mask | Ints, float]] = [
            (rows, each.factor or 1) for each, rows in self._signed_boosts if _holds(each, now)
        ]
        for where, factor in _checked_boosts(boosts):
            try:
                lifts.append((self._filters.passing(where), factor))
            except ValueError as error:
                raise ValueError(f"in boosts, {error}") from None
        if not lifts:
            return None
        lift = np.zeros(len(self._row_of), np.float32)
        for rows, factor in lifts:
            lift[rows] += math.log(factor)
        return lift.clip(-MOST_LIFT, MOST_LIFT)

    def places(self, pins: Pins | None, now: float | None, blocked: Mask, k: int) -> dict[int, int]:
        """The row at each pinned position under `k`. Raises ValueError.

        The app's come first, and one of the operator's whose place is taken gets the next that is free.
        """
        signed = [(each.item, each.position) for each in self._signed if _holds(each, now)]
        places: dict[int, int] = {}
        for item_id, position in [*_checked_pins(pins).items(), *signed]:
            row = self._row_of.get(item_id or "")
            if row is None or position is None or blocked[row] or row in places.values():
                continue
            while position in places:
                position += 1
            if position < k:
                places[int(position)] = row
        return places


def _holds(promotion: Promotion, now: float | None) -> bool:
    return now is not None and promotion.start <= now < promotion.end


def _checked_pins(pins: Pins | None) -> Pins:
    if pins is None:
        return {}
    if not isinstance(pins, Mapping):
        raise ValueError('pins must map ids to positions, such as {"sku-1": 0}')
    for item_id, position in pins.items():
        if not isinstance(item_id, str) or not is_position(position):
            raise ValueError(
                f"pins must map ids, as text, to positions from 0, not {item_id!r} to {position!r}"
            )
    if len(set(pins.values())) < len(pins):
        raise ValueError("pins puts two items at the same position")
    return pins


def _checked_boosts(boosts: Boosts | None) -> list[tuple[Where, float]]:
    if boosts is None:
        return []
    pairs = list(boosts) if isinstance(boosts, Iterable) and not isinstance(boosts, str | Mapping) else [None]
    checked = []
    for pair in pairs:
        if not (isinstance(pair, Sequence) and len(pair) == 2 and isinstance(pair[0], Mapping)):
            raise ValueError(
                'boosts must be pairs of a where and a factor, such as [({"tags": "sale"}, 2.0)]'
            )
        if not is_factor(pair[1]):
            raise ValueError(f"a factor in boosts must be a finite number above 0, not {pair[1]!r}")
        checked.append((pair[0], pair[1]))
    return checked
