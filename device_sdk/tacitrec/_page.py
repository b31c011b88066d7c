"""What ranking returns."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, overload


@dataclass(frozen=True)
class Reason:
    """Why an item is on the page. `str(reason)` is its text, in English.

    `kind` is one of "history", "taste", "tags", "again", "trending", "account", "panel", "little_known",
    "quality", "popular", "similar", "explore", "question", "app", "promoted" and "unknown"; later versions
    may add more. `item_id` is the item that the text cites, and `account` the account or ranker, if any.
    """

    kind: str
    text: str
    item_id: str | None = None
    account: str | None = None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Prediction:
    """`probability` is the chance of liking the item, and `uncertainty` its entropy, from 0 to 1 bit.

    `rating` and its standard deviation are on the bundle's scale, or None where it learned from no stars.
    """

    item_id: str
    probability: float
    uncertainty: float
    rating: float | None
    rating_sd: float | None


class Details(Protocol):
    """The costly part of a page, by position, worked out when it is first read."""

    def uncertainty(self, position: int) -> float: ...

    def reason(self, position: int) -> Reason: ...


@dataclass(frozen=True)
class _Settled:
    """One item's details, with nothing of the model or the history behind them."""

    entropy: float
    why: Reason

    def uncertainty(self, position: int) -> float:
        return self.entropy

    def reason(self, position: int) -> Reason:
        return self.why


class Recommendation:
    """One item of a page. `score` is on the scale of the mode that ranked it."""

    __slots__ = ("_details", "_position", "item_id", "score", "tags", "title")

    def __init__(
        self, item_id: str, title: str, tags: Sequence[str], score: float, details: Details, position: int
    ) -> None:
        self.item_id = item_id
        self.title = title or item_id
        self.tags = tags
        self.score = score
        self._details = details
        self._position = position

    @property
    def uncertainty(self) -> float:
        """The same as `predict` gives."""
        return self._details.uncertainty(self._position)

    @property
    def reason(self) -> Reason:
        """Why it is on the page."""
        return self._details.reason(self._position)

    def __reduce__(self) -> tuple[type["Recommendation"], tuple[object, ...]]:
        details = _Settled(self.uncertainty, self.reason)
        return Recommendation, (self.item_id, self.title, self.tags, self.score, details, 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recommendation) and (self.item_id, self.score) == (
            other.item_id,
            other.score,
        )

    def __hash__(self) -> int:
        return hash((self.item_id, self.score))

    def __repr__(self) -> str:
        return f"<Recommendation {self.item_id!r}: {self.title!r}, score {self.score:.3f}>"


class Page(Sequence[Recommendation]):
    """Recommendations, best first. Two pages are equal when their items are, whatever their `id`."""

    def __init__(
        self,
        items: Iterable[Recommendation],
        *,
        bundle_id: str,
        personalized: bool,
        mode: str,
        id: str | None = None,
    ) -> None:
        self._items = tuple(items)
        self.bundle_id = bundle_id
        self.personalized = personalized
        self.mode = mode
        self.id = id or os.urandom(8).hex()

    @overload
    def __getitem__(self, index: int) -> Recommendation: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Recommendation]: ...
    def __getitem__(self, index: int | slice) -> Recommendation | Sequence[Recommendation]:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Recommendation]:
        return iter(self._items)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Page) and self._items == other._items

    def __hash__(self) -> int:
        return hash(self._items)

    def __repr__(self) -> str:
        return f"<Page {self.id}: {len(self)} items, {self.mode}>"
