"""A loaded bundle: what apps may read of it."""

import os
from collections.abc import Mapping, Set
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from tacitrec._modes import offered_modes
from tacitrec_shared.format.catalog import Cell, list_as_text
from tacitrec_shared.format.contents import Contents, read_contents
from tacitrec_shared.format.settings import Reranking


@dataclass(frozen=True)
class Item:
    """A catalog entry. `title` is the id where the catalog has none.

    `popularity` is the share of contributors who liked it, and `quality` is in standard deviations from a
    typical item. Both are 0 where too few people rated it.
    """

    item_id: str
    title: str
    tags: tuple[str, ...]
    columns: Mapping[str, Cell]
    expires: datetime | None
    popularity: float
    quality: float


@dataclass(frozen=True)
class Account:
    """A representative account: the average of `size` people, and the items that they like, best first."""

    name: str
    size: int
    item_ids: tuple[str, ...]


class Bundle:
    """A model and its catalog, the same for everyone. Get one from `Bundle.load` or `Updater.update`.

    `id` names it, and `card` is the model card. `modes` are those that a
    `Ranker` can use with it, the default first.
    """

    def __init__(self, bundle_id: str, contents: Contents, withdrawn: Set[str] = frozenset()) -> None:
        self.id = bundle_id
        self.modes = offered_modes(contents)
        self.card: Mapping[str, Any] = contents.card
        self._contents = contents
        self._withdrawn = withdrawn
        self._row_of = contents.catalog.row_of()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Bundle":
        """Check the format and the hashes, or raise BundleError. The caller vouches for the source."""
        return cls(*read_contents(Path(path)))

    @cached_property
    def item_ids(self) -> tuple[str, ...]:
        """Every id in the catalog."""
        return tuple(self._contents.catalog.ids)

    @property
    def reranking(self) -> Reranking:
        """The operator's defaults for `balanced`."""
        return self._contents.settings.reranking

    @property
    def repeat_after_days(self) -> float | None:
        """The least gap that the operator set before a liked item may come back. None is never."""
        return self._contents.settings.repeat_after_days

    @property
    def accounts(self) -> tuple[Account, ...]:
        """The representative accounts, largest first."""
        ids = self._contents.catalog.ids
        return tuple(
            Account(group.name, group.size, tuple(ids[row] for row in group.items.tolist()))
            for group in self._contents.accounts
        )

    def item(self, item_id: str) -> Item | None:
        """The catalog's entry, or None for an id that it does not know."""
        row = self._row_of.get(item_id)
        if row is None:
            return None
        catalog = self._contents.catalog
        expires = catalog.expires[row]
        return Item(
            item_id,
            catalog.titles[row] or item_id,
            tuple(catalog.tags[row]),
            {name: list_as_text(column[row]) for name, column in catalog.columns.items()},
            None if expires is None else datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=expires),
            self._contents.popularity.item(row),
            self._contents.quality.item(row),
        )

    def __repr__(self) -> str:
        return f"<Bundle {self.id}: {len(self._contents.catalog):,} items>"
