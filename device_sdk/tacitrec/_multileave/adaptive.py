"""Which rankers take part in a page, and the page that multileaving makes of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._multileave.weights import ACCOUNT_RATE, RANKER_RATE, Ledger, Weights, moved
from tacitrec._page import Page, Recommendation
from tacitrec._ranking.filters import id_list
from tacitrec._ranking.order import OUT
from tacitrec._ranking.query import Query
from tacitrec._ranking.rerank import Caps
from tacitrec._store.records import MAX_PAGE_ITEMS, Impression
from tacitrec_shared.arrays import Floats
from tacitrec_shared.multileave import Comparison, multileave
from tacitrec_shared.splitmix import Random

START = {"balanced": 0.6, "discover": 0.3, "accounts": 0.1}
APP_START = 0.2  # for each ranker that the app adds; the weights are then scaled to sum to 1
DRAWS = 2  # for an adaptive page's challengers
SETTLED = 0.85  # below this weight, the leader always has a challenger
ACCOUNT_CHALLENGERS = 3
CAPPED_DEPTH = 10  # pages' worth of items asked of a ranker that knows nothing of the caps

AppRanking = Callable[[str], Iterable[str]]  # from the name of an app's ranker to its ids


@dataclass(frozen=True)
class Entrant:
    """A ranker on one page. With the name "accounts", it is one account or, for None, their blend."""

    name: str
    account: int | None = None


def draw_adaptive(weights: Mapping[str, float], accounts: Sequence[float], random: Random) -> list[Entrant]:
    """The leader, then challengers drawn by weight. Drawing the leader adds none, so a sure one meets few."""
    names, chances = list(weights), list(weights.values())
    leader = max(names, key=weights.__getitem__)
    drawn = [names[random.weighted(chances)] for _ in range(DRAWS)]
    if set(drawn) == {leader} and leader != "accounts" and weights[leader] < SETTLED:
        others = [name for name in names if name != leader]
        drawn = [others[random.weighted([weights[name] for name in others])]]
    challengers = [Entrant(name, random.weighted(accounts) if name == "accounts" else None) for name in drawn]
    return list(dict.fromkeys([Entrant(leader), *challengers]))


def draw_accounts(accounts: Sequence[float], random: Random) -> list[Entrant]:
    """The blend, then different accounts drawn by weight."""
    left = list(range(len(accounts)))
    entrants = [Entrant("accounts")]
    for _ in range(min(ACCOUNT_CHALLENGERS, len(left))):
        entrants.append(Entrant("accounts", left.pop(random.weighted([accounts[index] for index in left]))))
    return entrants


class Contest:
    """The two modes that multileave, for one bundle and the rankers that the app adds."""

    def __init__(self, bundle: Bundle, app_rankers: Iterable[str]) -> None:
        self.bundle = bundle
        start = {name: weight for name, weight in START.items() if name in bundle.modes}
        if "balanced" not in start:
            start["accounts" if start else "popular"] = 1.0
        start |= dict.fromkeys(app_rankers, APP_START)
        self.names = list(start)
        self._start = np.array(list(start.values()))
        self._ledger = Ledger(bundle, self.names)

    def standing(self, query: Query, impressions: Mapping[str, Impression], now: float) -> "Standing":
        by_ranker, by_account = self._ledger.totals(impressions, now)
        weights = moved(self._start, by_ranker, RANKER_RATE).tolist()
        return Standing(self.bundle, query, dict(zip(self.names, weights, strict=True)), by_account)


class Standing:
    """The weights at the moment of one query."""

    def __init__(
        self, bundle: Bundle, query: Query, rankers: dict[str, float], account_credit: Floats
    ) -> None:
        self._bundle, self._query = bundle, query
        self._rankers, self._account_credit = rankers, account_credit

    @cached_property
    def _accounts(self) -> Floats:
        start = self._query.account_weights()
        return moved(start, self._account_credit, ACCOUNT_RATE) if len(start) else start

    def weights(self) -> Weights:
        by_name: dict[str, float] = {}
        for account, weight in zip(self._bundle._contents.accounts, self._accounts.tolist(), strict=True):
            by_name[account.name] = by_name.get(account.name, 0.0) + weight
        return Weights(self._rankers, by_name)

    def page(
        self, mode: str, k: int, caps: Callable[[], Caps] | None, app: AppRanking, page_id: str
    ) -> tuple[Page, tuple[str, ...], Comparison]:
        """The page, the names of the rankers that made it, and what is needed to credit them."""
        random, accounts = self._query.random, self._accounts.tolist()
        if mode == "accounts":
            entrants = draw_accounts(accounts, random)
        else:
            entrants = draw_adaptive(self._rankers, accounts, random)
        depth = k * CAPPED_DEPTH if caps else k
        pages = [self._own_page(entrant, k, depth, app) for entrant in entrants]
        rankings = self._within_caps(pages, k, caps)
        first = Entrant(next(iter(self._rankers)))
        if len(set().union(*rankings)) < k and first not in entrants:  # an app's lists may run short
            entrants.append(first)
            pages.append(self._own_page(first, k, depth, app))
            rankings = self._within_caps(pages, k, caps)
        shown = multileave(rankings, k, random.below)

        # An item comes with the score and the reason of the ranker that put it highest.
        source: dict[str, tuple[int, Recommendation]] = {}
        for page in pages:
            for rank, item in enumerate(page):
                if item.item_id not in source or rank < source[item.item_id][0]:
                    source[item.item_id] = rank, item
        personalized = any(page.personalized for page in pages)
        mixed = Page(
            (source[item_id][1] for item_id in shown),
            bundle_id=self._bundle.id,
            personalized=personalized or (mode == "adaptive" and self._query.taste.personalized),
            mode=mode,
            id=page_id,
        )
        names = tuple(entrant.name for entrant in entrants)
        return mixed, names, Comparison.of(rankings, shown[:MAX_PAGE_ITEMS])

    def _own_page(self, entrant: Entrant, k: int, depth: int, app: AppRanking) -> Page:
        if entrant.account is not None:
            return self._query.account_page(entrant.account, depth)
        if entrant.name == "accounts":
            return self._query.blend_page(self._accounts, depth)
        if entrant.name in self._bundle.modes:
            return self._query.page(entrant.name, k)
        return app_page(self._query, entrant.name, app, depth)

    def _within_caps(self, pages: Sequence[Page], k: int, caps: Callable[[], Caps] | None) -> list[list[str]]:
        """The first `k` ids of each page, thinned until all of them together keep the caps.

        Any page drawn from them then keeps the caps too, and nothing has to touch it after multileaving.
        The leader comes first, so its list is thinned least.
        """
        if caps is None:
            return [[item.item_id for item in page] for page in pages]
        counts, row_of = caps(), self._bundle._row_of
        room = np.zeros(len(row_of), np.float32)
        admitted: set[str] = set()
        rankings: list[list[str]] = [[] for _ in pages]
        for page, ranking in zip(pages, rankings, strict=True):
            for item_id in (item.item_id for item in page if len(ranking) < k):
                if item_id not in admitted and room[row_of[item_id]] != OUT:
                    admitted.add(item_id)
                    counts.count(row_of[item_id], room)
                if item_id in admitted:
                    ranking.append(item_id)
        return rankings


def app_page(query: Query, name: str, app: AppRanking, k: int) -> Page:
    return query.page_of(id_list(f"the result of the ranker {name!r}", app(name)), name, k)
