"""Accounts that are copies of each other, or nearly: the same items, with the same ratings."""

import math
from collections.abc import Iterator

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_server.quality.rings import Ring, is_minority, linked
from tacitrec_server.quality.sets import WHOLE, SetTest
from tacitrec_shared.arrays import Floats, Ints, Mask

MIN_SHARED = 10  # items. Short histories coincide
OVERLAP = 0.75  # Jaccard index of the two sets of items
LEVEL_GAP = 0.1  # mean distance between the two accounts' ratings. Most people are twice as far apart
LOOKALIKE_SHARE = 0.1  # where more users than this merely resemble another, only exact copies count
# MinHash finds a pair at the least overlap with probability 1 - (1 - 0.75^3)^12 > 0.998.
_BANDS, _BAND_WIDTH = 12, 3
_SKETCH_AGREEMENT = 0.55  # nearly 3 standard errors under the least overlap, with 36 hashes
_CHUNK = 2_000_000  # events compared at a time


def find_duplicates(events: Events, among: Mask, sets: SetTest, rng: np.random.Generator) -> list[Ring]:
    """Only the users in `among`, `(users,)`, are looked at."""
    users, given = len(events.user_ids), events.per_user()
    long_enough = np.flatnonzero(among & (given >= MIN_SHARED))
    if len(long_enough) < 2:
        return []
    sketch = _sketches(events, rng)[long_enough]
    first, second = long_enough[_candidates(sketch, rng)].T
    surprise = np.log(users / np.maximum(events.per_item(), 1))
    shared, gap, rarity = np.concatenate(list(_compare(events, first, second, surprise)), axis=1)
    overlap = shared / (given[first] + given[second] - shared)
    # There are users² pairs. The bar is twice as high again, since one choice makes the next more likely.
    same = (shared >= MIN_SHARED) & (rarity >= 4 * math.log(users))
    same &= (overlap >= OVERLAP) & (gap <= LEVEL_GAP * shared)
    if len(np.union1d(first[~same], second[~same])) > LOOKALIKE_SHARE * users:
        same &= (overlap == 1) & (gap == 0)
    groups, histories = linked(first[same], second[same], users), events.matrix(np.ones(len(events)))
    copies = []
    for members in groups:
        items, holders = np.unique(histories[members].indices, return_counts=True)
        common = items[holders >= WHOLE * len(members)]
        if len(common) < MIN_SHARED or not sets.is_set(common):  # people who bought a set and no more
            copies.append(Ring(members, members[:0]))
    return copies if is_minority(copies, users) else []


def _sketches(events: Events, rng: np.random.Generator) -> Ints:
    """MinHash (Broder, 1997), `(users, hashes)`. P(two users agree in a column) = Jaccard index."""
    given = events.per_user()
    starts = (np.cumsum(given) - given)[given > 0]
    sketch = np.zeros((len(given), _BANDS * _BAND_WIDTH), np.int32)
    for column in sketch.T:
        shuffled = rng.permutation(len(events.item_ids)).astype(np.int32)
        column[given > 0] = np.minimum.reduceat(shuffled[events.item], starts)
    return sketch


def _candidates(sketch: Ints, rng: np.random.Generator) -> Ints:
    """`(pairs, 2)` rows of `sketch`. Pairing only neighbours in a band's bucket keeps this linear."""
    pairs = []
    for band in np.split(sketch, _BANDS, axis=1):
        order = np.lexsort([rng.random(len(sketch)), *band.T])
        neighbours = np.column_stack([order[:-1], order[1:]])[~np.diff(band[order], axis=0).any(axis=1)]
        agreement = (sketch[neighbours[:, 0]] == sketch[neighbours[:, 1]]).mean(axis=1)
        pairs.append(neighbours[agreement >= _SKETCH_AGREEMENT])
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)


def _compare(events: Events, first: Ints, second: Ints, surprise: Floats) -> Iterator[Floats]:
    """`(3, pairs)`, in parts: the items in common, and their sums of rating distance and `surprise`."""
    given, levels = events.per_user(), events.matrix(events.level + 1)  # + 1, so that no rating is a zero
    sizes = given[first] + given[second]
    for part in np.array_split(np.arange(len(first)), sizes.sum() // _CHUNK + 1):
        one, other = levels[first[part]], levels[second[part]]
        both = one.multiply(other).sign()
        yield np.stack([both.sum(axis=1), abs(one - other).multiply(both).sum(axis=1), both @ surprise])
