"""What the operator's page says of a bundle. All of it comes from the SDK, as it would on any device."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from tempfile import TemporaryDirectory

import numpy as np

from tacitrec import Account, Bundle, Event, Item, Page, Ranker, Recommender
from tacitrec_shared.arrays import Floats

LISTED = 8  # items in a page, a search or a list of differences
ACCOUNT_ITEMS = 4
MAX_DOTS = 1200  # in the chart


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
    """Made once for each release. Like a device, it shows nothing that is withdrawn or has expired."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._accounts = bundle.accounts
        offered = {
            each.item_id for each in Ranker(bundle).recommend([], len(bundle.item_ids), mode="quality")
        }
        items = (bundle.item(item_id) for item_id in bundle.item_ids if item_id in offered)
        self._items = {item.item_id: item for item in items if item}  # the most rated first
        rated = [item for item in self._items.values() if item.popularity or item.quality]
        quality = percentiles(np.array([item.quality for item in rated]))
        popularity = percentiles(np.array([item.popularity for item in rated]))
        points = list(map(ItemPercentiles, rated, quality.tolist(), popularity.tolist()))
        self.dots = points[:: len(points) // MAX_DOTS + 1]
        self._by_gap = sorted(points, key=lambda each: each.popularity - each.quality)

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
            for account in sorted(self._accounts, key=lambda account: -account.size)
        ]

    def search(self, text: str, picked: Sequence[str]) -> list[Item]:
        """The most rated items that have every word in their title, tags or id."""
        words = set(text.casefold().split())

        def matches(item: Item) -> bool:
            described = " ".join([item.title, *item.tags, item.item_id]).casefold()
            return item.item_id not in picked and all(word in described for word in words)

        return list(islice(filter(matches, self._offered(self._items)), LISTED))

    def pages(self, history: Sequence[Event]) -> list[Page]:
        """What a new device with this history shows in each mode. The adaptive one needs a real store."""
        with TemporaryDirectory() as folder, Recommender(folder, fallback_bundle=self.bundle) as device:
            for event in history:
                device.record(event.item_id, event.action)
            return [device.recommend(LISTED, mode=mode, seed=0) for mode in device.modes]

    def _offered(self, item_ids: Iterable[str]) -> Iterable[Item]:
        return (item for item in map(self._items.get, item_ids) if item and _unexpired(item))


def _unexpired(item: Item) -> bool:
    return item.expires is None or item.expires.timestamp() > time.time()
