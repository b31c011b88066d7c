"""Limits on how many items of a page may share a value, such as a brand."""

from collections.abc import Callable, Mapping

import numpy as np

from tacitrec._ranking.column import Column
from tacitrec._ranking.order import OUT, best
from tacitrec_shared.arrays import Floats, Ints


class Caps:
    """Serves one page. It counts the values on it, and strikes the items whose value has had its share."""

    def __init__(self, limits: Mapping[str, int], column: Callable[[str], Column]) -> None:
        self._limits = [(column(name), limit, dict[object, int]()) for name, limit in limits.items()]
        self._room: Floats = np.zeros(len(self._limits[0][0].codes), np.float32)  # OUT for what is struck

    def count(self, row: int, utility: Floats) -> None:
        """Count an item of the page. Those that may no longer join it become OUT in `utility`, `(items,)`."""
        for column, limit, counts in self._limits:
            for value in set(column.values[column.codes[row]]) - {None, ""}:
                counts[value] = counts.get(value, 0) + 1
                if counts[value] == limit:
                    utility[column.holding(value)] = OUT

    def best(self, scores: Floats, k: int, rows: "Ints | None" = None) -> Ints:
        """As `order.best`, within the caps. `scores` are those of `rows`, or of every item."""
        chosen: list[int] = []
        left = scores.copy()
        while len(chosen) < k:
            left += self._room if rows is None else self._room[rows]
            if not len(places := best(left, k - len(chosen))):
                break
            left[places] = OUT
            for place, row in zip(
                places.tolist(), (places if rows is None else rows[places]).tolist(), strict=True
            ):
                if self._room[row] != OUT:
                    chosen.append(place)
                    self.count(row, self._room)
        return np.array(chosen, np.intp)
