"""From clicks on multileaved pages to weights: weight ∝ starting weight × exp(rate × faded credit).

That is Hedge (Freund and Schapire, 1997), with a fixed share kept back (Herbster and Warmuth, 1998).
Nothing here is stored. The weights are derived from the stored pages, so forgetting a click undoes it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._store.records import FORGOTTEN, Impression, digest
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.multileave import UNLISTED, credit, weighted_preferences
from tacitrec_shared.scorers.recency import DAY

RANKER_RATE = 0.15  # a few pages of clear preferences change the leader
ACCOUNT_RATE = 0.03  # lower, since every account is judged on every page
EXPLORATION = 0.05  # this share of the weight stays as it started, so that a loser can come back


@dataclass(frozen=True)
class Weights:
    """What this device has learned. Each mapping sums to 1, or is empty.

    `rankers` are those of the `adaptive` mode, where "accounts" stands for all the accounts together.
    `accounts` divides that weight by account name, in the order of `Bundle.accounts`.
    """

    rankers: Mapping[str, float]
    accounts: Mapping[str, float]


def reweighted(start: Floats, earned: Floats, rate: float) -> Floats:
    """Weights that sum to 1. Both arrays are `(rankers,)`, and `start` is positive."""
    start = start / start.sum(dtype=np.float64)
    exponent = np.log(np.maximum(start, 1e-300)) + rate * earned
    weights = np.exp(exponent - exponent.max())
    result: Floats = (1 - EXPLORATION) * weights / weights.sum() + EXPLORATION * start
    return result


def _pairs(impression: Impression) -> list[tuple[int, int, float]]:
    seen = None if impression.seen is None else max(impression.seen, max(impression.clicked, default=0) + 1)
    pairs = weighted_preferences(impression.comparison, impression.clicked, seen)
    return [pair for pair in pairs if impression.items[pair[1]] != FORGOTTEN]


def _lead(names: Sequence[str], credits: Sequence[float]) -> dict[str, float]:
    """Each ranker's credit above the page's mean, so that merely taking part earns nothing."""
    by_name: dict[str, list[float]] = {}
    for name, earned in zip(names, credits, strict=True):
        by_name.setdefault(name, []).append(earned)
    means = {name: sum(earned) / len(earned) for name, earned in by_name.items()}
    return {name: mean - sum(means.values()) / len(means) for name, mean in means.items()}


class Credits:
    """The credit of some named rankers and of one bundle's accounts. Each page is judged once.

    A ranker earns on the pages that it took part in. Every account is judged on every page's preferences
    by its own list, which is how the weights carry over to a release with other accounts. Position still
    favours none, since each counted pair was as likely to be shown in either order.
    """

    def __init__(self, bundle: Bundle, names: Sequence[str]) -> None:
        self._bundle = bundle
        self._names = names
        self._judged: dict[str, tuple[Impression, Floats]] = {}
        self._impressions: Mapping[str, Impression] | None = None
        self._times: Floats = np.empty(0)
        self._credits: Floats = np.empty(0)

    def totals(self, impressions: Mapping[str, Impression], now: float) -> tuple[Floats, Floats]:
        """The faded credit of the rankers and of the accounts. Pass a new mapping when the pages change."""
        contents = self._bundle._contents
        if impressions is not self._impressions:
            self._judged = {
                page_id: self._judgement(impression) for page_id, impression in impressions.items()
            }
            self._times = np.array([impression.time.timestamp() for impression in impressions.values()])
            self._credits = np.array([credits for _, credits in self._judged.values()]).reshape(
                len(impressions), len(self._names) + len(contents.accounts)
            )
            self._impressions = impressions
        half_lives = np.maximum(now - self._times, 0) / (contents.settings.half_life_days * DAY)
        totals = np.exp2(-half_lives) @ self._credits
        return totals[: len(self._names)], totals[len(self._names) :]

    def _judgement(self, impression: Impression) -> tuple[Impression, Floats]:
        known = self._judged.get(impression.page_id)
        if known is not None and known[0] is impression:
            return known
        pairs = _pairs(impression)
        lead = _lead(impression.rankers, credit(impression.comparison.ranks, pairs))
        by_account = credit(self._account_ranks(impression.items), pairs)
        return impression, np.array([*(lead.get(name, 0.0) for name in self._names), *by_account])

    def _account_ranks(self, items: Sequence[str]) -> list[list[int]]:
        column_of, ranks = self._rank_table
        found: list[list[int]] = ranks[:, [column_of.get(item, -1) for item in items]].tolist()
        return found

    @cached_property
    def _rank_table(self) -> tuple[dict[str, int], Ints]:
        """A column for each listed item's digest, and one more for the rest: `(accounts, listed + 1)`."""
        accounts, item_ids = self._bundle._contents.accounts, self._bundle._contents.catalog.ids
        listed = np.zeros(len(item_ids), bool)
        for account in accounts:
            listed[account.items] = True
        rows = listed.nonzero()[0]
        ranks = np.full((len(accounts), len(rows) + 1), UNLISTED, np.int32)
        for line, account in zip(ranks, accounts, strict=True):
            line[rows.searchsorted(account.items)] = np.arange(len(account.items))
        return {digest(item_ids[row]): column for column, row in enumerate(rows.tolist())}, ranks
