"""What ranking returns."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar, Protocol, TypeAlias, overload

_VERBS = ("liked", "opened", "viewed", "bought", "chose")
_PERIODS = ("right now", "today", "this week", "this month", "lately")
_HABITS = {"buy": "You buy this about every", "return": "You come back to this about every"}
_UNITS = ("day", "week", "month", "year")
_TEMPLATES = {
    **{f"history.{verb}": f"Because you {verb} {{title}}" for verb in _VERBS},
    "history.gone": "Because of an item that has left the catalog",
    "taste": "Fits your taste as a whole",
    "tags": "Tagged {tags}, like {title}",
    "tags.words": "Described like {title}",
    "tags.gone": "Tagged {tags}, like an item that has left the catalog",
    **{f"again.{verb}": f"You {verb} this before" for verb in _VERBS},
    **{f"again.{name}_{unit}": f"{text} {unit}" for name, text in _HABITS.items() for unit in _UNITS},
    **{
        f"again.{name}_{unit}s": f"{text} {{count}} {unit}s"
        for name, text in _HABITS.items()
        for unit in _UNITS
    },
    **{f"trending.{period.replace(' ', '_')}": f"Popular {period}" for period in _PERIODS},
    **{f"trending.rising_{period.replace(' ', '_')}": f"Rising {period}" for period in _PERIODS},
    "trending.earlier": "Popular at the last update",
    "account": "Liked by the group “{account}”",
    "account.far": "No group is close to your taste. Liked by “{account}”",
    "panel": "Liked by objective raters",
    "panel.like_you": "Liked by objective raters with a taste like yours",
    "little_known": "Well rated and little known",
    "quality": "Well rated",
    "popular": "Popular with many people",
    "popular.liked": "Liked by others",
    "popular.tried": "Others have tried it",
    "similar": "Similar to {title}",
    "similar.basket": "Goes with {title}",
    "explore": "Something different, to learn more about your taste",
    "question": "Your answer says a lot about your taste",
    "app": "Picked by {account}",
    "promoted": "Promoted",
    "unknown": "Not in the catalog",
    "unknown.new": "New in the catalog",
    "unknown.rare": "Few people have rated it",
}
_PART = re.compile(r"\{([a-z]+)\}")

Template: TypeAlias = str | Callable[[Mapping[str, Any]], str]


@dataclass(frozen=True)
class Reason:
    """Why an item is on the page. `str(reason)` is its `text`, in English.

    Later versions may add values of `kind`. `item_id` is the item that the text cites, and `account` the
    account or ranker, if any. `template` is the sentence's key in `Reason.TEMPLATES`, and `parts` fills its
    placeholders: a `title`, a tuple of `tags`, an `account` or a `count`.
    """

    TEMPLATES: ClassVar[Mapping[str, str]] = MappingProxyType(_TEMPLATES)

    kind: str
    text: str
    item_id: str | None = None
    account: str | None = None
    template: str = ""
    parts: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def translate(self, templates: Mapping[str, Template]) -> str:
        """The text in the app's own words. For a boosted item it starts with the template "promoted".

        Args:
            templates: For any keys of `Reason.TEMPLATES`, a sentence with the same placeholders, or a
                function of `parts`, which can choose a plural form. A key that is missing stays in English.
        """
        if self.template not in _TEMPLATES:
            return self.text
        keys = ["promoted"] * (self.kind == "promoted" != self.template) + [self.template]
        return ". ".join(_filled(templates.get(key, _TEMPLATES[key]), self.parts) for key in keys)

    def __str__(self) -> str:
        return self.text


def reason(template: str, item_id: str | None = None, **parts: Any) -> Reason:
    """The reason with this key of `Reason.TEMPLATES`. The key starts with its kind."""
    text = _TEMPLATES[template].format_map(parts | {"tags": ", ".join(parts.get("tags", ()))})
    return Reason(template.partition(".")[0], text, item_id, parts.get("account"), template, parts)


def _filled(template: Template, parts: Mapping[str, Any]) -> str:
    def part(gap: re.Match[str]) -> str:
        value = parts.get(gap[1], gap[0])
        return ", ".join(value) if isinstance(value, tuple) else str(value)

    return template(parts) if callable(template) else _PART.sub(part, template)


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
    """One item of a page, with `item_id`, `title`, `tags`, and a `score` on the scale of its mode."""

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
        """The entropy of the chance of liking it, as `predict` gives."""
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
    """A sequence of `Recommendation`s, best first, with an `id`, a `mode`, a `bundle_id` and `personalized`.

    Two pages are equal when their items are.
    """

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
