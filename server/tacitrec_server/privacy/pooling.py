"""Drawing each item's ratings toward those of items like it, so that they say little of its own raters.

An item's traits, fitted on its raters alone, repeat each rater's opinion back to whoever knows their other
ratings. Noise hardly helps, since an attacker adds that up over hundreds of items. But most of what the
traits predict also follows from the item's vector, which the bundle holds anyway.
"""

import numpy as np

from tacitrec_shared.arrays import Floats

RIDGE = 0.03  # of a column's sum of squares


def pooled(values: Floats, known: Floats, support: Floats, raters: float) -> Floats:
    """line + support / (support + raters) × (values − line), as `values` is `(items, columns)`.

    The line is their ridge regression on `known`, `(items, features)`, whose columns should be of about unit
    size. `raters` is the support at which an item's own value counts for half.
    """
    weight = support / support.mean()
    centre, known = weight @ values / len(weight), known - weight @ known / len(weight)
    # The second term keeps a small catalog's line from passing through every item.
    ridge = (RIDGE * len(known) + known.shape[1]) * np.eye(known.shape[1])
    line = centre + known @ np.linalg.solve(known.T * weight @ known + ridge, known.T * weight @ values)
    return np.asarray(line + support[:, None] / (support[:, None] + raters) * (values - line))
