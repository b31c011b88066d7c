"""Which rankers take part in a page, and the page that multileaving makes of them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import compress
from typing import NamedTuple

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._multileave.rankers import LEANINGS, toward_accounts
from tacitrec._multileave.weights import ACCOUNT_RATE, RANKER_RATE, Credits, Weights, reweighted
from tacitrec._page import Page, Reason
from tacitrec._ranking import modes
from tacitrec._ranking.caps import Caps
from tacitrec._ranking.order import OUT
from tacitrec._ranking.query import PROMOTED, Query
from tacitrec._ranking.rerank import due
from tacitrec._store.pending import new_page_id
from tacitrec._store.records import MAX_PAGE_ITEMS, Impression, digest
from tacitrec_shared.arrays import Floats
from tacitrec_shared.multileave import Comparison, multileave
from tacitrec_shared.splitmix import Random

START = {"balanced": 0.6, "discover": 0.025, "accounts": 0.05}  # and see LEANINGS
APP_START = 0.2  # for each ranker that the app adds; the weights are then scaled to sum to 1
EAGERNESS = 2.0  # a challenger's chance of a page over its weight, on a new device
EVIDENCE_SCALE = 10.0  # clicked pages. Three times as many halve that chance
ACCOUNT_CHALLENGERS = 3
CAPPED_DEPTH = 10  # pages' worth of items asked of a plain list, from which the others' caps may strike some

AppRanking = Callable[[str], Iterable[str]]  # from the name of an app's ranker to its ids
Impressions = Mapping[str, Impression]
_NO_ACCOUNTS: Floats = np.empty(0)


class Participant(NamedTuple):
    """A ranker on one page. With the name "accounts", it is one account or, for None, their mixture."""

    name: str
    account: int | None = None


def draw_adaptive(
    weights: Mapping[str, float], evidence: float, applies: Callable[[str], object], random: Random
) -> list[Participant]:
    """The heaviest ranker that applies, and each other that does with a chance in proportion to its weight.

    The chance falls as 1 / √evidence, as the error of the weights does.
    """
    leader = next(filter(applies, sorted(weights, key=weights.__getitem__, reverse=True)))
    eagerness = EAGERNESS / math.sqrt(1 + evidence / EVIDENCE_SCALE)
    drawn = [name for name, weight in weights.items() if random.uniform() < eagerness * weight]
    return [
        Participant(name) for name in (leader, *(name for name in drawn if name != leader and applies(name)))
    ]


def draw_accounts(accounts: Sequence[float], random: Random) -> list[Participant]:
    """The mixture, then accounts drawn by weight. One that is drawn again takes part once."""
    drawn = [random.weighted(accounts) for _ in range(ACCOUNT_CHALLENGERS if accounts else 0)]
    return [Participant("accounts", account) for account in (None, *dict.fromkeys(drawn))]


class Multileaver:
    """The two modes that multileave, for one bundle and the rankers that the app adds.

    An app's ranker takes the place of a built-in one that has its name.
    """

    def __init__(self, bundle: Bundle, app_rankers: Iterable[str]) -> None:
        self._bundle, self._apps = bundle, dict.fromkeys(app_rankers, APP_START)
        self._has_model = "balanced" in bundle.modes
        self._leanings = {
            name: leaning
            for name, leaning in LEANINGS.items()
            if self._has_model and leaning.offered(bundle._contents) and name not in self._apps
        }
        start = {name: weight for name, weight in START.items() if name in bundle.modes}
        if not self._has_model:
            start["accounts" if start else "popular"] = 1.0
        self._start = start | {name: each.start for name, each in self._leanings.items()} | self._apps
        self._credits = Credits(bundle, list(self._start))
        self._unmoved = self._ranker_weights(np.zeros(len(self._start)))

    def _ranker_weights(self, earned: Floats) -> dict[str, float]:
        weights = reweighted(np.array(list(self._start.values())), earned, RANKER_RATE)
        return dict(zip(self._start, weights.tolist(), strict=True))

    def _account_weights(self, query: Query, impressions: Impressions) -> Floats:
        weights = query.account_weights()
        earned = self._credits.totals(impressions, query.profile.history.now).accounts
        return reweighted(weights, earned, ACCOUNT_RATE) if len(weights) else weights

    def weights(self, query: Query, impressions: Impressions) -> Weights:
        earned = self._credits.totals(impressions, query.profile.history.now).rankers
        by_name: dict[str, float] = {}
        accounts = self._account_weights(query, impressions).tolist()
        for account, weight in zip(self._bundle._contents.accounts, accounts, strict=True):
            by_name[account.name] = by_name.get(account.name, 0.0) + weight
        names = [
            each.name for each in compress(self._bundle._contents.accounts, query.reasons.close_accounts)
        ]
        return Weights(
            self._ranker_weights(earned), by_name, tuple(sorted(names, key=lambda name: -by_name[name]))
        )

    def _draw(self, query: Query, impressions: Impressions) -> list[Participant]:
        def applies(name: str) -> object:
            return name not in self._leanings or self._leanings[name].applies(query)

        if not impressions:
            return draw_adaptive(self._unmoved, 0, applies, query.random)
        totals = self._credits.totals(impressions, query.profile.history.now)
        return draw_adaptive(self._ranker_weights(totals.rankers), totals.evidence, applies, query.random)

    def page(
        self, query: Query, impressions: Impressions, mode: str, k: int, app: AppRanking, time: datetime
    ) -> tuple[Page, Impression]:
        """The page, and the record that lets its clicks be credited."""
        reranks = mode == "adaptive" and self._has_model
        depth = k * CAPPED_DEPTH if query.reranking.caps else k

        def own_page(participant: Participant) -> Page:
            name = participant.name
            if participant.account is not None:
                return query.account_page(participant.account, depth)
            if name in self._apps:
                return query.app_page(app(name), name, depth)
            if name in self._leanings:
                return modes.page(query.tilted(self._leanings[name].lean(query)), "balanced", k)
            if name == "accounts" and reranks:
                return modes.page(query.tilted(toward_accounts(query, accounts)), "balanced", k)
            return query.accounts_page(accounts, depth) if name == "accounts" else modes.page(query, name, k)

        participants = self._draw(query, impressions) if mode == "adaptive" else []
        first, accounts = Participant(next(iter(self._start))), _NO_ACCOUNTS
        if mode == "accounts" or Participant("accounts") in (first, *participants):
            accounts = self._account_weights(query, impressions)
        if not participants:  # The lists of groups that are not close would only spoil the page.
            close = query.reasons.close_accounts
            participants = draw_accounts(
                (accounts * close if any(close) else accounts).tolist(), query.random
            )
        pages = list(map(own_page, participants))
        while True:
            contested = reranks and len(pages) > 1 and participants[0].name not in self._apps
            reserved = self._long_tail(query, pages[0]) if contested else {}
            rankings = self._rankings(pages, k, reserved, query.caps())
            if first in participants or len(set(reserved.values()).union(*rankings)) >= k:
                break
            participants.append(first)  # an app's lists may run short
            pages.append(own_page(first))
        drawn = multileave(rankings, k - len(reserved), query.random.below) if rankings[1:] else rankings[0]
        shown = drawn[:]
        for place, item_id in reserved.items():
            shown.insert(place, item_id)

        own_pages = dict(zip(participants, pages, strict=True))
        mixed = self._assemble(query, own_pages, shown, mode, accounts, new_page_id(time))
        names, judged = tuple(participant.name for participant in participants), drawn[:MAX_PAGE_ITEMS]
        items, comparison = tuple(map(digest, judged)), Comparison.of(rankings, judged)
        return mixed, Impression(mixed.id, time, items, names, comparison, reserved=tuple(reserved))

    def _long_tail(self, query: Query, page: Page) -> dict[int, str]:
        """The items that make up the leader's share of the long tail, by place. A draw could lose them."""
        row_of, start = self._bundle._row_of, self._bundle._contents.tail_start
        tail = [(place, item.item_id) for place, item in enumerate(page) if row_of[item.item_id] >= start]
        wanted = due(query.reranking.long_tail, len(page)) if start else 0  # else every item is in the tail
        return dict(tail[-wanted:] if wanted else ())

    def _rankings(
        self, pages: Sequence[Page], k: int, reserved: Mapping[int, str], caps: Caps | None
    ) -> list[list[str]]:
        """Each page's ids for the places that are not reserved, thinned until together they keep the caps.

        Any page drawn from them then keeps the caps too, and nothing has to touch it after multileaving.
        The leader comes first, so its list is thinned least.
        """
        taken, length = set(reserved.values()), k - len(reserved)
        lists = [[item.item_id for item in page if item.item_id not in taken] for page in pages]
        if caps is None:
            return [ids[:length] for ids in lists]
        row_of = self._bundle._row_of
        room = np.zeros(len(row_of), np.float32)
        for item_id in taken:
            caps.count(row_of[item_id], room)
        admitted: set[str] = set()
        rankings: list[list[str]] = [[] for _ in pages]
        for ids, ranking in zip(lists, rankings, strict=True):
            for item_id in (item_id for item_id in ids if len(ranking) < length):
                if item_id not in admitted and room[row_of[item_id]] != OUT:
                    admitted.add(item_id)
                    caps.count(row_of[item_id], room)
                if item_id in admitted:
                    ranking.append(item_id)
        return rankings

    def _assemble(
        self,
        query: Query,
        pages: Mapping[Participant, Page],
        shown: list[str],
        mode: str,
        accounts: Floats,
        page_id: str,
    ) -> Page:
        """An item comes with the score and the reason of the ranker that put it highest."""
        personalized = any(page.personalized for page in pages.values())
        personalized |= mode == "adaptive" and query.profile.personalized
        leading = next(iter(pages.values()))
        if len(pages) == 1 and len(leading) == len(shown) and not query.reranking.caps:
            return Page(leading, bundle_id=self._bundle.id, personalized=personalized, mode=mode, id=page_id)
        row_of, contents = self._bundle._row_of, self._bundle._contents
        source = {}
        ranked = [(rank, each.name, item) for each, page in pages.items() for rank, item in enumerate(page)]
        for _, name, item in sorted(ranked, key=lambda entry: entry[0])[::-1]:
            source[row_of[item.item_id]] = name, item
        trending = "trending" in self._leanings

        def explain(row: int) -> Reason:
            name, item = source[row]
            if (own := item.reason).kind in (PROMOTED.kind, "again"):
                return own
            if name == "trending" and trending and contents.recent[row] > 0:
                return query.reasons.by_trend(row)
            if name == "accounts" and mode == "adaptive":
                reason = query.reasons.by_mixture(query.model.accounts, accounts, row)
                return reason if reason.template == "account" else own
            return own

        rows = [row_of[item_id] for item_id in shown]
        items = query.items(rows, [source[row][1].score for row in rows], explain)
        return Page(items, bundle_id=self._bundle.id, personalized=personalized, mode=mode, id=page_id)
