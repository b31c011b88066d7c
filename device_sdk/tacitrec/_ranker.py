"""Ranking against a history that the caller holds."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec._page import Page, Prediction, Reason
from tacitrec._ranking import modes, reasons
from tacitrec._ranking.details import predictions
from tacitrec._ranking.filters import Where, id_list
from tacitrec._ranking.history import Again, HistoryBuilder
from tacitrec._ranking.model import Model
from tacitrec._ranking.query import Query, page_size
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
    ) -> Page:
        """A page of `k` items. The default mode is "balanced", or "accounts" for a bundle of imported lists.

        `reranking` overrides some of the bundle's settings for "balanced" and "discover", as in
        `{"variety": 0.5, "caps": {"tags": 3}}`.

        `again` is for what the user has had and liked: True mixes it in, False leaves it out, and None is the
        operator's setting. "only" gives nothing else, and makes "accurate" the default mode.
        """
        query = self._query(history, candidates, exclude, where, seed, now, reranking, again)
        return modes.page(query, modes.default(self.bundle.modes, again) if mode is None else mode, k)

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
        query = self._query([Event(item_id, "like")], candidates, exclude, where, seed, now)
        item = self.bundle.item(item_id)
        if item is None or not query.profile.personalized:
            return modes.page(query, "accounts" if item and "accounts" in self.bundle.modes else "quality", k)
        reason = Reason("similar", f"Similar to {item.title}", item_id)
        return query.top(query.profile.similarity(), page_size(k), "similar", lambda _: reason, False)

    def rerank(self, history: Events, item_ids: Iterable[str], *, now: datetime | None = None) -> Page:
        """These ids, each once, by relevance. Those that the bundle does not know come last, as given."""
        ids = list(dict.fromkeys(id_list("item_ids", item_ids)))
        query = self._query(history, now=now)
        rows, relevance = np.array(self._rows(ids), np.intp), query.profile.relevance
        scores = np.append(relevance, relevance.min(initial=0) - 1)[rows]
        order = np.argsort(-scores, kind="stable").tolist()
        explain, ordered = query.reasons.by_history, [ids[place] for place in order]
        return query.assemble(rows[order].tolist(), scores[order].tolist(), "rerank", explain, None, ordered)

    def predict(
        self, history: Events, item_ids: Iterable[str], *, now: datetime | None = None
    ) -> list[Prediction]:
        """One prediction for each id, in order. An id that the bundle does not know gets the prior."""
        ids = id_list("item_ids", item_ids)
        return predictions(self._query(history, now=now).profile, ids, self._rows(ids))

    def scores(self, history: Events, *, now: datetime | None = None) -> Floats:
        """The relevance behind "accurate", aligned with `bundle.item_ids`. Nothing is filtered."""
        return self._query(history, now=now).profile.relevance.copy()

    def _rows(self, item_ids: list[str]) -> list[int]:
        return [self.bundle._row_of.get(item_id, -1) for item_id in item_ids]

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
