"""What every worker must know of the whole data set, none of it about any one user."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.contributors import Prepared
from tacitrec_server.linalg import column_factors
from tacitrec_server.privacy.blur import Secret, coarse, noised_means
from tacitrec_server.privacy.capacity import Capacity
from tacitrec_shared.arrays import Floats, Ints

MOST_TAGS = 2000
TAG_ITEMS = 3  # learned items that a tag needs, to be more than another name for them


@dataclass(frozen=True, eq=False)
class Statistics:
    """`support`, `likes` and `widths` are `(items,)`; item i uses the first `widths[i]` columns.

    They are noised, and `events`, `centre` and `stretch` are rounded, because a bundle shows them.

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
    secret: Secret

    @property
    def items(self) -> int:
        return len(self.support)

    def opinions(self, levels: Floats) -> Floats:
        opinions: Floats = (levels - np.float32(self.centre)) * np.float32(self.stretch)
        return opinions

    def blurred(self, name: str, values: Floats, pull: float) -> Floats:
        """A model's `values`, `(items, ...)`, with noise. One rater moves them by about `pull` / support."""
        return noised_means(values, self.support, pull, self.secret.rng(name))


def gather(prepared: Prepared, capacity: Capacity, rng: np.random.Generator) -> Statistics:
    """What the models start from. `rng` draws the initial vectors."""
    events, held_out, support = prepared.events, prepared.held_out, prepared.support.astype(np.float32)
    votes, levels = prepared.weights[events.user], events.level[~held_out[events.user]]
    widths, spread = capacity.widths(support), coarse(levels.std(dtype=np.float64))
    tags, tagging = _tagging(prepared)
    strength = coarse(np.minimum(events.weight[events.liked], 1).sum() / max(events.liked.sum(), 1))
    return Statistics(
        users=int((events.per_user() > 0).sum()),
        held_out=int(held_out.sum()),
        events=int(coarse(len(events))),
        stars=events.stars,
        timed=events.time is not None,
        like_level=events.feedback.like_level,
        centre=coarse(levels.mean(dtype=np.float64)),
        stretch=0.7 / max(spread, 0.1) if spread > 1e-4 else 0.0,
        support=support,
        likes=(prepared.likes * strength).astype(np.float32),
        widths=widths,
        initial=_initial_vectors(events.matrix(votes * ~held_out[events.user]), int(widths.max()), rng),
        tags=tags,
        tagging=tagging,
        secret=prepared.secret,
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
