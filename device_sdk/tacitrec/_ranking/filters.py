"""Which items may be shown: withdrawals, expiry, `candidates`, `exclude`, `where` and mutes."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._ranking.column import Column
from tacitrec._ranking.conditions import Where as Where
from tacitrec._ranking.conditions import checked_mute, conditions
from tacitrec_shared.arrays import Floats, Mask
from tacitrec_shared.format.columns import distinct


def id_list(name: str, ids: Iterable[Any]) -> list[str]:
    """Ids from a collection of ids or of recommendations. Raises ValueError for anything else."""
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise ValueError(f"{name} must be a collection of ids, such as a list")
    found = [entry if isinstance(entry, str) else getattr(entry, "item_id", None) for entry in ids]
    if None in found:
        raise ValueError(f"the ids in {name} must be text")
    return found  # type: ignore[return-value]


class Filters:
    """One bundle's filters. A column is indexed when it is first asked for."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._catalog = bundle._contents.catalog
        self._columns: dict[str, Column] = {}
        self._last_muted: tuple[str, Mask] | None = None  # a user's mutes seldom change between pages

    @cached_property
    def _expires(self) -> "Floats | None":
        moments, codes = distinct(self._catalog.expires)
        return None if moments.count(None) == len(moments) else np.array(moments, np.float64)[codes]

    @cached_property
    def _withdrawn(self) -> Mask:
        withdrawn = np.zeros(len(self._catalog), bool)
        withdrawn[self._rows("withdrawn", self._bundle._withdrawn)] = True
        return withdrawn

    def _rows(self, name: str, ids: Iterable[Any]) -> list[int]:
        return [row for row in map(self._bundle._row_of.get, id_list(name, ids)) if row is not None]

    def column(self, name: str) -> Column:
        """The tags, or one of the operator's columns. Raises ValueError if there is none of that name."""
        if name not in self._columns:
            catalog = self._catalog
            if name != "tags" and name not in catalog.columns:
                known = ", ".join(["tags", *catalog.columns])
                raise ValueError(f"the catalog has no column {name!r}; it has {known}")
            cells = catalog.tags if name == "tags" else catalog.columns[name]
            self._columns[name] = Column(name, cells)
        return self._columns[name]

    def blocked(
        self, now: float, candidates: Iterable[Any] | None, exclude: Iterable[Any], where: Where | None
    ) -> Mask:
        """A new mask, `(items,)`, of what may not be shown. Raises ValueError for a malformed filter."""
        blocked = self._withdrawn.copy()
        if self._expires is not None:
            blocked |= self._expires <= now
        if candidates is not None:
            outside = np.ones_like(blocked)
            outside[self._rows("candidates", candidates)] = False
            blocked |= outside
        if type(exclude) is not tuple or exclude:
            blocked[self._rows("exclude", exclude)] = True
        if where is not None:
            blocked |= ~self.passing(where)
        return blocked

    def passing(self, where: Where, *, muting: bool = False) -> Mask:
        """The items that meet every condition, `(items,)`. Raises ValueError for a malformed one."""
        passed = np.ones(len(self._catalog), bool)
        for name, condition in conditions(where).items():
            passed &= self.column(name).matching(condition, muting=muting)
        return passed

    def muted(self, mutes: Iterable[Where]) -> "Mask | None":
        """The items that meet any of these, if any is given. Not to be written to. Raises ValueError.

        A mute outlives bundles, so one that this catalog's columns cannot answer matches nothing.
        """
        if isinstance(mutes, str | Mapping) or not isinstance(mutes, Iterable):
            raise ValueError('muted must be a list of wheres, such as [{"tags": "horror"}]')
        if not (checked := list(map(checked_mute, mutes))):
            return None
        key, last = repr(checked), self._last_muted
        if last is None or last[0] != key:
            matched = np.zeros(len(self._catalog), bool)
            for mute in checked:
                with suppress(ValueError):
                    matched |= self.passing(mute, muting=True)
            self._last_muted = last = key, matched
        return last[1]
