"""Telling who joined, from the mean of the releases before they did and the mean of those after.

Averaging cancels whatever differs from night to night, and leaves what the newcomers added.
"""

from collections.abc import Sequence

import numpy as np

from tacitrec_server.audit.shadows import Shadow
from tacitrec_server.config import Config
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.splits import Case
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_server.release.spending import CEILING
from tacitrec_shared.arrays import Floats, Ints

NIGHTS, PAGE = 8, 10


def distinct_releases(config: Config) -> int:
    """How many of `NIGHTS` releases can differ, on the same events.

    With privacy off they are all alike. A private site can draw new noise only until its yearly ceiling.
    """
    if config.guarantee is None:
        return 1
    return int(np.clip((Guarantee(CEILING, config.delta).mu / config.guarantee.mu) ** 2, 1, NIGHTS))


def by_scores(before: Shadow, after: Shadow, events: Events, cases: Sequence[Case]) -> tuple[Floats, Floats]:
    """Give each half of a person's events as a history, and see which items' scores rose.

    Returns each person's suspicion, and the share of the `PAGE` largest rises that are their other likes.
    """
    liked, (suspicion, named) = events.liked, np.zeros((2, len(cases)))
    both = (before.popularity > 0) & (after.popularity > 0)

    def change(given: Ints) -> Floats:
        return after.scores(events, given) - before.scores(events, given)

    for_anyone = np.mean([change(case.given) for case in cases[:: max(len(cases) // 100, 1)]], axis=0)
    for person, case in enumerate(cases):
        for given, hidden in ((case.given, case.hidden), (case.hidden, case.given)):
            rise, likes = (change(given) - for_anyone) * both, events.item[hidden[liked[hidden]]]
            rise[events.item[given]] = 0
            suspicion[person] += (rise[likes] - rise.mean()).sum() / (rise.std() * np.sqrt(len(likes)) + 1e-9)
            named[person] += np.isin(np.argsort(-rise)[:PAGE], likes).mean() / 2
    return suspicion, named


def by_counts(before: Shadow, after: Shadow, events: Events) -> Floats:
    """Every user's suspicion from the popularity, to which a newcomer adds for all that they like."""
    both = (before.popularity > 0) & (after.popularity > 0)
    old, new = before.popularity * both, after.popularity * both
    gained, weights = new - old * new.sum() / max(old.sum(), 1e-9), np.zeros(len(old))
    # Noise and the other newcomers move popular items more, so each fifth is weighed by its own variance.
    for band in np.array_split(np.flatnonzero(both)[np.argsort(old[both])], 5) if both.sum() >= 5 else ():
        weights[band] = 1 / (np.mean(gained[band] ** 2) + 1e-18)
    likes = events.matrix(events.liked)
    return np.asarray(likes @ (gained * weights) / np.sqrt(np.asarray(likes @ weights) + 1e-9))
