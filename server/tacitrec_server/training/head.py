"""The head, which turns a user's and an item's features into a calibrated chance, a rating and its spread."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training import newton
from tacitrec_server.training.held_out import examples, once_a_batch
from tacitrec_server.training.people import People
from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.channels import FEATURES, ChannelScorer

UNSEEN = 4  # With no stars, each hidden like stands among this many items that the user has not had.
SPREAD_FEATURES = [0, 3]  # A rating's spread follows the user's own, and nothing else.


def usual_head(scorer: ChannelScorer) -> Floats:
    """The head before any fitting, `(FEATURES, 3)`."""
    feedback, spread = scorer.contents.feedback, scorer.spread
    level = np.array([scorer.mean_level, spread, 0, 0, 0, scorer.quality_level, 0, 0.05 * spread])
    # A logistic curve is close to a normal one of 1.7 times its scale. A level is rounded, by about a tenth.
    odds = 1.7 / spread * (level - np.eye(FEATURES)[0] * (feedback.like_level - 0.075))
    if feedback.kind != "stars":
        odds = np.array([-math.log(UNSEEN), 0, 0, 0, -1, 0, 1, 1])
    return np.column_stack([odds, level, [math.log(spread), 0, 0, 0.4, 0, 0, 0, 0]])


def fit_head(budget: Budget[People], scorer: ChannelScorer, people: float, share: float) -> Floats:
    """`(FEATURES, 3)`: a logistic regression of liking and, with stars, a Gaussian one of the level."""
    head, feedback = usual_head(scorer), scorer.contents.feedback
    stars, free = feedback.kind == "stars", np.zeros((3, FEATURES), bool)
    free[0], free[1], free[2, SPREAD_FEATURES] = True, stars, stars
    output, feature = np.nonzero(free)
    spreads = np.repeat([[0.8], [0.4 * scorer.spread], [0.3]], FEATURES, axis=1)

    @once_a_batch
    def answers(batch: People) -> list[tuple[int, Floats, Floats]]:
        found = []
        for person, history, hidden, rng in examples(batch, masked=True):
            asked = ~np.isnan(hidden.rating) | (not stars)
            rows, levels = hidden.item[asked], hidden.level[asked]
            if not stars:
                unseen = rng.integers(len(scorer.fame), size=UNSEEN * len(rows))
                unseen = np.setdiff1d(unseen, np.append(history.rows, rows))
                rows, levels = np.append(rows, unseen), np.append(levels, 0.0 * unseen)
            if len(rows):
                found.append((person, scorer.profile(history).features(rows), levels))
        return found

    def derivatives(batch: People, weights: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        head.T[free] = weights
        for person, features, levels in answers(batch):
            odds, expected, log_spread = (features @ head).T
            chance, precision = expit(odds), np.exp(-2 * log_spread.clip(-5, 0))
            error = levels - expected
            slopes = (levels >= feedback.like_level) - chance, error * precision, error**2 * precision - 1
            curves = chance * (1 - chance), precision, np.full(len(levels), 2.0)
            columns = features[:, feature]
            gradient = (np.array(slopes)[output].T * columns).sum(axis=0)
            information = (columns.T * np.array(curves)[output]) @ columns * (output[:, None] == output)
            yield person, gradient / 4, information / 4

    prior = newton.Prior(head.T[free], spreads[free], np.full(free.sum(), -np.inf))
    head.T[free] = newton.fit(budget, derivatives, prior, people, share)
    return head
