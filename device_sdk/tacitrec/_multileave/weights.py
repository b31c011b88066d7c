"""From clicks on multileaved pages to weights: weight ∝ starting weight × exp(rate × faded credit).

That is Hedge (Freund and Schapire, 1997), with a fixed share kept back (Herbster and Warmuth, 1998).
Nothing here is stored. The weights are derived from the stored pages, so forgetting a click undoes it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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

    `rankers` are those of the "adaptive" mode, and `accounts` divides the accounts' share among them by name.
    `close` names the accounts that really resemble the user, heaviest first, and may be empty.
    """

    rankers: Mapping[str, float]
    accounts: Mapping[str, float]
    close: tuple[str, ...] = ()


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


class Totals(NamedTuple):
    """Faded sums over the clicked pages. `evidence` counts those on which rankers competed."""

    evidence: float
    rankers: Floats
    accounts: Floats


class Credits:
    """The credit of some named rankers and of one bundle's accounts. Each page is judged once.

    A ranker earns on the pages that it took part in. Every account is judged on every page's preferences
    by its own list, which is how the weights carry over to a release with other accounts. Position still
    favours none, since each counted pair was as likely to be shown in either order.
    """

    def __init__(self, bundle: Bundle, names: Sequence[str]) -> None:
        self._bundle = bundle
        self._names = names
        self._judged: dict[str, tuple[Impression, bytes]] = {}
        self._impressions: Mapping[str, Impression] | None = None
        self._table: Floats = np.empty(0)  # for each page: its time, its evidence and the credits

    def totals(self, impressions: Mapping[str, Impression], now: float) -> Totals:
        """Pass a new mapping when the pages change."""
        contents, rankers = self._bundle._contents, len(self._names)
        if impressions is not self._impressions:
            known = self._judged
            self._judged = {
                key: held if (held := known.get(key)) and held[0] is page else (page, self._judgement(page))
                for key, page in impressions.items()
            }
            rows = b"".join([row for _, row in self._judged.values()])
            self._table = np.frombuffer(rows).reshape(-1, 2 + rankers + len(contents.accounts))
            self._impressions = impressions
        half_lives = np.minimum(self._table[:, 0] - now, 0) / (contents.settings.half_life_days * DAY)
        totals = np.exp2(half_lives).dot(self._table)
        return Totals(totals.item(1), totals[2 : 2 + rankers], totals[2 + rankers :])

    def _judgement(self, impression: Impression) -> bytes:
        """The page's row of the table. Bytes join many times faster than arrays do."""
        pairs = _pairs(impression)
        lead = _lead(impression.rankers, credit(impression.comparison.ranks, pairs))
        row = [impression.time.timestamp(), len(lead) > 1, *(lead.get(name, 0.0) for name in self._names)]
        return np.concatenate([row, self._account_credits(impression.items, pairs)]).tobytes()

    def _account_credits(self, items: Sequence[str], pairs: list[tuple[int, int, float]]) -> Floats:
        """`credit`, for all the accounts at once."""
        if not pairs:
            return np.zeros(len(self._bundle._contents.accounts))
        column_of, ranks = self._rank_table
        winners, losers, weights = zip(*pairs, strict=True)
        above, below = (ranks[:, [column_of.get(items[x], -1) for x in side]] for side in (winners, losers))
        credits: Floats = np.sign(below - above) @ np.array(weights)
        return credits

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
