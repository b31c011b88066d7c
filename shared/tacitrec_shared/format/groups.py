"""A group of contributors, published as an average: a representative account or a row of the panel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Floats, Ints

VALUE_STEPS = 1000


@dataclass(frozen=True, eq=False)
class Group:
    """`items` are catalog rows, best first. `values`, from 0 to 1, say how much the group likes each.

    `size` is the number of people averaged.
    """

    name: str
    size: int
    items: Ints
    values: Floats

    def to_json(self) -> dict[str, Any]:
        values = np.rint(self.values * VALUE_STEPS).astype(int)
        return {"name": self.name, "size": self.size, "items": self.items.tolist(), "values": values.tolist()}

    @classmethod
    def from_json(cls, data: Any, catalog_size: int) -> "Group":
        """Raises ValueError, TypeError, OverflowError or KeyError unless `data` is a valid group."""
        items = np.array(data["items"], np.int64)
        values = np.array(data["values"], np.float32) / VALUE_STEPS
        if type(data["name"]) is not str or type(data["size"]) is not int:
            raise ValueError("a group needs a name and a size")
        if items.ndim != 1 or items.shape != values.shape or len(set(data["items"])) != len(items):
            raise ValueError("a group needs distinct items, and one value for each")
        if not ((items >= 0) & (items < catalog_size) & (values >= 0) & (values <= 1)).all():
            raise ValueError("a group lists an item outside the catalog, or a value outside 0 to 1000")
        return cls(data["name"], data["size"], items, values)
