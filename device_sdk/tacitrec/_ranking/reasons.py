"""Putting into words why an item is on a page."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec._page import Reason
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.groups import Group
from tacitrec_shared.format.trends import FRESH
from tacitrec_shared.scorers.interface import Profile
from tacitrec_shared.scorers.mixture import Mixture
from tacitrec_shared.scorers.recency import DAY

WELL_RATED = 0.5  # standard deviations of quality: about the top third
POORLY_RATED = -1.0  # the bottom sixth, whose count of likes may be nothing but its noise
_VERBS = {"click": "opened", "view": "viewed", "purchase": "bought", "like": "liked"}
RISING, RISING_PEOPLE = 1.5, 5  # half as many again as usual, and more people than the noise could invent
_PERIODS = (0.25, "right now"), (2, "today"), (14, "this week"), (60, "this month")  # by days at most
_UNITS = (365, "year"), (30.4, "month"), (7, "week"), (1, "day")

TASTE = Reason("taste", "Fits your taste as a whole")
EXPLORE = Reason("explore", "Something different, to learn more about your taste")
QUESTION = Reason("question", "Your answer says a lot about your taste")


def _verb(event: Event) -> str:
    return _VERBS.get(event.action.lower(), "chose") if event.rating is None else "liked"


def by_account(account: Group) -> Reason:
    return Reason("account", f"Liked by the group “{account.name}”", account=account.name)


class Reasons:
    """Each method takes a catalog row. `events` speak for the entries of the profile's history."""

    def __init__(self, bundle: Bundle, profile: Profile, events: Sequence[Event]) -> None:
        self._contents, self._profile, self._events = bundle._contents, profile, events

    def by_quality(self, row: int) -> Reason:
        """For an item that is there for what others think of it, or for want of anything better."""
        contents = self._contents
        if contents.quality[row] < WELL_RATED or contents.feedback.kind != "stars":
            return self.by_popularity(row)
        if row >= contents.tail_start:
            return Reason("little_known", "Well rated and little known")
        return Reason("quality", "Well rated by reliable raters")

    def by_popularity(self, row: int) -> Reason:
        contents = self._contents
        if contents.popularity[row] > 0:
            if contents.quality[row] <= POORLY_RATED:
                return Reason("popular", "Others have tried it")
            well_known = row < contents.tail_start
            return Reason("popular", "Popular with many people" if well_known else "Liked by others")
        return Reason(
            "unknown", "New in the catalog" if row >= contents.trained else "Few people have rated it"
        )

    def by_trend(self, row: int) -> Reason:
        """For an item that many have had lately."""
        return self._rising(row) or Reason("trending", f"Popular {self._period() or 'at the last update'}")

    def _rising(self, row: int) -> Reason | None:
        period = self._period()
        if period and self._contents.rise[row] >= RISING and self._contents.recent[row] >= RISING_PEOPLE:
            return Reason("trending", f"Rising {period}")
        return None

    def _period(self) -> str | None:
        """When the counts are of, in words, or None if they are not of now."""
        trends, now = self._contents.trends, self._profile.history.now
        if trends is None or (lag := trends.lag(now)) is None or lag > FRESH:
            return None
        reach = trends.half_life * (1 + lag)
        return next((words for days, words in _PERIODS if reach <= days * DAY), "lately")

    @cached_property
    def _liked(self) -> dict[int, int]:
        """The entry of each catalog row that the user likes."""
        history = self._profile.history
        entries = ((history.levels >= self._contents.feedback.like_level) & (history.weights > 0)).nonzero()[
            0
        ]
        return dict(zip(history.rows[entries].tolist(), entries.tolist(), strict=True))

    def by_history(self, row: int) -> Reason:
        if row in self._liked:
            return self._again(self._liked[row])
        cause = self._profile.cause(row)
        if cause is None or cause.entry is None:
            return self._rising(row) or (TASTE if cause else self.by_quality(row))
        event = self._events[cause.entry]
        catalog, cited = self._contents.catalog, self._profile.history.rows.item(cause.entry)
        title = (
            (catalog.titles[cited] or event.item_id) if cited >= 0 else "an item that has left the catalog"
        )
        if cause.kind == "tags":
            tags = catalog.tags[cited] if cited >= 0 else event.tags
            shared = [tag for tag in catalog.tags[row] if tag in tags]
            if not shared:
                return Reason("tags", f"Described like {title}", event.item_id)
            return Reason("tags", f"Tagged {', '.join(shared[:3])}, like {title}", event.item_id)
        return Reason("history", f"Because you {_verb(event)} {title}", event.item_id)

    def _again(self, entry: int) -> Reason:
        """With three separate days or more, it names the usual gap between them."""
        history, event = self._profile.history, self._events[entry]
        own = (history.event_entries == entry).nonzero()[0]
        weights = history.event_weights[own].astype(history.weights.dtype)  # or 0.3 would be under itself
        alike = history.event_times[own[weights >= history.weights[entry]]]
        times = sorted(time for time in alike.tolist() if time <= history.now)
        gaps = [(later - earlier) / DAY for earlier, later in pairwise(times) if later - earlier >= DAY / 2]
        if len(gaps) < 2:
            return Reason("again", f"You {_verb(event)} this before", event.item_id)
        gaps.sort()
        days = (gaps[len(gaps) // 2] + gaps[(len(gaps) - 1) // 2]) / 2  # the median
        length, unit = next(each for each in _UNITS if days >= 0.9 * each[0] or each[0] == 1)
        count = int(days / length + 0.5)
        verb = "buy" if event.action.lower() == "purchase" else "come back to"
        every = unit if count == 1 else f"{count} {unit}s"
        return Reason("again", f"You {verb} this about every {every}", event.item_id)

    def by_balance(self, row: int) -> Reason:
        """As `by_history`, unless the item is one that the reranker makes room for."""
        if row >= self._contents.tail_start and (reason := self.by_quality(row)).kind == "little_known":
            return reason
        return self.by_history(row)

    def by_mixture(self, mixture: Mixture, weights: Floats, row: int) -> Reason:
        """The account that adds the most to this item's place in the mixture."""
        index = mixture.favourer(weights, row)
        return self.by_quality(row) if index is None else by_account(self._contents.accounts[index])
