"""Day one: there is a catalog, and nobody has done anything yet."""

import numpy as np

from tacitrec_server.data.event_rows import feedback_of
from tacitrec_server.data.events import Events
from tacitrec_server.data.options import ReadOptions


def no_events(options: ReadOptions) -> Events:
    """An empty log. It is never of stars, which would promise predicted ratings. Raises `InputError`."""
    rows, numbers = np.empty(0, np.int32), np.empty(0, np.float32)
    feedback = feedback_of("counts" if options.kind == "counts" else "clicks", numbers, rows, options)
    return Events([], [], rows, rows, numbers, numbers, numbers, None, feedback)
