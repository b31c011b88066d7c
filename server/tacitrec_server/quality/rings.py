"""Rings: accounts that act together, and so share one vote.

Camouflage makes an account look fair on its own, so nothing here judges one by itself. `dense_blocks`,
`single_target` and `duplicates` each look for one trace that a group leaves. Here is what they share.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tacitrec_shared.arrays import Array, Floats, Ints

MIN_RING = 8  # accounts. Smaller groups agree by chance too often
PRAISE, BLAME = 0.7 - 1e-6, 0.3 + 1e-6  # 4 and 2 stars of 5 take a side. The margin is for float32
DISSENT = 0.25  # of the scale, or one star of five, between a ring and the other raters of its targets
UNANIMITY = 0.9  # the share of a ring's ratings of its targets that take its side
MINORITY = 0.3  # of all accounts. What more of them do is how this population behaves


@dataclass(frozen=True, eq=False)
class Ring:
    """Users who share one vote, and the items that gave them away. Mere duplicates have no `targets`."""

    members: Ints
    targets: Ints


def surprisal(hits: "Array | float", tries: "Array | float", chance: "Array | float") -> Floats:
    """−ln P(so many hits or more), in nats, by Chernoff's bound: tries · KL(hits / tries ‖ chance).

    It is 0 for no more hits than expected.
    """
    chance = np.clip(chance, 1e-12, 1 - 1e-9)
    share = np.clip(hits / np.maximum(tries, 1), chance, 1 - 1e-9)
    return np.asarray(
        tries * (share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance)))
    )


def linked(first: Ints, second: Ints, users: int) -> list[Ints]:
    """The groups of two or more that these pairs of users join up."""
    graph = coo_array((np.ones(len(first), np.float32), (first, second)), shape=(users, users))
    label = connected_components(graph, directed=False)[1]
    grouped = np.flatnonzero(np.bincount(label)[label] > 1)
    grouped = grouped[np.argsort(label[grouped], kind="stable")]
    return np.split(grouped, np.flatnonzero(np.diff(label[grouped])) + 1) if len(grouped) else []


def merged(rings: Sequence[Ring], users: int) -> tuple[Ring, ...]:
    """Rings with a member in common become one. The largest comes first."""
    if not rings:
        return ()
    first = np.concatenate([np.full_like(ring.members, ring.members[0]) for ring in rings])
    groups = linked(first, np.concatenate([ring.members for ring in rings]), users)
    groups.sort(key=len, reverse=True)
    number = np.zeros(users, int)
    for index, members in enumerate(groups):
        number[members] = index
    targets: list[set[int]] = [set() for _ in groups]
    for ring in rings:
        targets[number[ring.members[0]]].update(ring.targets.tolist())
    return tuple(
        Ring(members, np.array(sorted(items), int)) for members, items in zip(groups, targets, strict=True)
    )


def is_minority(rings: Sequence[Ring], users: int) -> bool:
    """Whether these rings together hold at most `MINORITY` of the users."""
    return not rings or len(np.unique(np.concatenate([ring.members for ring in rings]))) <= MINORITY * users


def shared_votes(rings: Sequence[Ring], users: int) -> Floats:
    """`(users,)`: 1, except that the weights in each of these disjoint rings add up to 1."""
    weight = np.ones(users)
    for ring in rings:
        weight[ring.members] = 1 / len(ring.members)
    return weight
