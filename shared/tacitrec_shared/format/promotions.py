"""The operator's pins and boosts, which travel in a catalog update."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any

MAX_PROMOTIONS = 1000  # each boost costs a device a pass over the catalog
LAST_SECOND = 253_402_300_799  # of the year 9999, where datetime ends


def is_position(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def is_factor(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 1e-300 < value < 1e300  # type: ignore[operator]


@dataclass(frozen=True)
class Promotion:
    """A pin, of `item` at `position`, or a boost, by `factor` of the odds of the items that pass `where`.

    It holds from `start` until just before `end`, in seconds since 1970. Raises ValueError for a wrong field.
    """

    start: float
    end: float
    item: str | None = None
    position: int | None = None
    where: Mapping[str, Any] | None = None
    factor: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end <= LAST_SECOND:
            raise ValueError("its end must come after its start, and both in the years 1970 to 9999")
        if (self.item is None and self.position is None) == (self.where is None and self.factor is None):
            raise ValueError("it needs either an item and a position, or a where and a factor")
        if self.where is None and self.factor is None:
            if not isinstance(self.item, str) or not self.item:
                raise ValueError(f"item must be an id in quotes, not {self.item!r}")
            if not is_position(self.position):
                raise ValueError(f"position must be a whole number, from 0, not {self.position!r}")
        elif not isinstance(self.where, Mapping) or not self.where:
            raise ValueError(f'where must hold conditions, such as {{ tags = "sale" }}, not {self.where!r}')
        elif not is_factor(self.factor):
            raise ValueError(f"factor must be a number above 0, not {self.factor!r}")

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


def parse_promotions(entries: Any) -> tuple[Promotion, ...]:
    """From a list of `Promotion.to_json`. Raises ValueError or TypeError."""
    if len(entries) > MAX_PROMOTIONS:
        raise ValueError(f"there are {len(entries):,} promotions, and the limit is {MAX_PROMOTIONS:,}")
    return tuple(Promotion(**entry) for entry in entries)
