"""Day one: there is a catalog, and nobody has done anything yet."""

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_server.data.options import ReadOptions
from tacitrec_shared.format.feedback import DEFAULT_ACTIONS, LIKE_LEVEL, Feedback


def no_events(options: ReadOptions) -> Events:
    """An empty log, with the scale and the actions for devices. Raises ValueError for a bad scale."""
    low, high = options.scale or (Feedback.low, Feedback.high)
    like = round(low + LIKE_LEVEL * (high - low), 9) if options.like is None else options.like
    counts = options.kind == "counts"  # never stars, which would promise predicted ratings
    feedback = Feedback(
        "counts" if counts else "clicks", low, high, like, {**DEFAULT_ACTIONS, **options.actions}
    )
    rows, numbers = np.empty(0, np.int32), np.empty(0, np.float32)
    return Events([], [], rows, rows, numbers, numbers, numbers, None, feedback)
