"""What goes with an item, or with a basket of them."""

from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from tacitrec._event import Event
from tacitrec._page import Page, Reason, reason
from tacitrec._ranking import modes
from tacitrec._ranking.filters import id_list
from tacitrec._ranking.history import HistoryBuilder
from tacitrec._ranking.order import best
from tacitrec._ranking.query import Query
from tacitrec_shared.arrays import Floats, Ints

MOST_READ = 30  # a basket's last items, since each costs a pass of the scorer
SHORTLIST = 100  # the best items, whose likeness to the basket is worked out
# Sets are bought whole, and staples go in any basket, both more than the scorer allows for. The values were
# chosen on a shop's log, where the result changes little around them.
LIKENESS_WEIGHT, POPULARITY_WEIGHT = 2.0, 0.5


def basket_ids(given: str | Iterable[str]) -> list[str]:
    """One id or several, each once. Raises ValueError."""
    if not isinstance(given, Iterable) or isinstance(given, bytes):
        raise ValueError(f"item_id must be an id, as text, or a list of ids, not {given!r}")
    return list(dict.fromkeys([given] if isinstance(given, str) else id_list("item_id", given)))


def similar_page(query: Query, basket: list[str], k: int) -> Page:
    """The query's history is the basket.

    One item asks what is like it, so popularity is discounted. Several ask what will be added to them.
    """
    bundle = query.model.bundle
    known = [row for row in query.model.rows(basket) if row >= 0][-MOST_READ:]
    if not known or not query.profile.personalized:
        return modes.page(query, "accounts" if known and "accounts" in bundle.modes else "quality", k)
    ids = [bundle._contents.catalog.ids[row] for row in known]

    def citing(template: str, place: int) -> Reason:
        return reason(template, ids[place], title=query.model.title(known[place]))

    if len(known) == 1:
        scores = query.profile.similarity()

        def explain(row: int) -> Reason:
            """An item that only fills the page is not called similar."""
            alike = (
                scores[row] > 0 or query.model.scorer.likeness(np.array(known), np.array([row])).item() > 0
            )
            return citing("similar", 0) if alike else query.reasons.by_popularity(row)

        return query.top(scores, k, "similar", explain, False)
    scores, sources = _completions(query, ids)
    return query.top(scores, k, "similar", lambda row: citing("similar.basket", sources[row]), False)


def _completions(query: Query, basket: list[str]) -> tuple[Floats, Ints]:
    """Each item's score, and the place in the basket of the item that adds most to it. Both are `(items,)`.

        score(i) = ln Σ_b P(i | b) × exp(2 × max(likeness(i, b), 0))  +  ln(popularity(i) + its mean) / 2

    P(i | b) is the softmax of the relevance for the history of b alone. A basket holds unrelated errands, and
    a sum over its items follows each of them, where one vector for the whole basket would blur them.
    """
    model, now = query.model, query.profile.history.now
    rows, moment = model.rows(basket), datetime.fromtimestamp(now, UTC)
    histories = (HistoryBuilder(model.bundle, [Event(each, "like", time=moment)]) for each in basket)
    relevance = np.array([model.scorer.profile(each.build(now)[0]).relevance for each in histories], float)
    relevance[:, rows] = relevance.min()
    chances = np.exp(np.maximum(relevance - relevance.max(axis=1, keepdims=True), -100))
    chances /= chances.sum(axis=1, keepdims=True)
    popularity = model.contents.popularity
    prior = POPULARITY_WEIGHT * np.log(popularity + max(float(popularity.mean()), 1e-9))
    shortlist = best(query.allowed(np.log(chances.sum(axis=0)) + prior), SHORTLIST)
    likeness = model.scorer.likeness(np.array(rows), shortlist)
    chances[:, shortlist] *= np.exp(LIKENESS_WEIGHT * np.maximum(likeness, 0))
    return np.log(chances.sum(axis=0)) + prior, chances.argmax(axis=0)
