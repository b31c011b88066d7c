"""The items that can be recommended, column by column."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

Cell: TypeAlias = str | float | bool | tuple[str, ...] | None
MAX_ITEMS = 5_000_000
NEVER = 253_370_764_800  # the start of the year 9999, which databases write for an expiry that never comes
EARLIEST = -62_104_060_800  # the year 2: in any time zone, a datetime can still hold it


@dataclass(frozen=True)
class Catalog:
    """Every sequence has one entry per item.

    A missing title is "". `expires` is in seconds since 1970, or None for never. `columns` holds the
    operator's further columns, which apps filter on. A tuple there is a list of values, such as allergens.
    """

    ids: Sequence[str]
    titles: Sequence[str]
    tags: Sequence[Sequence[str]]
    expires: Sequence[float | None]
    columns: Mapping[str, Sequence[Cell]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of_ids(cls, ids: Sequence[str]) -> "Catalog":
        """A catalog that knows nothing but ids."""
        return cls(list(ids), [""] * len(ids), [()] * len(ids), [None] * len(ids))

    def select(self, ids: Sequence[str]) -> "Catalog":
        """These items in this order. An id that is not here gets empty cells."""
        row_of = {item_id: row for row, item_id in enumerate(self.ids)}
        rows = [row_of.get(item_id) for item_id in ids]

        def pick(column: Sequence[Any], empty: Any) -> list[Any]:
            return [empty if row is None else column[row] for row in rows]

        columns = {name: pick(column, None) for name, column in self.columns.items()}
        return Catalog(
            list(ids), pick(self.titles, ""), pick(self.tags, ()), pick(self.expires, None), columns
        )

    def with_lists_as_text(self) -> "Catalog":
        """The catalog as catalog.json holds it, where a list is the text "a|b", which every SDK splits."""
        columns = {
            name: ["|".join(cell) if isinstance(cell, tuple) else cell for cell in column]
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns)

    def to_json(self) -> dict[str, Any]:
        """The content of a bundle's catalog.json."""
        return {
            "ids": list(self.ids),
            "titles": list(self.titles),
            "tags": [list(tags) for tags in self.tags],
            "expires": list(self.expires),
            "columns": self.with_lists_as_text().columns,
        }

    @classmethod
    def from_json(cls, data: Any) -> "Catalog":
        """Raises ValueError, TypeError or KeyError unless `data` is a whole, well-typed catalog."""
        count = len(data["ids"])
        if count > MAX_ITEMS:
            raise ValueError(f"the catalog has {count:,} items, and the limit is {MAX_ITEMS:,}")

        def checked(name: str, column: Any, *types: type) -> Any:
            if type(column) is not list or len(column) != count or not set(map(type, column)) <= set(types):
                raise ValueError(f"the catalog's {name!r} must hold one value of the right type per item")
            return column

        ids = checked("ids", data["ids"], str)
        if len(set(ids)) != count:
            raise ValueError("the catalog repeats an id")
        tags = [tuple(entry) for entry in checked("tags", data["tags"], list)]
        distinct = {entry: entry for entry in tags}  # items with equal tags share one tuple
        if any(type(tag) is not str for entry in distinct for tag in entry):
            raise ValueError("the catalog has a tag that is not text")
        expires = checked("expires", data["expires"], float, int, type(None))
        moments = set(expires) - {None}
        if not all(map(math.isfinite, moments)):
            raise ValueError("the catalog has an expiry that is not a time")
        if moments and not EARLIEST <= min(moments) <= max(moments) < NEVER:
            expires = [
                None if moment is None or moment >= NEVER else max(moment, EARLIEST) for moment in expires
            ]
        columns = {
            name: checked(name, column, str, float, int, bool, type(None))
            for name, column in dict(data["columns"]).items()
        }
        titles = checked("titles", data["titles"], str)
        return cls(ids, titles, [distinct[entry] for entry in tags], expires, columns)
