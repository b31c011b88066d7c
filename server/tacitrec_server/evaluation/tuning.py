"""Choosing each baseline's settings, and their blend, on a split of the training events alone."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.console.progress import tracked
from tacitrec_server.console.text import Progress
from tacitrec_server.evaluation import truth
from tacitrec_server.evaluation.baselines import BASELINES, Baseline, Scores, Sparse, popularity
from tacitrec_server.evaluation.metrics import ndcg
from tacitrec_server.evaluation.results import BLEND, BUY_AGAIN, HISTORIES
from tacitrec_server.evaluation.splits import Split
from tacitrec_shared.arrays import Array, Ints
from tacitrec_shared.scorers.recency import DAY

Settings = Mapping[str, Any]
DECAYS = (0.1, 0.3, 0.6, 0.8, 0.95, 1)  # what a visit counts for, beside the one after it
LEANS = (1e-6, 0.01, 0.03, 0.1, 0.3)  # times popularity, added to the scores. It helps a short history
BLEND_WEIGHTS = (0, 0.1, 0.25, 0.5, 1, 2)
SHORTLIST = 50  # the items that each baseline hands to the blend, or a page of them if that is more
_CELLS = 4_000_000  # scores held at a time


@dataclass(frozen=True)
class Task:
    """Pages of `k`, on which a liked item may come back after `repeat_after_days`, or for None never."""

    k: int
    repeat_after_days: float | None


class _Cases:
    """A split's cases as sparse `(cases, items)` matrices, and pages for them."""

    def __init__(self, split: Split, task: Task) -> None:
        self._split, self._k = split, task.k
        rows, cases = split.rows, split.cases
        sizes = np.array([len(case.given) for case in cases])
        self._at, self._case = (
            np.concatenate([c.given for c in cases]),
            np.repeat(np.arange(len(cases)), sizes),
        )
        first = (np.cumsum(sizes) - sizes)[self._case]
        self._place, self._visits_ago = np.arange(len(first)) - first, np.zeros(len(first))
        barred = np.ones(len(first), bool)
        if split.timed and rows.time is not None:
            visit = np.cumsum(np.diff(rows.time[self._at], prepend=0) != 0)
            self._visits_ago = visit - visit[first]
            if task.repeat_after_days is not None:
                age = np.array([case.now for case in cases])[self._case] - rows.time[self._at]
                barred = ~split.liked[self._at] | (age < task.repeat_after_days * DAY)
        self._barred = self._matrix(barred)
        self._popularity = popularity(split.training).astype(np.float32)
        likes = truth.hidden_likes(split)
        self._wanted = likes.new if task.repeat_after_days is None else likes.every

    def _matrix(self, weights: Array) -> Sparse:
        shape = len(self._split.cases), len(self._split.events.item_ids)
        cells = self._case, self._split.rows.item[self._at]
        matrix = csr_array((weights.astype(np.float32), cells), shape=shape)
        matrix.eliminate_zeros()
        return matrix

    def shortlists(self, scores: Scores, settings: Settings, length: int | None) -> Sparse:
        """Each case's best items, at √(score / the best score), which puts the baselines on one scale."""
        weights = settings.get("decay", 1) ** self._visits_ago * (
            self._place < (np.inf if length is None else length)
        )
        histories = self._matrix(
            weights * (self._split.liked[self._at] | (not settings.get("likes_only", True)))
        )
        (cases, items), parts = histories.shape, []
        depth, batch = min(max(SHORTLIST, self._k), items), _CELLS // items + 1
        for start in range(0, cases, batch):
            found = scores(histories[start : start + batch]) + settings.get("lean", 1e-6) * self._popularity
            found[self._barred[start : start + batch].nonzero()] = 0
            best = np.argpartition(found, items - depth, axis=1)[:, -depth:]
            values = np.take_along_axis(found, best, axis=1).clip(0)
            parts.append(
                (np.sqrt(values / (values.max(axis=1, keepdims=True) + 1e-30)).ravel(), best.ravel())
            )
        values, best = map(np.concatenate, zip(*parts, strict=True))
        return csr_array((values, best, np.arange(cases + 1) * depth), shape=(cases, items))

    def pages(self, shortlists: Sparse) -> Ints:
        """`(cases, k)`. Ties go to the lower item."""
        listed = shortlists.tocoo()
        order = np.lexsort((listed.col, -listed.data, listed.row))
        place = np.arange(listed.nnz) - shortlists.indptr[listed.row]
        shown, pages = (place < self._k) & (listed.data[order] > 0), np.full((listed.shape[0], self._k), -1)
        pages[listed.row[shown], place[shown]] = listed.col[order][shown]
        return pages

    def gain(self, shortlists: Sparse) -> float:
        """The sum of their pages' nDCG."""
        return float(ndcg(truth.hits(self.pages(shortlists), self._wanted), truth.counts(self._wanted)).sum())


