"""What says whether an item will be had again: how often, how lately, and how apt it is to be."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.recency import DAY

if TYPE_CHECKING:
    from tacitrec_shared.scorers.sequence_network import Visits

FEATURES = 16
LAYERS = ("in", "bias", "out", "skip")
VISIT_HALF_LIVES = (1.0, 3.0, 10.0)
RELEVANCE = 0  # a place among the features
RELEVANCE_SCALE = 4.0


def repeat_shapes(tables: Mapping[str, Table], rows: int) -> dict[str, tuple[int, ...]]:
    hidden = len(tables["repeat_bias"].stored)
    layers = (FEATURES, hidden), (hidden,), (hidden,), (FEATURES + 1,)
    return {
        "aptitudes": (rows,),
        **{f"repeat_{name}": shape for name, shape in zip(LAYERS, layers, strict=True)},
    }


def features(visits: "Visits", entries: Ints, relevance: Floats, aptitudes: Floats, trends: Floats) -> Floats:
    """`(entries, FEATURES)`, each scaled to about ±1. `visits` must not be empty.

    The other arguments are the entries' own: their relevance as new items, the log-odds that someone who had
    the item has it again, and `(3, entries)` of trends. Times are in days, and ln(t + 0.01) has no pole.
    """
    size = max(int(visits.entries.max()), int(entries.max(initial=0))) + 1
    weights, total = np.minimum(visits.weights, 1), visits.behind.item(0) + 1

    def summed(values: Floats) -> Floats:
        return np.bincount(visits.entries, values, size).astype(float, copy=False)

    latest, earliest, places = np.zeros(size, np.intp), np.zeros(size, np.intp), np.arange(len(weights))
    np.maximum.at(latest, visits.entries, places)
    np.maximum.at(earliest, visits.entries, places[::-1])
    latest, earliest = latest[entries], len(weights) - 1 - earliest[entries]
    counts = summed(weights)
    count, gap = counts[entries], 0 if math.isnan(visits.gap) else visits.gap / DAY
    elapsed = np.log(visits.ages[latest] / DAY + gap + 0.01)
    again = visits.behind[earliest] > visits.behind[latest]
    lasted = np.maximum(visits.ages[earliest] - visits.ages[latest], 0)  # 0 if it is older than all `visits`
    period = np.log(lasted / DAY / np.maximum(count - 1, 1) + 0.01)
    repeated = np.maximum(counts - 1, 0).sum() / (counts.sum() + 5)
    columns = [
        relevance / RELEVANCE_SCALE,
        aptitudes,
        trends[1] / 2,
        trends[1] - trends[2],
        np.log1p(count),
        *(
            np.log(summed(weights * np.exp2(-visits.behind / h))[entries] + 0.05) / 2
            for h in VISIT_HALF_LIVES
        ),
        np.log1p(visits.behind[latest]) / 2,
        elapsed / 3,
        again,
        again * np.minimum(np.maximum(elapsed - period, -3), 3) / 2,  # how overdue it is
        math.log(total) / 2,
        math.log1p(len(weights) / total) / 2,
        2 * repeated,
        math.log(gap + 0.01) / 3,
    ]
    table = np.empty((len(entries), FEATURES), np.float32)
    for place, column in enumerate(columns):
        table[:, place] = column
    return table
