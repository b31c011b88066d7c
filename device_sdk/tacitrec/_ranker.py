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
from tacitrec._ranking.conditions import checked_mute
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
    """Ranks as a `Recommender` does, for a history that you pass. It does no I/O, and threads may share it.

    Its modes are `bundle.modes`. Raises ValueError for a bad argument.

    Args:
        bundle: The model and the catalog.
        backend: "numpy" or "onnxruntime". "auto" chooses numpy.
        locale: A language tag. With "de-AT", titles come from the column `title_de_AT`, or else `title_de`.
    """

    def __init__(self, bundle: Bundle, backend: str = "auto", *, locale: str | None = None) -> None:
        if not isinstance(bundle, Bundle):
            raise ValueError("a Ranker needs a Bundle, such as Bundle.load(path)")
        self.bundle, self.locale = bundle, locale
        # "auto" is numpy: it skips the tables' zeros, which onnxruntime cannot, and so is the faster.
        self.backend = "numpy" if backend == "auto" else backend
        self._model = Model(bundle, backend, locale)

    def recommend(
        self,
        history: Events,
        k: int = 10,
        *,
        mode: str | None = None,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        where: Where | None = None,
        muted: Iterable[Where] = (),
        seed: int | None = None,
        now: datetime | None = None,
        reranking: Overrides = None,
        again: Again = None,
        pins: Pins | None = None,
        boosts: Boosts | None = None,
        promotions: bool = True,
    ) -> Page:
        """A page of recommendations, best first.

        Args:
            history: The user's events, oldest first.
            k: The maximum number of items.
            mode: One of `bundle.modes`, by default the first.
            candidates: The only ids to consider.
            exclude: Ids to leave out.
            where: Conditions that an item must meet, by "tags" or a catalog column. Each is a value, a list
                of values, `{"not": values}`, `{"min": x, "max": y}` or a function of the cell.
            muted: A list of `where`s without functions. An item that meets any of them is left out.
            seed: The seed for random choices.
            now: A time with a zone, by default the clock's. It decides what has expired and what is recent.
            reranking: Settings in place of the bundle's, as in `{"variety": 0.5, "caps": {"tags": 3}}`. The
                caps hold in every mode, and the rest in "balanced" and "discover".
            again: For what the user has had and liked. True mixes it in, False leaves it out, and None is the
                operator's setting. "only" gives nothing else, and makes "accurate" the default mode.
            pins: Ids with their positions, from 0. Filters and mutes override them.
            boosts: Pairs of a `where` and a factor that multiplies the odds of matching items.
            promotions: False leaves out the operator's pins and boosts.
        """
        query = self._query(history, candidates, exclude, where, seed, now, reranking, again, muted)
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
        muted: Iterable[Where] = (),
        seed: int | None = None,
        now: datetime | None = None,
    ) -> Page:
        """Items to ask a new user about: well known, spread over tastes, and not in the history.

        Args:
            history: The user's events, oldest first.
            k: The maximum number of items.
            candidates: The only ids to consider.
            exclude: Ids to leave out.
            where: Conditions that an item must meet, by "tags" or a catalog column. Each is a value, a list
                of values, `{"not": values}`, `{"min": x, "max": y}` or a function of the cell.
            muted: A list of `where`s without functions. An item that meets any of them is left out.
            seed: The seed for random choices.
            now: A time with a zone, by default the clock's. It decides what has expired and what is recent.
        """
        builder = self._builder(history)
        query = self._query(builder, candidates, exclude, where, seed, now, {"caps": {}}, muted=muted)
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
        muted: Iterable[Where] = (),
        seed: int | None = None,
        now: datetime | None = None,
        reranking: Overrides = None,
        pins: Pins | None = None,
        boosts: Boosts | None = None,
    ) -> Page:
        """The items most like one item, in audience and in kind, or what goes with a basket of several.

        Args:
            item_id: An id, or a basket of ids. Those that the bundle does not know are passed over, and with
                no other the page is in quality order.
            k: The maximum number of items.
            candidates: The only ids to consider.
            exclude: Ids to leave out.
            where: Conditions that an item must meet, by "tags" or a catalog column. Each is a value, a list
                of values, `{"not": values}`, `{"min": x, "max": y}` or a function of the cell.
            muted: A list of `where`s without functions. An item that meets any of them is left out.
            seed: The seed for random choices.
            now: A time with a zone, by default the clock's. It decides what has expired and what is recent.
            reranking: Only its caps count here, as in `{"caps": {"brand": 2}}`. By default the bundle's hold.
            pins: Ids with their positions, from 0. Filters and mutes override them.
            boosts: Pairs of a `where` and a factor that multiplies the odds of matching items.
        """
        basket, now = basket_ids(item_id), datetime.now(UTC) if now is None else now
        _seconds(now)
        history = [Event(each, "like", time=now) for each in basket]
        exclude = [*id_list("exclude", exclude), *basket]
        query = self._query(history, candidates, exclude, where, seed, now, reranking, muted=muted)
        k = page_size(k)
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
        muted: Iterable[Where] = (),
        pins: Pins | None = None,
        boosts: Boosts | None = None,
    ) -> Page:
        """The given ids, each once, by relevance. Those that the bundle does not know come last, as given.

        Args:
            history: The user's events, oldest first.
            item_ids: The ids to order, such as a search engine's hits.
            now: A time with a zone, by default the clock's. It decides what is recent.
            keep: The weight of the given order, from 0 to 1.
            where: As in `recommend`. An unknown id fails any condition.
            muted: A list of `where`s without functions. An item that meets any of them is left out.
            pins: Ids with their positions, from 0. Filters and mutes override them.
            boosts: Pairs of a `where` and a factor that multiplies the odds of matching items.
        """
        ids, filters = list(dict.fromkeys(id_list("item_ids", item_ids))), self._model.filters
        row_of = dict(zip(ids, self._model.rows(ids), strict=True))
        if where is not None and where != {}:
            passed = filters.passing(where)
            ids = [each for each in ids if row_of[each] >= 0 and passed[row_of[each]]]
        if (unwanted := filters.muted(muted)) is not None:
            ids = [each for each in ids if row_of[each] < 0 or not unwanted[row_of[each]]]
        query = self._query(history, ids if pins else None, now=now)
        places = query.promote(len(ids), pins, boosts)
        pinned = {self.bundle._contents.catalog.ids[row] for row in places.values()}
        return with_pins(reordered(query, [each for each in ids if each not in pinned], keep), query, places)

    def predict(
        self, history: Events, item_ids: Iterable[str], *, now: datetime | None = None
    ) -> list[Prediction]:
        """One prediction for each id, in order. An id that the bundle does not know gets the prior.

        Args:
            history: The user's events, oldest first.
            item_ids: The ids to predict.
            now: A time with a zone, by default the clock's. It decides what is recent.
        """
        ids = id_list("item_ids", item_ids)
        return predictions(self._query(history, now=now).profile, ids, self._model.rows(ids))

    def scores(self, history: Events, *, now: datetime | None = None) -> Floats:
        """The relevance of every item, unfiltered, in the order of `bundle.item_ids`.

        Args:
            history: The user's events, oldest first.
            now: A time with a zone, by default the clock's. It decides what is recent.
        """
        return self._query(history, now=now).profile.relevance.copy()

    def _checked_mute(self, where: Where) -> dict[str, Any]:
        """As `conditions.checked_mute`. It also raises ValueError if this catalog cannot honour the mute."""
        mute = checked_mute(where)
        self._model.filters.passing(mute, muting=True)
        return mute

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
        muted: Iterable[Where] = (),
    ) -> Query:
        builder, seconds = self._builder(history), _seconds(now)
        blocked = self._model.filters.blocked(seconds, candidates, exclude, where)
        if (unwanted := self._model.filters.muted(muted)) is not None:
            blocked |= unwanted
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
