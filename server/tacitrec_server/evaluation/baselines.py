"""What a server that sees every history could run: simple methods that are hard to beat on real logs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.sparse import csr_array, diags_array

from tacitrec_server.data.events import Events
from tacitrec_server.evaluation import als
from tacitrec_server.evaluation.results import ALS, BUY_AGAIN, EASE, NEXT_ITEM, POPULARITY, TRENDING
from tacitrec_shared.arrays import Floats

Sparse: TypeAlias = "csr_array[np.float32]"
Scores: TypeAlias = Callable[[Sparse], Floats]  # It scores weighted histories. Both are (cases, items).
MOST_ITEMS = 4000  # EASE is dense in items × items.
MOST_VISIT_ROWS = 2_000_000  # Next-item reads only the latest rows, since baskets multiply into pairs.


def popularity(events: Events) -> Floats:
    """The share of users who like each item."""
    shares: Floats = events.per_item(events.liked) / max(len(events.user_ids), 1)
    return shares


def _seen(events: Events, likes_only: bool) -> Sparse:
    counted = events.take(events.liked) if likes_only else events
    return counted.matrix(np.ones(len(counted)))


def _for_everyone(scores: Floats) -> Scores:
    return lambda histories: np.tile(scores.astype(np.float32), (histories.shape[0], 1))


def _trending(events: Events, half_life: float) -> Scores:
    """Likes, each of which counts half for every `half_life` of its age, as a share of the log's span."""
    log = events.log
    assert log.time is not None
    faded = 0.5 ** ((log.time.max() - log.time) / max(half_life * float(np.ptp(log.time)), 1))
    liked = log.level >= events.feedback.like_level
    counts = np.bincount(log.item, faded * liked, len(events.item_ids))
    return _for_everyone(counts / max(counts.max(), 1e-9))


def _next_item(events: Events, window: int, damping: float) -> Scores:
    """A Markov chain over visits (as in Rendle et al., 2010): how often j was liked soon after i.

    A visit d ≤ `window` later counts 1 / d, and a basket of n items 1 / √n. The count is divided by
    users(j) ^ `damping`, and by users(i) ^ 0.75: at 1, a rare item would speak as surely as a common one.
    """
    log, items = events.log, len(events.item_ids)
    assert log.time is not None
    kept = (log.level >= events.feedback.like_level) & (log.time >= np.sort(log.time)[-MOST_VISIT_ROWS:][0])
    user, item, time = log.user[kept], log.item[kept], log.time[kept]
    opens = (np.diff(user, prepend=-1) != 0) | (np.diff(time, prepend=0) != 0)
    visit, owner = np.cumsum(opens) - 1, user[opens]
    baskets = csr_array((np.bincount(visit)[visit] ** -0.5, (visit, item)), (len(owner), items), np.float32)
    follows = csr_array((items, items), dtype=np.float32)
    for gap in range(1, min(window + 1, len(owner))):
        same_user = diags_array((owner[:-gap] == owner[gap:]) / gap, dtype=np.float32)
        follows += baskets[:-gap].T @ same_user @ baskets[gap:]
    users = events.per_item().astype(np.float32) + 1
    follows = csr_array(diags_array(users**-0.75) @ follows @ diags_array(users**-damping))
    return lambda histories: (histories @ follows).toarray()


def ease(events: Events, ridge: float, likes_only: bool = True, most_items: int = MOST_ITEMS) -> Scores:
    """B = I − P / diag(P), where P = (XᵀX + ridge · I)⁻¹ (Steck, 2019, equation 8)."""
    counts = events.per_item()
    modelled = np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, most_items)]
    seen = _seen(events, likes_only)[:, modelled]
    gram = (seen.T @ seen).toarray(order="F").astype(np.float64)
    gram[np.diag_indices_from(gram)] += ridge
    upper = dpotri(dpotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0].astype(np.float32)
    weights = np.ascontiguousarray(upper + upper.T) / -upper.diagonal()
    np.fill_diagonal(weights, 0)

    def scores(histories: Sparse) -> Floats:
        found = np.zeros(histories.shape, np.float32)
        found[:, modelled] = histories[:, modelled].minimum(1) @ weights
        return found

    return scores


def _als(events: Events, ridge: float, confidence: float, likes_only: bool) -> Scores:
    items = als.item_factors(_seen(events, likes_only), confidence, ridge)

    def scores(histories: Sparse) -> Floats:
        users = np.zeros((histories.shape[0], als.FACTORS), np.float32)
        als.solve(csr_array(histories.minimum(1)), items, users, confidence, ridge, als.FOLD_IN_STEPS)
        return users @ items.T

    return scores


@dataclass(frozen=True)
class Baseline:
    """`fit` takes the training events and one value of each of `choices`, whose search starts in the middle.

    A `personal` one reads the history, and a `timed` one needs times.
    """

    fit: Callable[..., Scores]
    choices: Mapping[str, tuple[Any, ...]]
    personal: bool = True
    timed: bool = False


_LIKES_ONLY, _STEPS = (False, True), (0.3, 1, 3, 10, 30, 100, 300)
BASELINES: Mapping[str, Baseline] = {
    POPULARITY: Baseline(lambda events: _for_everyone(popularity(events)), {}, personal=False),
    TRENDING: Baseline(
        _trending, {"half_life": (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)}, personal=False, timed=True
    ),
    BUY_AGAIN: Baseline(lambda _: lambda histories: histories.toarray(), {}, timed=True),
    NEXT_ITEM: Baseline(_next_item, {"window": (1, 3, 6), "damping": (0, 0.25, 0.5)}, timed=True),
    EASE: Baseline(ease, {"ridge": (3, 10, 30, 100, 300, 1e3, 3e3, 1e4, 3e4), "likes_only": _LIKES_ONLY}),
    ALS: Baseline(_als, {"ridge": _STEPS[1:], "confidence": _STEPS[:-1], "likes_only": _LIKES_ONLY}),
}
