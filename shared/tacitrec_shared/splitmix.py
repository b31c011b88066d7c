"""SplitMix64 (Steele, Lea and Flood, 2014): small enough to port, so every language draws the same page."""

import os
from collections.abc import Sequence
from numbers import Integral

_MASK = 2**64 - 1


class Random:
    def __init__(self, seed: int | None) -> None:
        if seed is not None and not isinstance(seed, Integral):
            raise ValueError(f"seed must be a whole number or None, not {seed!r}")
        self._state: int | None = None if seed is None else int(seed) & _MASK

    def uniform(self) -> float:
        """A number in [0, 1), from the top 53 bits of the next output."""
        if self._state is None:  # most pages draw nothing
            self._state = int.from_bytes(os.urandom(8))
        self._state = z = (self._state + 0x9E3779B97F4A7C15) & _MASK
        z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
        z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & _MASK
        return ((z ^ (z >> 31)) >> 11) / 2**53

    def below(self, count: int) -> int:
        """A whole number in [0, count)."""
        return int(self.uniform() * count)

    def weighted(self, weights: Sequence[float]) -> int:
        """An index, with a chance in proportion to its weight."""
        rest = self.uniform() * sum(weights)
        for index, weight in enumerate(weights):
            rest -= weight
            if rest < 0:
                return index
        return len(weights) - 1
