"""How much each channel matters in this log, by a softmax regression on the hidden rows."""

import math
from collections.abc import Iterator

import numpy as np

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training import newton
from tacitrec_server.training.census import Census
from tacitrec_server.training.held_out import examples, once_a_batch
from tacitrec_server.training.people import People
from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers import channels
from tacitrec_shared.scorers.channels import ChannelScorer

SHORTLIST = 80  # An example's rivals are so many items that the prior ranks first, and as many others.
# The best of thousands of new items is overrated by a softmax that is fitted to them all, and the best of the
# user's few own items is not. This much is added to those, in log-odds.
REPEAT_BONUS = 1.2
# A softmax takes the items of one basket for rivals, so it underrates the staples that are in nearly all of a
# user's baskets. In a log of baskets, this is added to the weight of each view's repeats.
HABIT_BONUS = 0, 0, 1.2, 0


def _prior() -> newton.Prior:
    """Here RISE weighs the recent count, which is popularity plus rise. So no old like can count against."""
    table = np.zeros((channels.CHANNELS, 3))  # Each row is the usual value, the spread and the lower bound.
    table[channels.POPULARITY] = 0.2, 0.4, 0
    table[channels.QUALITY] = 0, 0.2, 0
    table[channels.RISE] = 0.8, 0.4, 0
    table[channels.HAD] = 2, 2, -np.inf
    table[channels.HAD_POPULARITY] = -0.4, 0.3, -np.inf
    table[channels.HAD_RISE] = 0, 0.3, -np.inf
    table[channels.FAME] = 0, 0.1, -np.inf
    table[channels.MAINSTREAM] = 0.1, 0.25, 0
    table[channels.TASTE] = 0.15, 0.2, 0
    table[channels.LINKS] = 0.4, 0.6, 0
    table[channels.TEXT] = 1.2, 2.5, 0.1
    table[channels.REPEATS] = 0.5, 0.5, 0
    table[channels.UNLEARNED] = 0.5, 4, 0
    return newton.Prior(*table.T)


PRIOR = _prior()


def fit_weights(
    budget: Budget[People], scorer: ChannelScorer, census: Census, people: float, share: float
) -> Floats:
    """`(CHANNELS,)`. In a log without repeats, the history's items are no rivals, and keep their prior."""

    @once_a_batch
    def choices(batch: People) -> list[tuple[int, Floats, Floats, int]]:
        """Each example's person, its candidates' channels and log weights, and how many were chosen."""
        found = []
        for person, history, hidden, rng in examples(batch, masked=False):
            table = scorer.profile(history).channels()
            table[channels.RISE] += table[channels.POPULARITY]
            is_rival = np.ones(table.shape[1], bool)
            is_rival[history.rows] = census.repeats
            chosen = np.unique(hidden.item[hidden.level >= scorer.contents.feedback.like_level])
            chosen = chosen[is_rival[chosen] & (chosen >= 0)]
            is_rival[chosen] = False
            rivals = np.flatnonzero(is_rival)
            if len(chosen) and len(rivals):
                cut = min(SHORTLIST, len(rivals) - 1)
                rivals = rivals[np.argpartition(-(PRIOR.usual.astype(np.float32) @ table)[rivals], cut)]
                others = rng.choice(rivals[cut:], SHORTLIST)
                offsets = np.repeat(
                    [0, math.log((len(rivals) - cut) / SHORTLIST)], [len(chosen) + cut, SHORTLIST]
                )
                found.append((person, table[:, np.r_[chosen, rivals[:cut], others]].T, offsets, len(chosen)))
        return found

    def derivatives(batch: People, weights: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        for person, candidates, offsets, chosen in choices(batch):
            scores = candidates @ weights + offsets
            chances = np.exp(scores - scores.max())
            chances /= chances.sum()
            centred = candidates - chances @ candidates
            yield person, centred[:chosen].mean(axis=0), (centred.T * chances) @ centred

    weights = newton.fit(budget, derivatives, PRIOR, people, share)
    weights[channels.POPULARITY] += weights[channels.RISE]
    weights[channels.HAD] += REPEAT_BONUS
    weights[channels.REPEATS] += np.multiply(HABIT_BONUS, census.baskets)
    return weights
