"""One page made of an experiment's two sides."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime

import numpy as np

from tacitrec._experiments.trials import side_names
from tacitrec._multileave.adaptive import CAPPED_DEPTH, Multileaver
from tacitrec._page import Page
from tacitrec._ranker import Overrides
from tacitrec._ranking import modes
from tacitrec._ranking.query import Query
from tacitrec._store.consent import Trial
from tacitrec._store.pending import new_page_id
from tacitrec._store.records import MAX_PAGE_ITEMS, Impression, digest
from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.experiments import Experiment, Side
from tacitrec_shared.format.settings import Reranking
from tacitrec_shared.multileave import Comparison, multileave
from tacitrec_shared.splitmix import Random

_KEEP_CAPS = ("balanced", "discover")


def confine(candidate: Query, live: Query, live_rows: Ints) -> None:
    """Give the candidate's request the live one's filters, pins, boosts and fading.

    `live_rows`, `(candidate's items,)`, is each item's row in the live bundle, or -1 where it has none.
    """
    candidate.blocked |= (live_rows < 0) | live.blocked[live_rows]
    candidate.lift, candidate._boosts = (
        None if lift is None else np.where(live_rows < 0, np.float32(0), lift[live_rows])
        for lift in (live.lift, live._boosts)
    )
    candidate.random = live.random


def _as_side(query: Query, side: Side, overrides: Overrides) -> Query:
    """What the app asks for beats the side's settings, which beat the bundle's."""
    other = copy(query)
    if isinstance(overrides, Reranking):
        other.reranking = overrides
    else:
        other.reranking = replace(query.model.bundle.reranking, **{**side.reranking, **(overrides or {})})
    return other


def multileaved(
    experiment: Experiment,
    trial: Trial,
    queries: Sequence[Query],
    overrides: Overrides,
    multileaver: Multileaver,
    mode: str,
    k: int,
    time: datetime,
) -> tuple[Page, Impression]:
    """`queries` has a's request, which is on the live bundle, and b's.

    Raises ValueError if a side's bundle lacks its mode, or a column that it caps.
    """
    sides, live = (experiment.a, experiment.b), queries[0]
    asked = [_as_side(query, side, overrides) for query, side in zip(queries, sides, strict=True)]
    # Caps that only one side has are what is being tested, so the page need not keep them.
    both = copy(live)
    both.reranking = replace(live.reranking, caps=_common(*(query.reranking.caps for query in asked)))
    caps = both.caps()
    pages = [
        modes.page(query, side.mode, k * CAPPED_DEPTH if caps and side.mode not in _KEEP_CAPS else k)
        for query, side in zip(asked, sides, strict=True)
    ]
    # An app may give every device the same seed, and then the same side would have the top place on all.
    random = Random(live.random.below(2**32) << 32 | trial.salt)
    order = slice(None, None, random.below(2) * 2 - 1)  # caps thin the second list more than the first
    rankings = multileaver._rankings(pages[order], k, {}, caps)[order]
    shown = multileave(rankings, k, random.below)

    ranked = sorted(
        (entry for page in pages[order] for entry in enumerate(page)), key=lambda entry: -entry[0]
    )
    best = {item.item_id: item for _, item in ranked}
    page = Page(
        map(best.__getitem__, shown),
        bundle_id=live.model.bundle.id,
        personalized=any(page.personalized for page in pages),
        mode=mode,
        id=new_page_id(time),
    )
    judged = shown[:MAX_PAGE_ITEMS]
    items, comparison = tuple(map(digest, judged)), Comparison.of(rankings, judged)
    return page, Impression(page.id, time, items, side_names(trial.name), comparison)


def _common(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {column: max(most, second[column]) for column, most in first.items() if column in second}
