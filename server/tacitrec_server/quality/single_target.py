"""Rings that show on a single item: it draws far too many raters of one kind, and they all take one side.

The kinds are those that camouflage makes: accounts that rate little besides the popular items (the bandwagon
attack; Burke et al., 2005), and accounts that stay unusually close to the mean on those (the average attack;
Lam and Riedl, 2004). Neither looks at how the account rated the item in question.
"""

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_server.quality.levels import divide, mean_level
from tacitrec_server.quality.rings import (
    BLAME,
    DISSENT,
    MIN_RING,
    PRAISE,
    UNANIMITY,
    Ring,
    is_minority,
    surprisal,
)
from tacitrec_shared.arrays import Floats, Ints, Mask

TAIL_SHARE = 0.3  # the little-rated items are those that together hold this share of the ratings
KIND_SHARE = 0.1  # a kind of account gives this share of the ratings of those items
TASTE_LIFT = 4.0  # times as often as everyone else: an item that marks a shared taste
MIN_OTHERS = 2  # raters to disagree with
# In nats. Honest items draw crowds and split opinion, but seldom both at once and this sharply.
CROWD_NATS, SIDE_NATS = 10.0, 12.0


def find_single_target_rings(ratings: Events, among: Mask) -> list[Ring]:
    """Only the users in `among`, `(users,)`, are looked at."""
    count = ratings.per_item()
    if not len(ratings):
        return []
    ascending = np.sort(count)
    most = ascending[np.searchsorted(np.cumsum(ascending), TAIL_SHARE * len(ratings))]
    in_tail = (count <= most)[ratings.item]
    tail = ratings.take(in_tail & among[ratings.user])
    if not len(tail):
        return []
    distance = np.abs(ratings.level - mean_level(ratings).astype(np.float32)[ratings.item])
    error = divide(ratings.per_user(distance * ~in_tail), ratings.per_user(~in_tail), 1)
    rings = [ring for trait in (tail.per_user(), error) for ring in _one_sided(tail, _lowest(trait, tail))]
    rings = [ring for ring in rings if not _share_a_taste(ratings, ring, count)]
    return rings if is_minority(rings, len(ratings.user_ids)) else []


def _share_a_taste(ratings: Events, ring: Ring, count: Ints) -> bool:
    """Whether the rest of their histories are alike too. Such a group is for `dense_blocks` to judge."""
    items, held = np.unique(ratings.item[np.isin(ratings.user, ring.members)], return_counts=True)
    lift = (held - 1) / len(ring.members) / (count[items] / len(ratings.user_ids))
    rest = held * (items != ring.targets[0])
    return bool(rest[lift >= TASTE_LIFT].sum() > rest.sum() / 2)


def _lowest(trait: Floats, tail: Events) -> Mask:
    """The events of the users who are lowest in `trait`, `(users,)`."""
    order = np.argsort(trait)
    limit = trait[order[np.searchsorted(np.cumsum(tail.per_user()[order]), KIND_SHARE * len(tail))]]
    return np.asarray((trait <= limit)[tail.user])


def _one_sided(tail: Events, of_kind: Mask) -> list[Ring]:
    count, crowd = tail.per_item(), tail.per_item(of_kind)
    others = count - crowd
    crowded = (others >= MIN_OTHERS) & (surprisal(crowd, count, float(of_kind.mean())) >= CROWD_NATS)
    others_level = divide(tail.per_item(tail.level * ~of_kind), others, 0.5)
    rings = []
    for sided in (tail.level >= PRAISE, tail.level <= BLAME):
        joined = of_kind & sided
        size = tail.per_item(joined)
        gap = np.abs(divide(tail.per_item(tail.level * joined), size, 0.5) - others_level)
        # Some accounts of the kind are honest, and rate as the others do.
        honest = np.minimum(others * of_kind.mean() * 2, crowd - size)
        chance = (tail.per_item(sided) - size + 1) / (others + 2)
        found = crowded & (size >= np.maximum(UNANIMITY * (crowd - honest), MIN_RING)) & (gap >= DISSENT)
        found &= surprisal(size, crowd, chance) >= SIDE_NATS
        caught = tail.take(joined & found[tail.item])
        rings += [Ring(caught.user[caught.item == item], np.array([item])) for item in np.flatnonzero(found)]
    return rings
