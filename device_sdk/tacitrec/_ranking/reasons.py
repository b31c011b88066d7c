"""Putting into words why an item is on a page."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from tacitrec._event import Event
from tacitrec._page import Reason, reason
from tacitrec._ranking.model import Model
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
_PERIODS = (0.25, "right_now"), (2, "today"), (14, "this_week"), (60, "this_month")  # by days at most
_UNITS = (365, "year"), (30.4, "month"), (7, "week"), (1, "day")

TASTE, EXPLORE, QUESTION = reason("taste"), reason("explore"), reason("question")


def _verb(event: Event) -> str:
    return _VERBS.get(event.action.lower(), "chose") if event.rating is None else "liked"


class Reasons:
    """Each method takes a catalog row. `events` speak for the entries of the profile's history."""

    def __init__(self, model: Model, profile: Profile, events: Sequence[Event]) -> None:
        self._contents, self._profile, self._events = model.contents, profile, events
        self._model, self._title = model, model.title

    def by_quality(self, row: int) -> Reason:
        """For an item that is there for what others think of it, or for want of anything better."""
        contents = self._contents
        if contents.quality[row] < WELL_RATED or contents.feedback.kind != "stars":
            return self.by_popularity(row)
        if row >= contents.tail_start:
            return reason("little_known")
        return reason("quality")

    def by_popularity(self, row: int) -> Reason:
        contents = self._contents
        if contents.popularity[row] > 0:
            if contents.quality[row] <= POORLY_RATED:
                return reason("popular.tried")
            return reason("popular" if row < contents.tail_start else "popular.liked")
        return reason("unknown.new" if row >= contents.trained else "unknown.rare")

    def by_trend(self, row: int) -> Reason:
        """For an item that many have had lately."""
        return self._rising(row) or reason(f"trending.{self._period() or 'earlier'}")

    def _rising(self, row: int) -> Reason | None:
        period = self._period()
        if period and self._contents.recent[row] >= RISING_PEOPLE and self._contents.rise(row) >= RISING:
            return reason(f"trending.rising_{period}")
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
        if cause.kind == "tags":
            tags = catalog.tags[cited] if cited >= 0 else event.tags
            shared = tuple(tag for tag in catalog.tags[row] if tag in tags)[:3]
            if cited >= 0 and shared:
                return reason("tags", event.item_id, tags=shared, title=self._title(cited))
            if cited >= 0:
                return reason("tags.words", event.item_id, title=self._title(cited))
            if shared:
                return reason("tags.gone", event.item_id, tags=shared)
        if cited < 0:
            return reason("history.gone", event.item_id)
        return reason(f"history.{_verb(event)}", event.item_id, title=self._title(cited))

    def _again(self, entry: int) -> Reason:
        """With three separate days or more, it names the usual gap between them."""
        history, event = self._profile.history, self._events[entry]
        own = (history.event_entries == entry).nonzero()[0]
        weights = history.event_weights[own].astype(history.weights.dtype)  # or 0.3 would be under itself
        alike = history.event_times[own[weights >= history.weights[entry]]]
        times = sorted(time for time in alike.tolist() if time <= history.now)
        gaps = [(later - earlier) / DAY for earlier, later in pairwise(times) if later - earlier >= DAY / 2]
        if len(gaps) < 2:
            return reason(f"again.{_verb(event)}", event.item_id)
        gaps.sort()
        days = (gaps[len(gaps) // 2] + gaps[(len(gaps) - 1) // 2]) / 2  # the median
        length, unit = next(each for each in _UNITS if days >= 0.9 * each[0] or each[0] == 1)
        count = int(days / length + 0.5)
        habit = "buy" if event.action.lower() == "purchase" else "return"
        return reason(f"again.{habit}_{unit}{'s' * (count > 1)}", event.item_id, count=count)

    def by_account(self, account: Group) -> Reason:
        far = self._liked and not any(self.close_accounts)
        return reason("account.far" if far else "account", account=account.name)

    @cached_property
    def close_accounts(self) -> list[bool]:
        """Whether each account is close to the user's likes."""
        return self._model.accounts.close(self._liked.keys()) if self._contents.accounts else []

    def by_mixture(self, mixture: Mixture, weights: Floats, row: int) -> Reason:
        """The account that adds the most to this item's place in the mixture."""
        index = mixture.favourer(weights, row)
        return self.by_quality(row) if index is None else self.by_account(self._contents.accounts[index])