def climb(choices: Mapping[str, tuple[Any, ...]], gain: Callable[[Settings], float]) -> Settings:
    """One setting at a time, go on to a neighbouring value for as long as that gains."""
    at = {name: len(values) // 2 for name, values in choices.items()}

    def settings(places: Mapping[str, int]) -> Settings:
        return {name: choices[name][place] for name, place in places.items()}

    best = gain(settings(at))
    for name, values in choices.items():
        start = at[name]
        for step in (1, -1):
            while 0 <= at[name] + step < len(values):
                tried = at | {name: at[name] + step}
                if (found := gain(settings(tried))) <= best:
                    break
                at, best = tried, found
            if at[name] != start:
                break
    return settings(at)


def baseline_pages(
    split: Split,
    validation: Split | None,
    task: Task,
    names: Collection[str],
    histories: Collection[str],
    progress: Progress,
) -> tuple[dict[tuple[str, str], Ints], dict[str, Settings]]:
    """The pages, `(cases, k)`, by baseline and history, and the settings that `validation` chose.

    Without a `validation`, each keeps its first settings. Buy-again repeats whatever the task says, to show
    what repeats are worth, and joins the blend only where they are allowed.
    """
    chosen: dict[str, Settings] = {}
    tested: dict[str, dict[str, Sparse]] = {}
    validated: dict[str, Sparse] = {}
    pages: dict[tuple[str, str], Ints] = {}

    @cache
    def cases_for(task: Task) -> tuple[_Cases, _Cases | None]:
        return _Cases(split, task), _Cases(validation, task) if validation else None

    for name in tracked("Tuning the baselines", [name for name in BASELINES if name in names]):
        progress(f"Tuning the {name}")
        baseline, apart = BASELINES[name], name == BUY_AGAIN and task.repeat_after_days is None
        cases, tuning = cases_for(Task(task.k, 0) if apart else task)
        chosen[name], shortlists = _tune(baseline, split, validation, tuning)
        scores = baseline.fit(split.training, **{key: chosen[name][key] for key in baseline.choices})
        tested[name] = {each: cases.shortlists(scores, chosen[name], HISTORIES[each]) for each in histories}
        pages |= {(name, each): cases.pages(tested[name][each]) for each in histories}
        if shortlists is not None and not apart:
            validated[name] = shortlists
    cases, tuning = cases_for(task)
    if BLEND in names and tuning and len(validated) > 1:
        chosen[BLEND] = _blend_weights(validated, tuning)
        for each in histories:
            parts = {name: tested[name][each] for name in validated}
            pages[BLEND, each] = cases.pages(_blend(parts, chosen[BLEND]))
    return pages, chosen


def _tune(
    baseline: Baseline, split: Split, validation: Split | None, cases: _Cases | None
) -> tuple[Settings, "Sparse | None"]:
    """The best settings, and the validation's shortlists with them."""
    reading: dict[str, tuple[Any, ...]] = {"decay": DECAYS if split.timed else (1,), "lean": LEANS}
    choices = {**(reading if baseline.personal else {}), **baseline.choices}
    if "likes_only" in choices and split.liked.all():
        choices["likes_only"] = (True,)
    if validation is None or cases is None:
        return climb(choices, lambda _: 0), None

    @lru_cache(2)  # the best so far, and the one being tried
    def fitted(**settings: Any) -> Scores:
        return baseline.fit(validation.training, **settings)

    @cache
    def shortlists(length: int | None, **settings: Any) -> Sparse:
        return cases.shortlists(fitted(**{key: settings[key] for key in baseline.choices}), settings, length)

    # Without an order to tell what is recent, a short history calls for other settings than a long one.
    lengths = (None,) if split.timed else (5, None)
    best = climb(choices, lambda settings: sum(cases.gain(shortlists(each, **settings)) for each in lengths))
    return best, shortlists(None, **best)


def _blend(shortlists: Mapping[str, Sparse], weights: Settings) -> Sparse:
    first, *others = (weight * shortlists[name] for name, weight in weights.items())
    return csr_array(sum(others, first))


def _blend_weights(shortlists: Mapping[str, Sparse], cases: _Cases) -> Settings:
    """Start from the best baseline alone. Give each other its best weight in turn, and go round twice."""
    best, *others = sorted(shortlists, key=lambda name: -cases.gain(shortlists[name]))
    weights: Settings = {best: 1}
    for name in others * 2:
        tried: list[Settings] = [{**weights, name: weight} for weight in BLEND_WEIGHTS]
        weights = max(tried, key=lambda each: cases.gain(_blend(shortlists, each)))
    return {name: weight for name, weight in weights.items() if weight}
