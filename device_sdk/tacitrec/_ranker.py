"""Ranking against a history that the caller holds."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec._page import Page, Prediction, Reason
from tacitrec._ranking import reasons as reasons
from tacitrec._ranking.filters import Where, id_list
from tacitrec._ranking.history import History
from tacitrec._ranking.model import Model
from tacitrec._ranking.query import Query, page_size
from tacitrec._ranking.questions import priorities
from tacitrec._ranking.taste import Taste
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.settings import Reranking

Events: TypeAlias = Iterable[Event] | History
Overrides: TypeAlias = Reranking | Mapping[str, Any] | None
POPULARITY_DISCOUNT = 0.6  # `similar` takes away this much of an item's relevance to anyone at all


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
    ) -> Page:
        """A page of `k` items. The default mode is "balanced", or "accounts" for a bundle of imported lists.

        `reranking` overrides some of the bundle's settings for "balanced" and "discover", as in
        `{"variety": 0.5, "caps": {"tags": 3}}`.
        """
        query = self._query(
            history,
            candidates=candidates,
            exclude=exclude,
            where=where,
            seed=seed,
            now=now,
            reranking=reranking,
        )
        return query.page(self.bundle.modes[0] if mode is None else mode, k)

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
        digest = self._digest(history)
        exclude = [*id_list("exclude", exclude), *digest.item_ids()]
        query = self._query(digest, candidates=candidates, exclude=exclude, where=where, seed=seed, now=now)
        return query.top(self._priorities, page_size(k), "ask", lambda _: reasons.QUESTION, False)

    @cached_property
    def _priorities(self) -> Floats:
        return priorities(self._model)

    def similar(
        self,
        item_id: str,
        k: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        seed: int | None = None,
        now: datetime | None = None,
    ) -> Page:
        """What people who like this item like more than others do. An unknown id gets the quality order."""
        exclude = [*id_list("exclude", exclude), item_id]
        query = self._query(
            [Event(item_id, "like")], candidates=candidates, exclude=exclude, where=where, seed=seed, now=now
        )
        item, taste = self.bundle.item(item_id), query.taste
        if item is None or not taste.personalized:
            return query.page("accounts" if item and "accounts" in self.bundle.modes else "quality", k)
        scores = taste.relevance - POPULARITY_DISCOUNT * self._for_anyone
        reason = Reason("similar", f"Similar to {item.title}", item_id)
        return query.top(scores, page_size(k), "similar", lambda _: reason, False)

    @cached_property
    def _for_anyone(self) -> Floats:
        """Relevance to an empty history. An unscored item has only tags to show, so gets the highest."""
        relevance = self.scores([])
        relevance[self._model.scored :] = relevance.max(initial=0)
        return relevance

    def rerank(self, history: Events, item_ids: Iterable[str], *, now: datetime | None = None) -> Page:
        """These ids, each once, by relevance. Those that the bundle does not know come last, as given."""
        ids = list(dict.fromkeys(id_list("item_ids", item_ids)))
        query = self._query(history, now=now)
        taste, rows = query.taste, np.array([self.bundle._row_of.get(each, -1) for each in ids], np.intp)
        relevance = self._relevance(query)
        scores = np.append(relevance, relevance.min(initial=0) - 1)[rows]
        order = np.argsort(-scores, kind="stable").tolist()
        explain, ordered = partial(reasons.by_history, taste), [ids[place] for place in order]
        return query.assemble(
            rows[order].tolist(), scores[order].tolist(), "rerank", explain, taste.personalized, ordered
        )

    def predict(
        self, history: Events, item_ids: Iterable[str], *, now: datetime | None = None
    ) -> list[Prediction]:
        """One prediction for each id, in order. An id that the bundle does not know gets the prior."""
        ids = id_list("item_ids", item_ids)
        rows = np.array([self.bundle._row_of.get(item_id, -1) for item_id in ids], np.intp)
        return self._taste(self._digest(history), _seconds(now)).predict(ids, rows)

    def scores(self, history: Events, *, now: datetime | None = None) -> Floats:
        """The relevance behind "accurate", aligned with `bundle.item_ids`. Nothing is filtered."""
        return self._relevance(self._query(history, now=now)).copy()

    def _relevance(self, query: Query) -> Floats:
        """A bundle of imported lists has no scorer, and their blend stands in for it."""
        if self.bundle.modes[0] != "accounts":
            return query.taste.relevance
        rows, values = self._model.accounts.scores(query.account_weights())
        relevance = np.float32(0.01) * self._model.quality - 1
        relevance[rows] = values
        return relevance

    def _digest(self, history: Events) -> History:
        return history if isinstance(history, History) else History(self.bundle, history)

    def _taste(self, history: History, now: float) -> Taste:
        taste = history.taste
        if taste is None or taste.model is not self._model or history.newest > now:
            taste = Taste(self._model, history.signals(now))
            history.taste = taste if history.newest <= now else None  # otherwise it depends on `now`
        return taste

    def _query(
        self,
        history: Events,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        seed: int | None = None,
        now: datetime | None = None,
        reranking: Overrides = None,
    ) -> Query:
        digest, seconds = self._digest(history), _seconds(now)
        blocked = self._model.filters.blocked(seconds, candidates, exclude, where)
        blocked[digest.spent(seconds)] = True
        return Query(self._taste(digest, seconds), blocked, seed, self._reranking(reranking))

    def _reranking(self, overrides: Overrides) -> Reranking:
        if overrides is None:
            return self.bundle.reranking
        if isinstance(overrides, Reranking):
            return overrides
        try:
            return replace(self.bundle.reranking, **overrides)
        except TypeError:
            raise ValueError("reranking takes a mapping of quality, long_tail, variety and caps") from None
