"""Choosing each baseline's settings, and their blend, on a split of the training events alone."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.console.text import Progress
from tacitrec_server.evaluation.baselines import BASELINES, Baseline, Scores, Sparse, popularity
from tacitrec_server.evaluation.metrics import hits, ndcg
from tacitrec_server.evaluation.protocol import Protocol
from tacitrec_server.evaluation.results import BLEND, BUY_AGAIN, HISTORIES, short_name
from tacitrec_server.evaluation.splits import Split
from tacitrec_shared.arrays import Array, Ints

Settings = Mapping[str, Any]
DECAYS = (0.1, 0.3, 0.6, 0.8, 0.95, 1)  # A visit counts for this much beside the one after it.
LEANS = (1e-6, 0.01, 0.03, 0.1, 0.3)  # So much popularity is added, which helps a short history.
BLEND_WEIGHTS = (0, 0.1, 0.25, 0.5, 1, 2)
SHORTLIST = 50  # Each baseline hands so many items to the blend, or a page of them if that is more.
CELLS = 4_000_000  # So many scores are held at a time.


class _Cases:
    """A split's cases as sparse `(cases, items)` matrices. A liked item may come back after `gap` days."""

    def __init__(self, split: Split, k: int, gap: float | None) -> None:
        self.split, self._k, self._popularity = split, k, popularity(split.training).astype(np.float32)
        self._wanted, times = split.likes["new" if gap is None else "every"], split.rows.time
        sizes = np.array([len(case.given) for case in split.cases])
        self._at = np.concatenate([case.given for case in split.cases])
        self._case = np.arange(len(sizes)).repeat(sizes)
        first = (np.cumsum(sizes) - sizes)[self._case]
        self._place, self._visits_ago = np.arange(len(first)) - first, np.zeros(len(first))
        barred = np.ones(len(first), bool)
        if split.timed and times is not None:
            visit = np.cumsum(np.diff(times[self._at], prepend=0) != 0)
            self._visits_ago = visit - visit[first]
            age = np.array([case.now for case in split.cases])[self._case] - times[self._at]
            barred = barred if gap is None else ~split.liked[self._at] | (age < gap * 86_400)
        self._barred = self._matrix(barred)

    def _matrix(self, weights: Array) -> Sparse:
        shape = len(self.split.cases), len(self.split.events.item_ids)
        matrix = csr_array((weights.astype(np.float32), (self._case, self.split.rows.item[self._at])), shape)
        matrix.eliminate_zeros()
        return matrix

    def shortlists(self, scores: Scores, settings: Settings, length: int | None) -> Sparse:
        """Each case's best items, at √(score / the best score), which puts the baselines on one scale."""
        read = self.split.liked[self._at] | (not settings.get("likes_only", True))
        read &= self._place < (np.inf if length is None else length)
        histories = self._matrix(settings.get("decay", 1) ** self._visits_ago * read)
        (cases, items), parts = histories.shape, []
        depth, batch = min(max(SHORTLIST, self._k), items), CELLS // items + 1
        for start in range(0, cases, batch):
            found = scores(histories[start : start + batch]) + settings.get("lean", 1e-6) * self._popularity
            found[self._barred[start : start + batch].nonzero()] = 0
            best = np.argpartition(found, items - depth, axis=1)[:, -depth:]
            values = np.take_along_axis(found, best, axis=1).clip(0)
            parts.append((np.sqrt(values / (values.max(axis=1, keepdims=True) + 1e-30)), best))
        values, best = (np.concatenate(each).ravel() for each in zip(*parts, strict=True))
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
        return float(ndcg(*hits(self.pages(shortlists), self._wanted)).sum())


def baseline_pages(
    pages: Mapping[str, dict[str, Ints]],
    split: Split,
    validation: Split | None,
    protocol: Protocol,
    gap: float | None,
    progress: Progress,
) -> dict[str, Settings]:
    """Add each baseline to the `pages` of each history, and return the settings that `validation` chose.

    Buy-again repeats whatever `gap` says, to show what repeats are worth. Only a `gap` lets it blend.
    """
    chosen, tested, validated = {}, {}, {}

    @cache
    def cases_for(gap: float | None) -> tuple[_Cases, _Cases | None]:
        return _Cases(split, protocol.k, gap), _Cases(validation, protocol.k, gap) if validation else None

    for name, baseline in BASELINES.items():
        useless = (baseline.timed and not split.timed) or (name == BUY_AGAIN and not split.repeat_share)
        if useless or short_name(name) in protocol.omit:
            continue
        progress(f"Tuning the {name}")
        apart = name == BUY_AGAIN and gap is None
        cases, tuning = cases_for(0 if apart else gap)
        chosen[name], shortlists = _tune(baseline, split, tuning)
        scores = baseline.fit(split.training, **{key: chosen[name][key] for key in baseline.choices})
        for history, rankers in pages.items():
            tested[name, history] = cases.shortlists(scores, chosen[name], HISTORIES[history])
            rankers[name] = cases.pages(tested[name, history])
        if shortlists is not None and not apart:
            validated[name] = shortlists
    cases, tuning = cases_for(gap)
    if "blend" not in protocol.omit and tuning and len(validated) > 1:
        chosen[BLEND] = _blend_weights(validated, tuning)
        for history, rankers in pages.items():
            parts = {name: tested[name, history] for name in validated}
            rankers[BLEND] = cases.pages(_blend(parts, chosen[BLEND]))
    return chosen


def climb(choices: Mapping[str, tuple[Any, ...]], gain: Callable[[Settings], float]) -> Settings:
    """From the middle, move one setting at a time to a neighbouring value, for as long as that gains."""
    best = {name: values[len(values) // 2] for name, values in choices.items()}
    most = gain(best)
    for name, values in choices.items():
        middle = len(values) // 2
        for side in (values[middle + 1 :], values[:middle][::-1]):
            for value in side if best[name] == values[middle] else ():
                if (found := gain(best | {name: value})) <= most:
                    break
                best, most = best | {name: value}, found
    return best


def _tune(baseline: Baseline, split: Split, cases: _Cases | None) -> tuple[Settings, "Sparse | None"]:
    """The best settings, and the validation's shortlists with them. With no `cases`, the middle ones."""
    reading: dict[str, tuple[Any, ...]] = {"decay": DECAYS if split.timed else (1,), "lean": LEANS}
    choices = {**(reading if baseline.personal else {}), **baseline.choices}
    if "likes_only" in choices and split.liked.all():
        choices["likes_only"] = (True,)
    if cases is None:
        return climb(choices, lambda _: 0), None
    fitted = lru_cache(2)(baseline.fit)  # It keeps the best so far, and the one that is being tried.

    @cache
    def shortlists(length: int | None, **settings: Any) -> Sparse:
        scores = fitted(cases.split.training, **{key: settings[key] for key in baseline.choices})
        return cases.shortlists(scores, settings, length)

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
