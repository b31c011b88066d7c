"""From people to what may be published of them. Every list of an account or of the panel is made here."""

import numpy as np

from tacitrec_server.accounts.names import name_groups
from tacitrec_server.data.events import Events
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.groups import VALUE_STEPS, Group

MIN_BEHIND = 3  # members who must like an item for their group to list it


def average_groups(
    events: Events, weights: Floats, group: Ints, approval: "Floats | Mask", catalog: Catalog, length: int
) -> list[Group]:
    """Each group's `length` best items, by its members' mean `approval`.

    `group` is `(users,)`, with -1 for people in none. `approval` is `(events,)`, at most 1; an item that a
    member did not rate counts as 0. A group that agrees on nothing is left out.
    """
    approvals, likes = events.matrix(approval), events.matrix(events.liked)
    sizes = np.bincount(group[group >= 0])
    lists: list[tuple[Ints, Floats]] = []
    for number in range(len(sizes)):
        members = np.flatnonzero(group == number)
        votes = weights[members]
        mean = votes @ approvals[members] / votes.sum()
        backed = np.flatnonzero((likes[members].sum(axis=0) >= MIN_BEHIND) & (mean > 0))
        best = backed[np.argsort(-mean[backed], kind="stable")[:length]]
        lists.append((best, np.clip(mean[best], 1 / VALUE_STEPS, 1).astype(np.float32)))
    kept = [number for number, (rows, _) in enumerate(lists) if len(rows)]
    names = name_groups([lists[number] for number in kept], catalog)
    return [Group(name, int(sizes[number]), *lists[number]) for name, number in zip(names, kept, strict=True)]
