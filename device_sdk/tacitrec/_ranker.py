"""Ranking against a history that the caller holds."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeAlias

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec._page import Page, Prediction
from tacitrec._ranking import modes, reasons
from tacitrec._ranking.details import predictions
from tacitrec._ranking.filters import Where, id_list
from tacitrec._ranking.fusion import reordered
from tacitrec._ranking.history import Again, HistoryBuilder
from tacitrec._ranking.model import Model
from tacitrec._ranking.pinning import with_pins
from tacitrec._ranking.promotions import Boosts, Pins
from tacitrec._ranking.query import Query, page_size
from tacitrec._ranking.similar import basket_ids, similar_page
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.settings import Reranking

Events: TypeAlias = Iterable[Event] | HistoryBuilder
Overrides: TypeAlias = Reranking | Mapping[str, Any] | None


def _seconds(now: datetime | None) -> float:
    if now is None:
        return time.time()
    if not isinstance(now, datetime) or now.utcoffset() is None:
        raise ValueError("now must be a datetime with a time zone, such as datetime.now(UTC)")
    return now.timestamp()


class Ranker:
    """Pure: it does no I/O and keeps nothing about any user. One may be shared between threads.

    The filters hold in every mode. `candidates` are the only ids to consider and `exclude` are ids to leave
    out. `where` maps "tags" or a catalog column to a value, a list of values, `{"not": values}`,
    `{"min": x, "max": y}` or a function of the cell. `now`, by default the clock's, decides what has expired.

    `pins` maps ids to positions, from 0. `boosts` are pairs of a `where` and a factor on the odds of the
    items that pass it. The filters beat both, and the reason of an item that they favour says "Promoted".

    Raises ValueError for a bad argument, as every method does, and BundleError if `backend` is "onnxruntime"
    and that cannot run the bundle's graph.
    """

    def __init__(self, bundle: Bundle, backend: str = "auto") -> None:
        if not isinstance(bundle, Bundle):
            raise ValueError("a Ranker needs a Bundle, such as Bundle.load(path)")
        self.bundle = bundle
        # "auto" is numpy: it skips the tables' zeros, which onnxruntime cannot, and so is the faster.
        self.backend = "numpy" if backend == "auto" else backend
        self._model = Model(bundle, backend)

    def recommend(
        self,
        history: Events,
        k: int = 10,
        *,
        mode: str | None = None,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        seed: int | None = None,
        now: datetime | None = None,
        reranking: Overrides = None,
        again: Again = None,
        pins: Pins | None = None,
        boosts: Boosts | None = None,
        promotions: bool = True,
    ) -> Page:
        """A page of `k` items. The default mode is "balanced", or "accounts" for a bundle of imported lists.

        `reranking` overrides some of the bundle's settings for "balanced" and "discover", as in
        `{"variety": 0.5, "caps": {"tags": 3}}`.

        `again` is for what the user has had and liked: True mixes it in, False leaves it out, and None is the
        operator's setting. "only" gives nothing else, and makes "accurate" the default mode.

        `promotions=False` leaves out the operator's pins and boosts.
        """
        query = self._query(history, candidates, exclude, where, seed, now, reranking, again)
        mode, k = modes.default(self.bundle.modes, again) if mode is None else mode, page_size(k)
        places = query.promote(k, pins, boosts, promotions)
        return with_pins(modes.page(query, mode, k - len(places)), query, places)

    def ask(
        self,
        history: Events,
        k: int = 5,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        seed: int | None = None,
        now: datetime | None = None,
    ) -> Page:
        """Items that many know and that set tastes apart. Pass those that the user skipped as `exclude`."""
        builder = self._builder(history)
        query = self._query(builder, candidates, exclude, where, seed, now)
        query.blocked[builder.rows[builder.rows >= 0]] = True
        priorities = self._model.question_priorities
        return query.top(priorities, page_size(k), "ask", lambda _: reasons.QUESTION, False)

    def similar(
        self,
        item_id: str | Iterable[str],
        k: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        seed: int | None = None,
        now: datetime | None = None,
        pins: Pins | None = None,
        boosts: Boosts | None = None,
    ) -> Page:
        """What people who like this item like more than others do, or what goes with a basket of several ids.

        Ids that the bundle does not know are passed over. With no other, it is the quality order.
        """
        basket, now = basket_ids(item_id), datetime.now(UTC) if now is None else now
        _seconds(now)
        history = [Event(each, "like", time=now) for each in basket]
        exclude = [*id_list("exclude", exclude), *basket]
        query, k = self._query(history, candidates, exclude, where, seed, now), page_size(k)
        places = query.promote(k, pins, boosts)
        return with_pins(similar_page(query, basket, k - len(places)), query, places)

    def rerank(
        self,
        history: Events,
        item_ids: Iterable[str],
        *,
        now: datetime | None = None,
        keep: float = 0.0,
        where: Where | None = None,
        pins: Pins | None = None,
        boosts: Boosts | None = None,
    ) -> Page:
        """These ids, each once, by relevance. Those that the bundle does not know come last, as given.

        `keep`, from 0 to 1, is how far the given order holds, such as a search engine's. Only `where` drops
        an id, and it drops the unknown ones too.
        """
        ids = list(dict.fromkeys(id_list("item_ids", item_ids)))
        if where is not None and where != {}:
            passed = self._model.filters.passing(where)
            ids = [
                each for each, row in zip(ids, self._model.rows(ids), strict=True) if row >= 0 and passed[row]
            ]
        query = self._query(history, ids if pins else None, now=now)
        places = query.promote(len(ids), pins, boosts)
        pinned = {self.bundle._contents.catalog.ids[row] for row in places.values()}
        return with_pins(reordered(query, [each for each in ids if each not in pinned], keep), query, places)

    def predict(
        self, history: Events, item_ids: Iterable[str], *, now: datetime | None = None
    ) -> list[Prediction]:
        """One prediction for each id, in order. An id that the bundle does not know gets the prior."""
        ids = id_list("item_ids", item_ids)
        return predictions(self._query(history, now=now).profile, ids, self._model.rows(ids))

    def scores(self, history: Events, *, now: datetime | None = None) -> Floats:
        """The relevance behind "accurate", aligned with `bundle.item_ids`. Nothing is filtered."""
        return self._query(history, now=now).profile.relevance.copy()

    def _builder(self, history: Events) -> HistoryBuilder:
        return history if isinstance(history, HistoryBuilder) else HistoryBuilder(self.bundle, history)

    def _query(
        self,
        history: Events,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        seed: int | None = None,
        now: datetime | None = None,
        reranking: Overrides = None,
        again: Again = None,
    ) -> Query:
        builder, seconds = self._builder(history), _seconds(now)
        blocked = self._model.filters.blocked(seconds, candidates, exclude, where)
        return Query(self._model, builder, seconds, blocked, seed, self._reranking(reranking), again)

    def _reranking(self, overrides: Overrides) -> Reranking:
        if overrides is None:
            return self.bundle.reranking
        if isinstance(overrides, Reranking):
            return overrides
        try:
            return replace(self.bundle.reranking, **overrides)
        except TypeError:
            raise ValueError("reranking takes a mapping of quality, long_tail, variety and caps") from None
