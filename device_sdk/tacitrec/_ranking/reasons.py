"""Putting into words why an item is on a page."""

from collections.abc import Sequence

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec._page import Reason
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.groups import Group
from tacitrec_shared.format.trends import FRESH
from tacitrec_shared.scorers.interface import Profile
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
        self._bundle, self._contents, self._profile, self._events = bundle, bundle._contents, profile, events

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

    def by_history(self, row: int) -> Reason:
        own = ((self._profile.history.rows == row) & (self._profile.history.weights > 0)).nonzero()[0]
        if len(own) and self._profile.history.levels[own[0]] >= self._contents.feedback.like_level:
            return self._again(int(own[0]))
        cause = self._profile.cause(row)
        if cause is None or cause.entry is None:
            return self._rising(row) or (TASTE if cause else self.by_quality(row))
        event = self._events[cause.entry]
        cited = self._bundle.item(event.item_id)
        title = cited.title if cited else "an item that has left the catalog"
        if cause.kind == "tags":
            shared = [tag for tag in self._contents.catalog.tags[row] if tag in (cited or event).tags]
            if not shared:
                return Reason("tags", f"Described like {title}", event.item_id)
            return Reason("tags", f"Tagged {', '.join(shared[:3])}, like {title}", event.item_id)
        return Reason("history", f"Because you {_verb(event)} {title}", event.item_id)

    def _again(self, entry: int) -> Reason:
        """With three separate days or more, it names the usual gap between them."""
        history, event = self._profile.history, self._events[entry]
        alike = (history.event_entries == entry) & (history.event_weights >= history.weights[entry])
        times = np.sort(history.event_times[alike & (history.event_times <= history.now)])
        gaps = np.diff(times)[np.diff(times) >= DAY / 2] / DAY
        if len(gaps) < 2:
            return Reason("again", f"You {_verb(event)} this before", event.item_id)
        days = float(np.median(gaps))
        length, unit = next(each for each in _UNITS if days >= 0.9 * each[0] or each[0] == 1)
        count = max(round(days / length), 1)
        verb = "buy" if event.action.lower() == "purchase" else "come back to"
        every = unit if count == 1 else f"{count} {unit}s"
        return Reason("again", f"You {verb} this about every {every}", event.item_id)

    def by_balance(self, row: int) -> Reason:
        """As `by_history`, unless the item is one that the reranker makes room for."""
        reason = self.by_quality(row)
        return reason if reason.kind == "little_known" else self.by_history(row)

    def by_mixture(self, weights: Floats, row: int) -> Reason:
        """The account that adds the most to this item's place in the mixture."""
        accounts = self._contents.accounts
        shares = [
            weight * (found.sum() + 1e-9) / (account.values.sum() + 1e-9) if len(found) else 0.0
            for account, weight in zip(accounts, weights.tolist(), strict=True)
            for found in [account.values[account.items == row]]
        ]
        return by_account(accounts[int(np.argmax(shares))]) if max(shares) > 0 else self.by_quality(row)
