"""The order in which `ask` puts its questions, the same for every user of a bundle.

A good question is one that many can answer, and that is unlike those before it. Following up on the first
answers does worse, because the model then takes our own choice of questions for the user's.
"""

import numpy as np

from tacitrec._ranking.order import OUT
from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.interface import Scorer

POOL = 300  # The run is chosen among so many of the most rated items.
RUN = 100
SPREAD = 4.0  # The twin of an earlier question must be e to this power times as popular to be asked.


def priorities(scorer: Scorer) -> Floats:
    """`(items,)`, highest first. The run is chosen greedily, and the rest follow by popularity."""
    priority = scorer.contents.popularity.copy()
    pool = np.arange(min(POOL, len(priority)))
    worth = np.log(priority[pool].astype(float) + 1e-6)
    for place in range(min(RUN, len(pool))):
        row = worth.argmax()
        priority[row] = 1 + RUN - place
        worth -= SPREAD * np.maximum(scorer.likeness(pool[row : row + 1], pool)[0], 0) ** 2
        worth[row] = OUT
    return priority
