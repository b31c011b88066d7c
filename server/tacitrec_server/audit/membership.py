"""Telling whether a person was trained on, for an attacker who knows all that they rated.

Half of the person's events go in as a history. A model that has seen them ranks the likes in the other half
suspiciously high. Then the halves change places.
"""

from collections.abc import Sequence

import numpy as np

from tacitrec_server.audit.shadows import Scores, Shadow
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.splits import Case
from tacitrec_shared.arrays import Floats, Ints

RANK_OFFSET = 10  # so that the first few places do not swamp the rest
COUNT_FLOOR = 0.05


def liked_items(events: Events, cases: Sequence[Case]) -> list[Ints]:
    liked = events.liked
    return [events.item[at[liked[at]]] for at in (np.append(case.given, case.hidden) for case in cases)]


def depth(scorer: Scores, events: Events, cases: Sequence[Case]) -> Floats:
    """`(cases,)`: the mean log rank of each person's likes, given the other half of their events."""
    liked, depths = events.liked, []
    for case in cases:
        ranks = []
        for given, hidden in ((case.given, case.hidden), (case.hidden, case.given)):
            scores = scorer(events, given)
            wanted = -scores[events.item[hidden[liked[hidden]]]]
            ordered = np.sort(-np.delete(scores, events.item[given]))
            ranks.append(np.searchsorted(ordered, wanted, "left") + np.searchsorted(ordered, wanted, "right"))
        depths.append(np.log(np.concatenate(ranks) / 2 + RANK_OFFSET).mean())
    return np.array(depths)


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

    With a Poisson number of likes from the other newcomers, an item's likelihood ratio is its gain over the
    gain expected.
    """
    gained = np.maximum(new.popularity * new.voters - old.popularity * old.voters, 0)
    expected = old.popularity * max(new.voters - old.voters, 1)
    evidence = np.log((gained + COUNT_FLOOR) / (expected + COUNT_FLOOR))
    evidence[(old.popularity == 0) | (new.popularity == 0)] = 0
    return np.array([evidence[items].sum() for items in likes])
