"""The order in which `ask` puts its questions, the same for every user of a bundle.

The model reads a history as a fair sample of what someone knows. So a good question is one that many can
answer and that sets tastes apart, and a good run of questions leans toward no taste. Following up on the
first answers does worse, because the model then takes our own choice of questions for the user's.
"""

import numpy as np

from tacitrec._ranking.order import OUT
from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.interface import Scorer

POOL = 1000  # the most rated items, among which the run is chosen
RUN = 300  # more questions than anyone answers
WATCHED = 48  # an item's leaning is how it moves the scores of this many popular items, or so many tags
BALANCE = 0.5  # how hard a question is pushed to lean the other way from those before it


def priorities(scorer: Scorer) -> Floats:
    """`(items,)`, highest first. The run is herded (Welling, 2009), and the rest follow by popularity."""
    priority = scorer.contents.popularity.copy()
    leanings = scorer.leanings(POOL, WATCHED)
    chance = priority[: len(leanings)] + np.float32(1e-6)
    chance /= chance.max(initial=1e-6)
    spread = np.einsum("ij,ij->i", leanings, leanings) + np.float32(1e-9)
    worth = np.log(chance * np.sqrt(spread))
    pull = BALANCE * chance.sum() / max(chance @ spread, 1e-9)
    for place in range(min(RUN, len(worth))):
        row = worth.argmax()
        priority[row] = 1 + RUN - place
        worth -= leanings @ (leanings[row] * (pull * chance[row]))
        worth[row] = OUT
    return priority
