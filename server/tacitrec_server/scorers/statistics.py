"""What every worker must know of the whole data set, none of it about any one user."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.contributors import Prepared
from tacitrec_server.linalg import column_factors
from tacitrec_server.privacy.capacity import Capacity
from tacitrec_shared.arrays import Floats, Ints, Mask

MOST_TAGS = 2000
TAG_ITEMS = 3  # learned items that a tag needs, to be more than another name for them
# The share of the users who are held out, and the most. The set encoder learns from them in the end. The
# sequence model never does, so it spares fewer.
HELD_OUT, HELD_OUT_FOR_GOOD = (0.15, 3000), (0.1, 1000)


@dataclass(frozen=True, eq=False)
class Statistics:
    """`support`, `likes` and `widths` are `(items,)`; item i uses the first `widths[i]` columns.

    An opinion is `(level - centre) * stretch`. `initial`, `(items, width)`, is where the vectors start.
    `tagging`, `(items, tags)`, marks the tags of each item.
    """

    users: int
    held_out: int
    events: int
    stars: bool
    timed: bool
    like_level: float
    centre: float
    stretch: float
    support: Floats
    likes: Floats
    widths: Ints
    initial: Floats
    tags: list[str]
    tagging: "csr_array[np.float32]"

    @property
    def items(self) -> int:
        return len(self.support)

    def opinions(self, levels: Floats) -> Floats:
        opinions: Floats = (levels - np.float32(self.centre)) * np.float32(self.stretch)
        return opinions


def hold_out(prepared: Prepared, share: float, most: int, rng: np.random.Generator) -> Mask:
    """The users, `(users,)`, on whom the model is chosen and calibrated."""
    events = prepared.events
    fit = np.flatnonzero((events.per_user() >= 2) & (prepared.weights >= 0.5))
    held_out = np.zeros(len(events.user_ids), bool)
    held_out[rng.permutation(fit)[: min(int(share * len(fit)), most)]] = True
    return held_out


def gather(prepared: Prepared, held_out: Mask, capacity: Capacity, rng: np.random.Generator) -> Statistics:
    events, votes = prepared.events, prepared.weights[prepared.events.user]
    support = events.per_item(votes).astype(np.float32)
    widths, spread = capacity.widths(support), float(events.level.std(dtype=np.float64))
    tags, tagging = _tagging(prepared)
    return Statistics(
        users=int((events.per_user() > 0).sum()),
        held_out=int(held_out.sum()),
        events=len(events),
        stars=events.stars,
        timed=events.time is not None,
        like_level=events.feedback.like_level,
        centre=float(events.level.mean(dtype=np.float64)),
        stretch=0.7 / max(spread, 0.1) if spread > 1e-4 else 0.0,
        support=support,
        likes=events.per_item(votes * events.liked * np.minimum(events.weight, 1)).astype(np.float32),
        widths=widths,
        initial=_initial_vectors(events.matrix(votes * ~held_out[events.user]), int(widths.max()), rng),
        tags=tags,
        tagging=tagging,
    )


def _initial_vectors(seen: "csr_array[np.float32]", width: int, rng: np.random.Generator) -> Floats:
    """The leading directions of the normalized user-item graph."""
    per_item: Floats = seen.sum(axis=0) + 1
    per_user: Floats = seen.sum(axis=1) + 1
    seen.data /= np.sqrt(np.repeat(per_user, np.diff(seen.indptr)) * per_item[seen.indices])
    found = column_factors(seen, width + 1, rng)[:, 1:]  # the first is popularity
    initial = rng.normal(0, 1e-3, (seen.shape[1], width)).astype(np.float32)
    found = found / per_item[:, None] ** 0.25
    initial[:, : found.shape[1]] += 0.1 * found / (np.sqrt((found**2).sum() / max(found.size, 1)) + 1e-6)
    return initial


def _tagging(prepared: Prepared) -> tuple[list[str], "csr_array[np.float32]"]:
    items: dict[str, list[int]] = {}
    for row, tags in enumerate(prepared.catalog.tags[: prepared.learned]):
        for tag in set(tags):
            items.setdefault(tag, []).append(row)
    common = sorted((tag for tag in items if len(items[tag]) >= TAG_ITEMS), key=lambda t: (-len(items[t]), t))
    common = common[:MOST_TAGS]
    pairs = np.array([(row, column) for column, tag in enumerate(common) for row in items[tag]], np.int32)
    rows, columns = pairs.reshape(-1, 2).T
    return common, csr_array(
        (np.ones(len(rows), np.float32), (rows, columns)), (prepared.learned, len(common))
    )
