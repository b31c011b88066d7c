"""The objective raters (Muranaka and Sugiyama), published as group averages."""

import numpy as np

from tacitrec_server.accounts.averages import average_groups
from tacitrec_server.accounts.tastes import cluster, taste_vectors, telling_likes
from tacitrec_server.data.events import Events
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.groups import Group

MIN_SIZE = 10
LISTED = 6_000  # items in all the lists together


def build_panel(
    events: Events,
    weights: Floats,
    members: "Ints | Mask",
    catalog: Catalog,
    rng: np.random.Generator,
    min_size: int = MIN_SIZE,
) -> list[Group]:
    """The users in `members`, in groups of at least `min_size` with like tastes."""
    likes = telling_likes(events, weights)
    panel = np.zeros(len(events.user_ids), bool)
    panel[members] = events.per_user(likes)[members] > 0
    if panel.sum() < min_size:
        return []
    group = cluster(taste_vectors(events, likes, rng), panel, int(panel.sum()), min_size, rng)
    return average_groups(events, weights, group, 2 * events.level - 1, catalog, LISTED // (group.max() + 1))
