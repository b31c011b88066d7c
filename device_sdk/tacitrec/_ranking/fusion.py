"""Reordering a list that the app gives, such as a search engine's."""

from numbers import Real

import numpy as np

from tacitrec._page import Page
from tacitrec._ranking.query import Query

# The paper's 60 suits lists of a thousand. With 5 and keep = 0.5, a first hit stays within the first nine.
RANK_OFFSET = 5


def reordered(query: Query, item_ids: list[str], keep: float) -> Page:
    """By relevance, with unknown ids last. Above 0, `keep` fuses that order with the given one:

        score = keep / (5 + given rank) + (1 − keep) / (5 + rank by relevance),   ranks from 1

    which is a weighted reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009). Raises ValueError.
    """
    if isinstance(keep, bool) or not isinstance(keep, Real) or not 0 <= keep <= 1:
        raise ValueError(f"keep must be a number from 0 to 1, not {keep!r}")
    rows = np.array(query.model.rows(item_ids), np.intp)
    relevance = query.boosted(query.profile.relevance)
    scores = np.append(relevance, relevance.min(initial=0) - 1)[rows]
    order = np.argsort(-scores, kind="stable")
    if keep:
        worth = 1 / (RANK_OFFSET + 1.0 + np.arange(len(rows)))
        scores = float(keep) * worth + (1 - float(keep)) * worth[order.argsort()]
        order = np.argsort(-scores, kind="stable")
    ordered, explain = [item_ids[place] for place in order.tolist()], query.reasons.by_history
    return query.assemble(rows[order].tolist(), scores[order].tolist(), "rerank", explain, None, ordered)
