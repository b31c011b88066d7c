"""How many people have had each item lately. It travels in a bundle, and afresh as a part of a release."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table

SCALES = (0.25, 1.0, 6.0)  # of `half_life`, for each column of the counts
CURRENT = 1  # the column that says what is trending
# In half-lives. Counts from further than this after `now` describe the future, so the clock is wrong or a
# log is being replayed. Counts from further than this before it are no longer news.
FRESH = 4.0


@dataclass(frozen=True, eq=False)
class Trends:
    """`counts`, `(rows, 3)`, is for the catalog's first rows, and is 0 for any later one.

    Each person who had the item counts once, by 2^(−age / (scale × `half_life`)), where the age is that of
    their latest event at the time `as_of`. Both are in seconds.
    """

    as_of: float
    half_life: float
    counts: Table

    def padded(self, items: int) -> Floats:
        """The counts, `(items, 3)`."""
        return np.pad(self.counts.values(), ((0, items - len(self.counts.stored)), (0, 0)))

    def lag(self, now: float) -> float | None:
        """The counts' age in half-lives, or None if they may not be used yet."""
        lag = (now - self.as_of) / self.half_life
        return max(lag, 0.0) if lag >= -FRESH else None

    def to_json(self) -> dict[str, Any]:
        """What a manifest says of them. The counts go in `trends.npy`."""
        return {"as_of": self.as_of, "half_life": self.half_life, **self.counts.form()}

    @classmethod
    def parse(cls, described: Mapping[str, Any], npy: bytes, items: int) -> "Trends":
        """A bundle's trends. Raises ValueError, TypeError or KeyError unless they are sound.

        Args:
            described: What the manifest says of them.
            npy: The file of the counts.
            items: The size of the catalog.
        """
        counts = Table.from_npy(npy, described["dtype"], described["shape"], described["scale"])
        return cls.checked(described, counts, items)

    @classmethod
    def checked(cls, described: Mapping[str, Any], counts: Table, items: float = math.inf) -> "Trends":
        """As `parse`, with the same `described` and `items`, for `counts` that are already read."""
        as_of, half_life, stored = float(described["as_of"]), float(described["half_life"]), counts.stored
        if not (math.isfinite(as_of) and 1 <= half_life < 1e12):
            raise ValueError("the trends need a time, and a half-life of at least a second")
        if stored.shape[1:] != (len(SCALES),) or len(stored) > items or stored.min(initial=0) < 0:
            raise ValueError(f"the trends need {len(SCALES)} counts, none negative, for each of their items")
        return cls(as_of, half_life, counts)
