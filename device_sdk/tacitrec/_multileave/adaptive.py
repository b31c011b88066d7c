"""Which rankers take part in a page, and the page that multileaving makes of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._multileave.weights import ACCOUNT_RATE, RANKER_RATE, Credits, Weights, reweighted
from tacitrec._page import Page, Recommendation
from tacitrec._ranking import modes
from tacitrec._ranking.order import OUT
from tacitrec._ranking.query import Query
from tacitrec._ranking.rerank import Caps
from tacitrec._store.pending import new_page_id
from tacitrec._store.records import MAX_PAGE_ITEMS, Impression, digest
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
Impressions = Mapping[str, Impression]


@dataclass(frozen=True)
class Participant:
    """A ranker on one page. With the name "accounts", it is one account or, for None, their mixture."""

    name: str
    account: int | None = None


def draw_adaptive(
    weights: Mapping[str, float], accounts: Sequence[float], random: Random
) -> list[Participant]:
    """The leader, then challengers drawn by weight. Drawing the leader adds none, so a sure one meets few."""
    names, chances = list(weights), list(weights.values())
    leader = max(names, key=weights.__getitem__)
    drawn = [names[random.weighted(chances)] for _ in range(DRAWS)]
    if set(drawn) == {leader} and leader != "accounts" and weights[leader] < SETTLED:
        others = [name for name in names if name != leader]
        drawn = [others[random.weighted([weights[name] for name in others])]]
    challengers = [
        Participant(name, random.weighted(accounts) if name == "accounts" else None) for name in drawn
    ]
    return list(dict.fromkeys([Participant(leader), *challengers]))


def draw_accounts(accounts: Sequence[float], random: Random) -> list[Participant]:
    """The mixture, then different accounts drawn by weight."""
    left = list(range(len(accounts)))
    participants = [Participant("accounts")]
    for _ in range(min(ACCOUNT_CHALLENGERS, len(left))):
        participants.append(
            Participant("accounts", left.pop(random.weighted([accounts[index] for index in left])))
        )
    return participants


class Multileaver:
    """The two modes that multileave, for one bundle and the rankers that the app adds."""

    def __init__(self, bundle: Bundle, app_rankers: Iterable[str]) -> None:
        self._bundle = bundle
        start = {name: weight for name, weight in START.items() if name in bundle.modes}
        if "balanced" not in start:
            start["accounts" if start else "popular"] = 1.0
        self._start = start | dict.fromkeys(app_rankers, APP_START)
        self._credits = Credits(bundle, list(self._start))

    def _weights(self, query: Query, impressions: Impressions) -> tuple[dict[str, float], Floats]:
        """Of the rankers and of the accounts, at the moment of the query."""
        by_ranker, by_account = self._credits.totals(impressions, query.profile.history.now)
        rankers = reweighted(np.array(list(self._start.values())), by_ranker, RANKER_RATE).tolist()
        accounts = query.account_weights()
        accounts = reweighted(accounts, by_account, ACCOUNT_RATE) if len(accounts) else accounts
        return dict(zip(self._start, rankers, strict=True)), accounts

    def weights(self, query: Query, impressions: Impressions) -> Weights:
        rankers, accounts = self._weights(query, impressions)
        by_name: dict[str, float] = {}
        for account, weight in zip(self._bundle._contents.accounts, accounts.tolist(), strict=True):
            by_name[account.name] = by_name.get(account.name, 0.0) + weight
        return Weights(rankers, by_name)

    def page(
        self, query: Query, impressions: Impressions, mode: str, k: int, app: AppRanking, time: datetime
    ) -> tuple[Page, Impression]:
        """The page, and the record that lets its clicks be credited."""
        rankers, accounts = self._weights(query, impressions)
        capped = mode == "adaptive" and bool(query.reranking.caps)
        depth = k * CAPPED_DEPTH if capped else k

        def own_page(participant: Participant) -> Page:
            if participant.account is not None:
                return query.account_page(participant.account, depth)
            if participant.name == "accounts":
                return query.accounts_page(accounts, depth)
            if participant.name in self._bundle.modes:
                return modes.page(query, participant.name, k)
            return query.app_page(app(participant.name), participant.name, depth)

        if mode == "accounts":
            participants = draw_accounts(accounts.tolist(), query.random)
        else:
            participants = draw_adaptive(rankers, accounts.tolist(), query.random)
        pages = list(map(own_page, participants))
        rankings = self._within_caps(pages, k, query.caps() if capped else None)
        first = Participant(next(iter(rankers)))
        if len(set().union(*rankings)) < k and first not in participants:  # an app's lists may run short
            participants.append(first)
            pages.append(own_page(first))
            rankings = self._within_caps(pages, k, query.caps() if capped else None)
        shown = multileave(rankings, k, query.random.below)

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
            personalized=personalized or (mode == "adaptive" and query.profile.personalized),
            mode=mode,
            id=new_page_id(time),
        )
        names = tuple(participant.name for participant in participants)
        judged = shown[:MAX_PAGE_ITEMS]
        return mixed, Impression(
            mixed.id, time, tuple(map(digest, judged)), names, Comparison.of(rankings, judged)
        )

    def _within_caps(self, pages: Sequence[Page], k: int, caps: Caps | None) -> list[list[str]]:
        """The first `k` ids of each page, thinned until all of them together keep the caps.

        Any page drawn from them then keeps the caps too, and nothing has to touch it after multileaving.
        The leader comes first, so its list is thinned least.
        """
        if caps is None:
            return [[item.item_id for item in page] for page in pages]
        row_of = self._bundle._row_of
        room = np.zeros(len(row_of), np.float32)
        admitted: set[str] = set()
        rankings: list[list[str]] = [[] for _ in pages]
        for page, ranking in zip(pages, rankings, strict=True):
            for item_id in (item.item_id for item in page if len(ranking) < k):
                if item_id not in admitted and room[row_of[item_id]] != OUT:
                    admitted.add(item_id)
                    caps.count(row_of[item_id], room)
                if item_id in admitted:
                    ranking.append(item_id)
        return rankings
