"""What pages and predictions are held against: the hidden events, and the second panel."""

import numpy as np

from tacitrec_server.contributors import prepare
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.metrics import Predicted, Targets
from tacitrec_server.evaluation.splits import Split, marked
from tacitrec_server.quality.objectivity import objectivity
from tacitrec_server.scorers.head import UNSEEN
from tacitrec_shared.arrays import Floats, Ints, Mask

PRIOR_RATINGS = 5  # the pull of the overall average on an item's


def hidden_likes(split: Split) -> list[Ints]:
    liked = split.events.liked
    return [split.events.item[case.hidden[liked[case.hidden]]] for case in split.cases]


def hits(pages: Ints, wanted: list[Ints]) -> Mask:
    """`(cases, k)`: which places hold one of that user's `wanted` items."""
    return np.array([np.isin(page, items) for page, items in zip(pages, wanted, strict=True)])


def second_panel(events: Events, min_support: int, rng: np.random.Generator) -> Ints:
    """The most objective raters once those who make the bundle's panel are set aside. Empty without stars."""
    if not events.stars:
        return np.empty(0, np.intp)
    prepared = prepare(events, None, min_support)
    others = prepared.weights * ~marked(len(events.user_ids), prepared.panel)
    return objectivity(events.take(~np.isnan(events.rating)), others, rng).panel


def approvals(events: Events, panel: Ints) -> Floats:
    """Each item's likes from the panel."""
    return events.per_item(events.liked & marked(len(events.user_ids), panel)[events.user])


def targets_of(split: Split, min_support: int, rng: np.random.Generator) -> Targets:
    """With stars, every hidden event. Without, the question that the head was trained on: among the items
    with enough raters, each hidden event against `UNSEEN` draws, less those that the user has touched."""
    events, liked = split.events, split.events.liked
    supported = split.known.per_item() >= min_support
    pool, parts = np.flatnonzero(supported), []
    for number, case in enumerate(split.cases):
        at = case.hidden if events.stars else case.hidden[supported[events.item[case.hidden]]]
        unseen = rng.choice(pool, 0 if events.stars else UNSEEN * len(at))
        unseen = unseen[~np.isin(unseen, events.item[np.concatenate([case.given, case.hidden])])]
        rating = np.full(len(at) + len(unseen), np.nan)
        if events.stars:
            rating[:] = events.rating[at]
        items, truth = np.append(events.item[at], unseen), np.append(liked[at], np.zeros(len(unseen), bool))
        parts.append((np.full(len(items), number), items, truth, rating))
    return Targets(*map(np.concatenate, zip(*parts, strict=True)))


def item_averages(events: Events, targets: Targets, min_support: int) -> Predicted:
    """The answers that need no history: the item's mean rating and its rate of being liked."""

    def shrunk(values: Floats) -> Floats:
        known = ~np.isnan(values)
        sums = events.per_item(np.nan_to_num(values)) + PRIOR_RATINGS * values[known].mean()
        return np.asarray(sums / (events.per_item(known) + PRIOR_RATINGS))[targets.item]

    silent = np.full(len(targets.item), np.nan)
    if events.stars:
        chance = np.clip(shrunk(events.liked.astype(float)), 1e-6, 1 - 1e-6)
        return Predicted(chance, silent, shrunk(events.rating), silent)
    support, likes = events.per_item(), events.per_item(events.liked)
    draws = UNSEEN * support[support >= min_support].mean() * (1 - support / len(events.user_ids))
    return Predicted(((likes + 0.5) / (support + draws + 1))[targets.item], silent, silent, silent)
