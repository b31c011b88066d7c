"""Telling whether a person was trained on, for an attacker who knows all that they rated.

Half of the person's events go in as a history. A model that has seen them ranks the likes in the other half
suspiciously high. Then the halves change places.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls
from scipy.stats import rankdata

from tacitrec_server.audit.shadows import Scores, Shadow
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.splits import Case
from tacitrec_shared.arrays import Floats, Ints

RANK_OFFSET = 10  # so that the first few places do not swamp the rest
USUAL_FROM = 200  # histories, whose mean gives each item's usual rank
LEAST_VARIANCE = 0.05  # of a gain in likes


def liked_items(events: Events, cases: Sequence[Case]) -> list[Ints]:
    liked = events.liked
    return [events.item[at[liked[at]]] for at in (np.append(case.given, case.hidden) for case in cases)]


def log_ranks(scores: Floats, given: Ints, wanted: Ints) -> Floats:
    """ln of the `wanted` items' ranks among those that are not `given`. Ties share a rank."""
    ordered, asked = np.sort(-np.delete(scores, given)), -scores[wanted]
    ranks = np.searchsorted(ordered, asked, "left") + np.searchsorted(ordered, asked, "right")
    return np.asarray(np.log(ranks / 2 + RANK_OFFSET))


def hidden_ranks(scorer: Scores, events: Events, cases: Sequence[Case]) -> tuple[Floats, Floats]:
    """Each event's log rank given the other half of its case, `(events,)`, and each item's usual one."""
    ranks, usual = np.zeros(len(events)), np.zeros(len(events.item_ids))
    sampled = range(0, len(cases), max(len(cases) // USUAL_FROM, 1))
    for number, case in enumerate(cases):
        for given, hidden in ((case.given, case.hidden), (case.hidden, case.given)):
            scores = scorer(events, given)
            ranks[hidden] = log_ranks(scores, events.item[given], events.item[hidden])
        if number in sampled:
            usual += np.log(rankdata(-scores) + RANK_OFFSET) / len(sampled)
    return ranks, usual


def depth(ranks: Floats, events: Events, people: Ints) -> Floats:
    """`(people,)`: the mean of `hidden_ranks` over each person's likes."""
    return np.asarray(events.per_user(ranks * events.liked)[people] / events.per_user(events.liked)[people])


def suspicion(observed: Floats, references: Sequence[Floats], likes: Ints) -> Floats:
    """How much higher each person's likes rank than the references' depths and their number would explain.

    The references are models that have seen none of these people. The regression is not told who is inside.
    """
    size = np.log(likes)
    terms = [term for usual in references for term in (usual, usual**2, usual * size)]
    known = np.column_stack([np.ones(len(size)), size, size**2, *terms])
    excess = known @ np.linalg.lstsq(known, observed, rcond=None)[0] - observed
    return np.asarray(excess.round(9) * np.sqrt(likes))  # rounding errors are no evidence


def counted(old: Shadow, new: Shadow, likes: Sequence[Ints]) -> Floats:
    """Suspicion from the published popularity alone: a newcomer adds one to the count of all that they like.

    With a Poisson number of likes from the other newcomers, an item's likelihood ratio is 1 + its gain beyond
    that expected, over its variance. That is fitted as a line in the count, so that it takes in any noise.
    """
    both = (old.popularity > 0) & (new.popularity > 0)
    if not both.any():
        return np.zeros(len(likes))
    before, after = old.popularity * old.voters * both, new.popularity * new.voters * both
    gained = after - before * after.sum() / before.sum()
    line = np.column_stack([np.ones(len(before)), before])
    steady = (before + 10) ** -1.0 * both  # or the few largest counts would set the line
    variance = line @ nnls(line * steady[:, None], gained**2 * steady)[0] + LEAST_VARIANCE
    evidence = np.log(np.maximum(1 + gained / variance, LEAST_VARIANCE / variance.clip(max=1)))
    return np.array([evidence[items].sum() for items in likes])
