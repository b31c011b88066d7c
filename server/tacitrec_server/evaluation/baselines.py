"""What a server that sees every history could run: popularity, and EASE (Steck, 2019)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.metrics import ndcg, top
from tacitrec_server.evaluation.splits import halve, marked
from tacitrec_shared.arrays import Floats, Ints, Mask

MOST_ITEMS = 4000  # EASE is dense in items × items
FIRST_RIDGE, RIDGE_STEP = 300.0, 3.0
LEANS = (1e-6, 0.03, 0.1, 0.3)
TUNING_SHARE, MOST_TUNING_USERS = 0.2, 500


def popularity(events: Events) -> Floats:
    """The share of users who like each item."""
    shares: Floats = events.per_item(events.liked) / max(len(events.user_ids), 1)
    return shares


@dataclass(frozen=True, eq=False)
class Ease:
    """`weights` is `(modelled, modelled)`. `row`, `(items,)`, is -1 for an item that is not modelled.

    `lean` times the popularity is added to the scores, which helps most where the history is short.
    """

    modelled: Ints
    row: Ints
    weights: Floats
    popularity: Floats
    ridge: float
    likes_only: bool
    lean: float = LEANS[0]

    def scores(self, items: Ints, liked: Mask) -> Floats:
        """`(items,)`, for a history of these items."""
        rows = self.row[items[liked] if self.likes_only else items]
        scores = self.lean * self.popularity
        scores[self.modelled] += self.weights[rows[rows >= 0]].sum(axis=0)
        return scores


def fit_ease(events: Events, ridge: float, likes_only: bool = True, most_items: int = MOST_ITEMS) -> Ease:
    """B = I − P / diag(P), where P = (XᵀX + ridge · I)⁻¹ (Steck, 2019, equation 8)."""
    counted = events.take(events.liked) if likes_only else events
    counts = events.per_item()
    modelled = np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, most_items)]
    seen = counted.matrix(np.ones(len(counted)))[:, modelled]
    gram = (seen.T @ seen).toarray(order="F").astype(np.float64)
    gram[np.diag_indices_from(gram)] += ridge
    upper = dpotri(dpotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0].astype(np.float32)
    weights = np.ascontiguousarray(upper + upper.T) / -upper.diagonal()
    np.fill_diagonal(weights, 0)
    row = np.full(len(counts), -1)
    row[modelled] = np.arange(len(modelled))
    return Ease(modelled, row, weights, popularity(events), ridge, likes_only)


def tuned_ease(events: Events, k: int, rng: np.random.Generator) -> Ease:
    """The ridge, the lean, and whether every event counts or only likes, are chosen on held-out users."""
    users, liked = len(events.user_ids), events.liked
    tuning = rng.permutation(np.flatnonzero(events.per_user() >= 2))
    tuning = tuning[: min(int(TUNING_SHARE * users), MOST_TUNING_USERS)]
    cases = [case for case in halve(events, tuning, rng) if liked[case.hidden].any()]
    others = events.of_users(~marked(users, tuning))
    tried: dict[tuple[bool, float, float], float] = {}

    def attempt(ridge: float, likes_only: bool) -> float:
        ease, totals = (replace(fit_ease(others, ridge, likes_only), lean=0.0), np.zeros(len(LEANS)))
        for case in cases:
            wanted = events.item[case.hidden[liked[case.hidden]]]
            for history in (case.given[:5], case.given):
                scores = ease.scores(events.item[history], liked[history])
                pages = [top(scores + lean * ease.popularity, events.item[case.given], k) for lean in LEANS]
                totals += ndcg(np.isin(pages, wanted), np.full(len(LEANS), len(wanted)))
        tried[likes_only, ridge, LEANS[totals.argmax()]] = totals.max()
        return float(totals.max())

    for likes_only in (True,) if liked.all() else (True, False):
        best = attempt(FIRST_RIDGE, likes_only)
        for step in (RIDGE_STEP, 1 / RIDGE_STEP):
            ridge = FIRST_RIDGE
            while 1 < ridge * step < 1e7 and (score := attempt(ridge * step, likes_only)) > best:
                best, ridge = score, ridge * step
            if ridge != FIRST_RIDGE:
                break
    likes_only, ridge, lean = max(tried, key=tried.__getitem__)
    return replace(fit_ease(events, ridge, likes_only), lean=lean)
