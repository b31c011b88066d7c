"""Items that were shown and ignored lose some of their odds, and get them back with time."""

from collections.abc import Callable, Mapping

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._page import Page
from tacitrec._ranking.pinning import split_page_id
from tacitrec._store.clock import DRIFT
from tacitrec._store.pending import MAX_PENDING
from tacitrec._store.records import IGNORED_HALF_LIFE, MAX_PAGE_ITEMS, Ignored, digest
from tacitrec._store.store import Store
from tacitrec_shared.arrays import Array, Floats, Ints
from tacitrec_shared.format.catalog import SMALL

FADING_MODES = ("adaptive", "balanced", "discover", "accounts")  # the others promise one plain order
# If someone who wants an item passes it over with the chance p, each such view multiplies the odds that they
# want it by p. This is −ln p for p = 0.6, since a glance at a list takes in little of it.
LOSS_PER_VIEW = 0.5
LEAST_VIEWS = 0.05  # any less is forgotten, so that an item returns to exactly where it was


class Fading:
    """Turns what was shown into the store's ignored items, and those into a change of scores.

    The latest pages are *open*: it holds the places of their items that are neither seen nor reacted to.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[str, dict[str, int]] = {}
        self._bundle: Bundle | None = None
        self._ignored: Mapping[str, Ignored] | None = None
        self._rows: Ints = np.empty(0, np.intp)
        self._views: Floats = np.empty(0)
        self._times: Floats = np.empty(0)
        self._digests: tuple[Bundle, Array] | None = None  # by row

    def tilt(self, bundle: Bundle, now: float) -> "Floats | None":
        """What to add to each item's log-odds, `(items,)`, if anything. Views after `now` do not count."""
        self._follow(bundle)
        if not len(self._rows):
            return None
        ages = now - self._times
        views = self._views * np.exp2(np.maximum(ages, 0) / -IGNORED_HALF_LIFE.total_seconds())
        views[(views < LEAST_VIEWS) | (ages < -DRIFT.total_seconds())] = 0
        tilt = np.zeros(len(bundle._contents.catalog), np.float32)
        tilt[self._rows] = -LOSS_PER_VIEW * views
        return tilt

    def opened(self, page: Page) -> None:
        self._open[page.id] = {item.item_id: place for place, item in enumerate(page[:MAX_PAGE_ITEMS])}
        if len(self._open) > MAX_PENDING:
            del self._open[next(iter(self._open))]

    def settled(self, item_id: str | None) -> None:
        """The user has reacted to this item, or erased it. None is every item."""
        for places in self._open.values():
            if item_id is None:
                places.clear()
            else:
                places.pop(item_id, None)
        self._follow(self._bundle)

    def shown(self, page_id: str, upto: int | None, bundle: Callable[[], Bundle | None]) -> None:
        """Count a view of each of the first items, once for each page. Raises StoreError."""
        ranked_id, pinned = split_page_id(page_id)
        count = MAX_PAGE_ITEMS + len(pinned) if upto is None else int(upto)
        ranked_count = count - sum(position < count for position in pinned)
        if (places := self._open.get(page_id)) is not None:
            self._open[page_id] = {item_id: place for item_id, place in places.items() if place >= count}
            seen = [item_id for item_id, place in places.items() if place < count]
        else:
            seen = self._newly_seen(ranked_id, ranked_count, bundle())
        self._store.looked_at(ranked_id, ranked_count)
        if seen:
            self._store.ignore(seen)
            self._follow(self._bundle)

    def _newly_seen(self, page_id: str, count: int, bundle: Bundle | None) -> list[str]:
        """For a multileaved page from another process, of which the store has the digests."""
        if not (bundle and (impression := self._store.impression(page_id))):
            return []
        if self._digests is None or self._digests[0] is not bundle:
            ids = bundle._contents.catalog.ids
            blocks = (ids[start : start + SMALL] for start in range(0, len(ids) + 1, SMALL))
            self._digests = bundle, np.concatenate([np.array([*map(digest, each)], "S") for each in blocks])
        positions = range(impression.seen or 0, impression.looked_at(count).seen or 0)
        unclicked = (impression.items[x].encode() for x in positions if x not in impression.clicked)
        rows = (row for each in unclicked for row in (self._digests[1] == each).nonzero()[0].tolist())
        return [bundle._contents.catalog.ids[row] for row in rows]

    def _follow(self, bundle: Bundle | None) -> None:
        """Whatever changes the ignored items calls this, so that the next page need not."""
        ignored = self._store.ignored
        if bundle is not None and (ignored is not self._ignored or bundle is not self._bundle):
            found = [
                (row, each.views, each.time.timestamp())
                for row, each in zip(map(bundle._row_of.get, ignored), ignored.values(), strict=True)
                if row is not None
            ]
            rows, self._views, self._times = np.array(found).reshape(-1, 3).T
            self._rows, self._ignored, self._bundle = rows.astype(np.intp), ignored, bundle
