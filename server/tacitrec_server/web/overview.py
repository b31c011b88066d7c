"""What the operator's page says of a bundle. All of it comes from the SDK, as it would on any device."""

import re
import time
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import islice
from tempfile import TemporaryDirectory

import numpy as np

from tacitrec import Account, Bundle, Item, Page, Ranker, Recommender
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_server.release.card import sections
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.promotions import Promotion

LISTED = 8  # items in a page, a search or a list of differences
LONGEST_PAGE = 50  # a page grows up to this length, to show a pin
ACCOUNT_ITEMS = 4
MAX_TAGS = 100  # in the preview's filter
MAX_DOTS = 1200  # in the chart
# Accents only, since Japanese voicing marks change the word. A stroke is no accent to Unicode.
_PLAIN = dict.fromkeys(range(0x300, 0x370)) | str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "æ": "ae", "œ": "oe"}
)


@dataclass(frozen=True)
class ItemPercentiles:
    """An item's percentiles among the rated items, from 0 to 100."""

    item: Item
    quality: float
    popularity: float


def percentiles(values: Floats) -> Floats:
    """The share of the values below each, with ties counting half."""
    ordered = np.sort(values)
    places = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return np.asarray(50 * places / max(len(values), 1))


class Overview:
    """Made once for each release. Like a device, it offers nothing that is withdrawn or has expired."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self._ranker, contents = bundle, Ranker(bundle), bundle._contents
        self.card, self.has_stars = sections(bundle.id, contents), contents.feedback.kind == "stars"
        self.has_model = bool(contents.learned or bundle.accounts)
        self.unprotected = not (contents.card.get("from_catalog_alone") or Guarantee.of_card(contents.card))
        # Ranked at a time when nothing had expired, this lacks the withdrawn items alone.
        dawn = datetime.min.replace(tzinfo=UTC)
        ranked = self._ranker.recommend([], len(bundle.item_ids), mode="quality", now=dawn)
        kept = {each.item_id for each in ranked}
        items = list(filter(None, map(bundle.item, bundle.item_ids)))  # the most rated first
        self._items = {item.item_id: item for item in items if item.item_id in kept}
        self.withdrawn = [item for item in items if item.item_id not in kept]
        rated = [item for item in self._items.values() if item.popularity or item.quality]
        quality = percentiles(np.array([item.quality for item in rated]))
        popularity = percentiles(np.array([item.popularity for item in rated]))
        points = list(map(ItemPercentiles, rated, quality.tolist(), popularity.tolist()))
        self.dots = points[:: len(points) // MAX_DOTS + 1]
        self._by_gap = sorted(points, key=lambda each: each.popularity - each.quality)

    def offered(self) -> int:
        """How many items a device with this release can show now."""
        return len(self._items) - len(self.expired())

    def expired(self) -> list[Item]:
        """The items that are past their date, and were not withdrawn."""
        return [item for item in self._items.values() if not _unexpired(item)]

    def differences(self) -> tuple[list[ItemPercentiles], list[ItemPercentiles]]:
        """The items whose quality is furthest above their popularity, and furthest below."""
        points = [point for point in self._by_gap if _unexpired(point.item)]
        above = (point for point in points if point.quality > point.popularity)
        below = (point for point in points[::-1] if point.quality < point.popularity)
        return list(islice(above, LISTED)), list(islice(below, LISTED))

    def accounts(self) -> list[tuple[Account, list[Item]]]:
        """Each account with the head of its list, the largest first."""
        return [
            (account, list(islice(self._offered(account.item_ids), ACCOUNT_ITEMS)))
            for account in sorted(self.bundle.accounts, key=lambda account: -account.size)
        ]

    def search(self, text: str, picked: Collection[str]) -> tuple[list[Item], list[Item]]:
        """The items that have this id, or every word in their title, tags or id.

        Returns those on offer, and the others. The id's item leads, then whole words, then the most rated.
        """
        words, exact = _normalize(text).split(), text.strip()
        found = [
            (item.item_id != exact, sum(f" {word} " not in described for word in words), item)
            for item, described in self._described
            if item.item_id == exact
            or (all(word in described for word in words) if words else exact in item.title)
        ]
        items = [item for *_, item in sorted(found, key=lambda each: each[:2]) if item.item_id not in picked]
        offered = {item.item_id: item for item in self._offered(item.item_id for item in items)}
        return list(offered.values()), [item for item in items if exact and item.item_id not in offered]

    @cached_property
    def _described(self) -> list[tuple[Item, str]]:
        return [
            (item, _searchable(item.title, *item.tags, item.item_id))
            for item in (*self._items.values(), *self.withdrawn)
        ]

    def pages(self, picks: Mapping[str, str], tag: str = "") -> tuple[list[Page], dict[str, Page]]:
        """What a new device with these reactions shows in each mode, and on the "basket" and "again" shelves.

        A `tag` filters them all. The adaptive mode needs a real store.
        """
        where = {"tags": tag} if tag else None
        liked = [item_id for item_id, action in picks.items() if action == "like"]
        now = datetime.now(UTC)
        running = (
            each for each in self.bundle._contents.promotions if each.start <= now.timestamp() < each.end
        )
        size = min(max([LISTED, *((each.position or 0) + 1 for each in running)]), LONGEST_PAGE)
        due = now + timedelta(days=self.bundle.repeat_after_days or 0, seconds=1)
        with (
            TemporaryDirectory() as folder,
            Recommender(folder, None, self.bundle, clock=lambda: now) as device,
        ):
            for item_id, action in picks.items():
                device.record(item_id, action)
            pages = [device.recommend(size, mode=mode, where=where, seed=0) for mode in device.modes]
            if not liked:
                return pages, {}
            again = device.recommend(LISTED, again="only", where=where, now=due, promotions=False)
            return pages, {"basket": device.similar(liked, LISTED, where=where), "again": again}

    @cached_property
    def tags(self) -> list[str]:
        """The commonest, for the preview's filter."""
        counts = Counter(tag for item in self._items.values() for tag in item.tags)
        return sorted((tag for tag, _ in counts.most_common(MAX_TAGS)), key=str.casefold)

    def promotions(self, now: datetime) -> list[tuple[str, str, datetime, datetime]]:
        """What each of the operator's does, its state, its start and its end."""
        listed = []
        for each in self.bundle._contents.promotions:
            start, end = (datetime.fromtimestamp(seconds, UTC) for seconds in (each.start, each.end))
            state = "ended" if now >= end else self._obstacle(each, max(start, now))
            state = state or ("to come" if now < start else "running")
            listed.append((self._in_words(each), state, start, end))
        return listed

    def _obstacle(self, promotion: Promotion, when: datetime) -> str:
        """Why devices pass over it, or "" if they do not."""
        if promotion.item is not None and self.bundle.item(promotion.item) is None:
            return "no effect: the item is not in this release"
        among = None if promotion.item is None else [promotion.item]
        with suppress(ValueError):  # this release may lack a column that it names
            if self._ranker.recommend(
                [], 1, mode="quality", candidates=among, where=promotion.where, now=when
            ):
                return ""
        return (
            "no effect: the item is withdrawn or expired" if among else "no effect: no item on offer matches"
        )

    def _in_words(self, promotion: Promotion) -> str:
        if promotion.item is None or promotion.position is None:
            clauses = (_clause(*pair) for pair in (promotion.where or {}).items())
            return f"Items whose {' and whose '.join(clauses)} get {promotion.factor:g} times their odds"
        item = self.bundle.item(promotion.item)
        return f"{item.title if item else promotion.item}, pinned to place {promotion.position + 1}"

    def _offered(self, item_ids: Iterable[str]) -> Iterable[Item]:
        return (item for item in map(self._items.get, item_ids) if item and _unexpired(item))


def _clause(column: str, condition: object) -> str:
    """Such as "price is at least 3 and at most 9"."""
    is_, is_not = ("include", "do not include") if column == "tags" else ("is", "is not")
    verbs = {"": is_, "not": is_not, "min": "is at least", "max": "is at most"}
    parts = []
    for word, values in (condition if isinstance(condition, Mapping) else {"": condition}).items():
        shown = (
            f"“{each}”" if isinstance(each, str) else str(each).lower()
            for each in (values if isinstance(values, list) else [values])
        )
        parts.append(f"{verbs.get(word, word)} {' or '.join(shown)}")
    return f"{column} {' and '.join(parts)}"


def _normalize(text: str, gap: str = "") -> str:
    """With no case or accents, and `gap` in place of punctuation."""
    bare = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return re.sub(r"[^\w\s]", gap, unicodedata.normalize("NFC", bare))


def _searchable(*texts: str) -> str:
    """In both spellings, so that "walle" and "wall e" are each whole words of "WALL·E"."""
    text = " ".join(texts)
    return f" {_normalize(text)} {_normalize(text, ' ')} "


def _unexpired(item: Item) -> bool:
    return item.expires is None or item.expires.timestamp() > time.time()
