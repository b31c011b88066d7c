"""A loaded bundle: what apps may read of it."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from tacitrec._modes import offered_modes
from tacitrec_shared.errors import BundleError
from tacitrec_shared.format.catalog import Cell, list_as_text
from tacitrec_shared.format.contents import Contents, read_contents
from tacitrec_shared.format.settings import Reranking
from tacitrec_shared.scorers.interface import SCORERS

_LOCALE = re.compile(r"([a-z]{2,3}(?:_[a-z0-9]{1,8})*)(?:[.@].*)?")  # BCP 47, or POSIX's de_AT.UTF-8


@dataclass(frozen=True)
class Item:
    """A catalog entry. `title` is the id where the catalog has none.

    `popularity` is the share of contributors who liked it, and `quality` is in standard deviations from a
    typical item. Both are estimates, and are usually 0 for an item that was not learned.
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
    """A representative account: a taste that about `size` people share, and its items, best first."""

    name: str
    size: int
    item_ids: tuple[str, ...]


class Bundle:
    """A model and its catalog, the same for everyone. Get one from `Bundle.load` or `Updater.update`.

    It has an `id`, a model `card` and `modes`, of which the first is the default.
    """

    def __init__(self, bundle_id: str, contents: Contents, withdrawn: Set[str] = frozenset()) -> None:
        _check_scorer(contents)
        self.id = bundle_id
        self.modes = offered_modes(contents)
        self.card: Mapping[str, Any] = contents.card
        self._contents = contents
        self._withdrawn = withdrawn
        self._row_of = contents.catalog.row_of()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Bundle":
        """Open a bundle file. It raises BundleError unless the format and the hashes are sound.

        Args:
            path: The file. No signature is checked, so it must come from a source that you trust.
        """
        bundle_id, contents = read_contents(Path(path))
        try:
            return cls(bundle_id, contents)
        except BundleError as error:
            raise BundleError(f"{path} is refused: {error}") from error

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
        """How soon the operator lets a liked item come back. None is never."""
        return self._contents.settings.repeat_after_days

    @property
    def accounts(self) -> tuple[Account, ...]:
        """The representative accounts, largest first."""
        ids = self._contents.catalog.ids
        return tuple(
            Account(group.name, group.size, tuple(ids[row] for row in group.items.tolist()))
            for group in self._contents.accounts
        )

    def item(self, item_id: str, locale: str | None = None) -> Item | None:
        """The catalog's entry, or None for an id that it does not know.

        Args:
            item_id: The item's id.
            locale: The language of its `title`, as for a `Ranker`.
        """
        row, title = self._row_of.get(item_id), self._titles(locale)
        if row is None:
            return None
        catalog = self._contents.catalog
        expires = catalog.expires[row]
        return Item(
            item_id,
            title(row),
            tuple(catalog.tags[row]),
            {name: list_as_text(column[row]) for name, column in catalog.columns.items()},
            None if expires is None else datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=expires),
            self._contents.popularity.item(row),
            self._contents.quality.item(row),
        )

    def _titles(self, locale: str | None) -> Callable[[int], str]:
        """What gives a row's title in this locale. Raises ValueError for a malformed locale."""
        catalog = self._contents.catalog
        columns = (
            []
            if locale is None
            else [catalog.columns[name] for name in _title_columns(catalog.columns, locale)]
        )

        def title(row: int) -> str:
            for column in columns:
                if (cell := column[row]) and isinstance(cell, str | tuple):
                    return cell if isinstance(cell, str) else ", ".join(cell)
            return catalog.titles[row] or catalog.ids[row]

        return title

    def __repr__(self) -> str:
        return f"<Bundle {self.id}: {len(self._contents.catalog):,} items>"


def _title_columns(names: Iterable[str], locale: str) -> list[str]:
    """For de-AT: `title_de_AT`, then `title_de` (the lookup of RFC 4647), then any other `title_de_...`."""
    found = _LOCALE.fullmatch(locale.lower().replace("-", "_")) if isinstance(locale, str) else None
    if not found:
        raise ValueError(f'locale must be a language tag such as "de" or "pt-BR", not {locale!r}')
    named, subtags = {re.sub("[- ]", "_", name.lower()): name for name in names}, found[1].split("_")
    wanted = ["_".join(["title", *subtags[:count]]) for count in range(len(subtags), 0, -1)]
    wanted += sorted(name for name in named if name.startswith(f"{wanted[-1]}_"))
    return [named[name] for name in dict.fromkeys(wanted) if name in named]


def _check_scorer(contents: Contents) -> None:
    if contents.scorer not in SCORERS:
        raise BundleError(f"its scorer, {contents.scorer!r}, is newer than this SDK: upgrade tacitrec")
    try:
        for name, shape in SCORERS[contents.scorer].shapes(contents).items():
            if (found := contents.tables[name].stored.shape) != shape:
                raise ValueError(f"the table {name} has the shape {found}, and not {shape}")
    except (LookupError, TypeError, ValueError) as error:
        raise BundleError(f"its scorer's tables are damaged: {error}") from error
