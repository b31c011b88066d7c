"""Finding an id's row in a large catalog, without a dictionary of every id."""

import operator
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import pairwise, starmap
from typing import Any

from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.columns import PackedColumn

SEARCH_COST = 50  # a search takes about as long as putting this many ids in a dictionary


class RowIndex(Mapping[str, int]):
    """Searches by bisection. `order`, `(items,)`, has the rows by rising id.

    It remembers what it finds, and indexes every id once that would have been the quicker way.
    Raises ValueError unless the order is right, which also shows that no id is repeated.
    """

    def __init__(self, ids: PackedColumn, order: Ints) -> None:
        if ids.codes is not None or len(order) != len(ids) or ((order < 0) | (order >= len(ids))).any():
            raise ValueError("the catalog's order does not fit its ids")
        if not all(starmap(operator.lt, pairwise(ids.texts(order)))):
            raise ValueError("the catalog repeats an id, or its order is wrong")
        self._ids, self._order = ids, order
        self._found: dict[str, int | None] = {}
        self._complete = False

    def get(self, item_id: str, default: Any = None, /) -> Any:
        """As a dictionary's."""
        if not self._complete and item_id not in self._found and isinstance(item_id, str):
            self._search(item_id)
        row = self._found.get(item_id)
        return default if row is None else row

    def __getitem__(self, item_id: str) -> int:
        if (row := self.get(item_id)) is None:
            raise KeyError(item_id)
        return int(row)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)

    def _search(self, item_id: str) -> None:
        ids, order = self._ids, self._order
        if len(self._found) * SEARCH_COST > len(ids):
            self._found.update(zip(ids, range(len(ids)), strict=True))
            self._complete = True
            return
        place = bisect_left(order.data, item_id, key=ids.__getitem__)
        found = place < len(ids) and ids[order.item(place)] == item_id
        self._found[item_id] = order.item(place) if found else None
