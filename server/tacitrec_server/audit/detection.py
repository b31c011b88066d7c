"""How well a suspicion tells those who are in a release from those who are not."""

from dataclasses import dataclass

import numpy as np

from tacitrec_server.evaluation.estimates import Estimate
from tacitrec_shared.arrays import Floats, Mask

FALSE_ALARMS = 0.01
LEAST_EACH = 10
RESAMPLES = 500


@dataclass(frozen=True)
class Detection:
    """An `auc` of 0.5 is a coin toss. `hits` is the share of those inside who are caught at 1% false alarms,
    or None with under 100 outside, where one false alarm is more than that."""

    auc: Estimate
    hits: Estimate | None
    inside: int
    outside: int


def _figures(inside: Floats, outside: Floats) -> tuple[float, float]:
    ordered = np.sort(outside)
    below = np.searchsorted(ordered, inside, "left") + np.searchsorted(ordered, inside, "right")
    threshold = ordered[-1 - int(FALSE_ALARMS * len(ordered))]
    return float(below.mean()) / 2 / len(ordered), float(np.mean(inside > threshold))


def detect(suspicion: Floats, members: Mask, rng: np.random.Generator) -> Detection | None:
    """The intervals are the bootstrap's. It is None with too few people."""
    inside, outside = suspicion[members], suspicion[~members]
    if min(len(inside), len(outside)) < LEAST_EACH:
        return None
    draws = [
        _figures(rng.choice(inside, len(inside)), rng.choice(outside, len(outside))) for _ in range(RESAMPLES)
    ]
    lows, highs = np.quantile(draws, [0.025, 0.975], axis=0).tolist()
    auc, hits = map(Estimate, _figures(inside, outside), lows, highs)
    return Detection(auc, hits if len(outside) * FALSE_ALARMS >= 1 else None, len(inside), len(outside))
