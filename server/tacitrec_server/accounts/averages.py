"""From people to what may be published of them. Every list of an account or of the panel is made here."""

import numpy as np

from tacitrec_server.accounts.names import name_groups
from tacitrec_server.data.events import Events
from tacitrec_server.privacy.blur import Secret, voices
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.groups import VALUE_STEPS, Group

MIN_BEHIND = 3  # members who must like an item for their group to list it
NOISE = 0.7  # people, and a tenth of the square root of the group's size on top: an item's sum is off by that
SIZE_STEP = 5  # a group's size is rounded down to this


def average_groups(
    events: Events, weights: Floats, group: Ints, approval: "Floats | Mask", catalog: Catalog, length: int
) -> list[Group]:
    """Each group's `length` best items, by its members' mean `approval`, with noise.

    `group` is `(users,)`, with -1 for people in none. `approval` is `(events,)`, at most 1; an item that a
    member did not rate counts as 0. A group that agrees on nothing is left out.
    """
    approvals, likes = events.matrix(approval), events.matrix(events.liked)
    sizes = np.bincount(group[group >= 0])
    secret, voice = Secret.of(events, weights), weights * voices(events.per_user())
    lists: list[tuple[Ints, Floats]] = []
    for number in range(len(sizes)):
        members = np.flatnonzero(group == number)
        votes = voice[members] / voice[members].mean()
        # A group that is made again, with any seed, gets the same noise again.
        own = approvals[members]
        noise = secret.mixed(own.indices, own.data).rng("group")
        spread = NOISE + np.sqrt(len(members)) / 10
        sums = votes @ own + noise.normal(0, spread, len(events.item_ids))
        fans: Floats = likes[members].sum(axis=0)
        needed = MIN_BEHIND + noise.geometric(0.5, len(fans)) - 1  # or a list would show who is the third
        mean, backed = sums / len(members), np.flatnonzero((fans >= needed) & (sums > 0))
        best = backed[np.argsort(-mean[backed], kind="stable")[:length]]
        lists.append((best, np.clip(mean[best], 1 / VALUE_STEPS, 1).astype(np.float32)))
    kept = [number for number, (rows, _) in enumerate(lists) if len(rows)]
    names = name_groups([lists[number] for number in kept], catalog)
    sizes -= sizes % SIZE_STEP
    return [Group(name, int(sizes[number]), *lists[number]) for name, number in zip(names, kept, strict=True)]
