"""The operator's choices that travel in the bundle."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Integral, Real
from typing import Any


@dataclass(frozen=True)
class Reranking:
    """How much relevance a page gives up for quality and variety. 0 turns a setting off, and 1 is strong.

    `quality` favours items that are well rated, and `variety` those unlike the ones already on
    the page. `long_tail` is the least share of a page from outside the most rated quarter. `caps` limits
    how many items of a page may share a value, by "tags" or a column, as in `{"tags": 4, "brand": 2}`.
    Raises ValueError for a number out of range.
    """

    quality: float = 0.1
    long_tail: float = 0.1
    variety: float = 0.1
    caps: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("quality", "long_tail", "variety"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
            object.__setattr__(self, name, float(value))
        if not isinstance(self.caps, Mapping):
            raise ValueError(f"caps must map 'tags' or a column to a number, not be {self.caps!r}")
        for name, cap in self.caps.items():
            if isinstance(cap, bool) or not isinstance(cap, Integral) or cap < 1:
                raise ValueError(f"the cap on {name!r} must be a whole number of at least 1, not {cap!r}")
        object.__setattr__(self, "caps", {name: int(cap) for name, cap in self.caps.items()})


@dataclass(frozen=True)
class Settings:
    """`repeat_after_days` lets an item from the history come back after that long; None means never.

    An event counts half as much for every `half_life_days` that it is older than the newest one.
    `hiding_actions` take their item off later pages, as ratings and dislikes always do. None is every action
    that has a weight.
    """

    reranking: Reranking = field(default_factory=Reranking)
    repeat_after_days: float | None = None
    half_life_days: float = 90.0
    hiding_actions: Sequence[str] | None = None

    def __post_init__(self) -> None:
        repeat, half_life = self.repeat_after_days, self.half_life_days
        if repeat is not None and not (isinstance(repeat, int | float) and 0 <= repeat < 1e6):
            raise ValueError(f"repeat_after_days must be a number of days, not {repeat!r}")
        if not (isinstance(half_life, int | float) and 0 < half_life < 1e9):
            raise ValueError(f"half_life_days must be a positive number of days, not {half_life!r}")
        if (names := self.hiding_actions) is not None:
            if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
                raise ValueError(f'hiding_actions must be a list such as ["purchase"], not {names!r}')
            object.__setattr__(self, "hiding_actions", tuple(name.lower() for name in names))

    def to_json(self) -> dict[str, Any]:
        """What a manifest says of them."""
        settings = asdict(self)
        if self.hiding_actions is None:
            del settings["hiding_actions"]
        return settings
