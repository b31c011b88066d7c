"""What the "channels" scorer knows of items apart from any user: how popular they are, and how alike.

Two items are alike in *audience* if the same people have them, which their vectors and links say. They are
alike in *kind* if they share tags or words.
"""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.columns import spans
from tacitrec_shared.scorers.interface import Session
from tacitrec_shared.scorers.tags import TagScorer
from tacitrec_shared.scorers.term_index import TermIndex

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

# Short vectors often agree by chance. Two that agree make their items as alike as the root of their length
# over this one, up to the most.
FULL_RANK, MOST_TRUST = 56, 0.8
# In `similar`, these weigh the cosine of the vectors, their product, a link, the cosines of the terms and of
# the tags alone, and fame up to the given item's own. They were chosen on games and films.
BY_ANGLE, BY_TASTE, BY_LINK, BY_TERMS, BY_TAGS, BY_FAME = 0.75, 0.25, 2.0, 2.5, 0.75, 0.6
# The links of an item with few people mostly tell when those people came. At a popularity of so many floors
# its audience counts for half, and its tags gain half of this weight.
THIN_AUDIENCE, THIN_TAGS = 8.0, 2.0
# Popularity goes stale once its overlap with the trends is under this share of what it was in training.
# It then counts for the shortfall to this power, and for no less than the least.
STEADY, STALE_POWER, LEAST_CURRENCY = 0.95, 8, 0.02


def overlap(contents: "Contents") -> float:
    """The share of the recent counts that popularity accounts for, or 1 if there are none."""
    popularity, recent = np.maximum(contents.popularity[: contents.learned], 0), contents.recent
    if not (contents.trends and recent.any()):
        return 1.0
    shares = popularity / max(popularity.sum(), 1e-9), recent[: contents.learned] / recent.sum()
    return float(np.minimum(*shares).sum())


class AffinityScorer(TagScorer):
    def __init__(self, contents: "Contents", session: Session | None = None) -> None:
        super().__init__(contents, session)
        tables = contents.tables
        self.link_starts = tables["link_starts"].stored.astype(np.intp)
        self.link_rows, self.link_values = tables["link_rows"].stored, tables["link_values"].values()
        self.trust = min(math.sqrt(tables["vectors"].stored.shape[1] / FULL_RANK), MOST_TRUST)
        # The floors are the popularity and the recent count that noise alone could give.
        self.floor, self.trend_floor = tables["constants"].values()[:2].tolist()

    @cached_property
    def currency(self) -> np.float32:
        """How far popularity still counts. On a news site, fresh trends soon leave it behind."""
        kept = overlap(self.contents) / (STEADY * self.contents.tables["constants"].values().item(5))
        return np.float32(max(min(kept, 1) ** STALE_POWER, LEAST_CURRENCY))

    @cached_property
    def fame(self) -> Floats:
        """The logarithm of each item's popularity, less that of the item of a typical like, `(items,)`.

        An item that was added after training was never counted, so it has the catalog's mean popularity.
        """
        popularity = np.maximum(self.contents.popularity[: self.contents.learned], 0)
        fame, total = np.zeros(len(self.contents.catalog), np.float32), max(float(popularity.sum()), 1e-9)
        counted = np.log1p(popularity / np.float32(self.floor), out=fame[: len(popularity)])
        fame[self.contents.trained :] = math.log1p(total / len(fame) / self.floor)
        fame -= popularity @ counted / total
        fame *= self.currency
        return fame

    @cached_property
    def rise(self) -> Floats:
        """The logarithm of each item's recent count over what its popularity would give it, `(items,)`."""
        popularity = np.maximum(self.contents.popularity[: self.contents.learned], 0)
        recent = self.contents.recent
        people = recent[: len(popularity)] @ (popularity > 0) / max(popularity.sum(), 1e-9)
        rise: Floats = np.log1p(recent / self.trend_floor)
        rise[: len(popularity)] -= self.currency * np.log1p(
            popularity * np.float32(people / self.trend_floor)
        )
        return rise

    def links(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """The links from these rows: each one's place in `rows`, the row that it leads to, and its value."""
        last = len(self.link_starts) - 1
        linked = np.where((rows >= 0) & (rows < last), rows, last)
        first = self.link_starts[linked]
        places, cells = spans(first, self.link_starts[np.minimum(linked + 1, last)] - first)
        return places, self.link_rows[cells].astype(np.intp), self.link_values[cells]

    @cached_property
    def _padded(self) -> Floats:
        """The vectors, the contexts and the vectors' directions, each with a last row of zeros."""
        vectors, contexts = (self.contents.tables[name].values() for name in ("vectors", "contexts"))
        directions = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
        return np.pad(np.array([vectors, contexts, directions]), ((0, 0), (0, 1), (0, 0)))

    @cached_property
    def vectors(self) -> Floats:
        return self._padded[0, :-1]

    def placed(self, rows: Ints) -> Floats:
        """These rows' vectors, contexts and directions, `(3, rows, rank)`. A row without any has zeros."""
        return self._padded.take(np.minimum(rows, len(self.vectors)), 1)

    def likeness(self, rows: Ints, others: Ints) -> Floats:
        angles = self.placed(rows)[2].dot(self.placed(others)[2].T)
        return self.alike(angles, self.term_index.cosines(rows, others))

    def alike(self, angles: Floats, cosines: Floats) -> Floats:
        """Likeness, from the cosines of vectors and of terms. Either can make two items alike."""
        likeness: Floats = cosines + (1 - cosines) * (self.trust * angles)
        return likeness

    @cached_property
    def _tag_index(self) -> TermIndex:
        return TermIndex(self.contents.catalog.tags)

    def alike_to(self, row: int, taste_weight: float, link_weight: float) -> Floats:
        """How like this one each item is, `(items,)`. The weights are what the model gives those channels."""
        rows, placed = np.array([row]), len(self.vectors)
        _, targets, values = self.links(rows)
        thin = bool(len(targets)) / (
            1 + (self.contents.popularity.item(row) / self.floor / THIN_AUDIENCE) ** 2
        )
        scores = BY_TERMS * self.term_index.alike_to(row)
        scores += (BY_TAGS + THIN_TAGS * thin) * self._tag_index.alike_to(row)
        scores += BY_FAME * np.minimum(self.fame - self.fame[row], 0)
        _, context, direction = self.placed(rows)[:, 0] * (1 - thin)
        scores[:placed] += BY_ANGLE * (self._padded[2, :-1] @ direction)
        scores[:placed] += BY_TASTE * taste_weight * (self.vectors @ context)
        scores[targets] += BY_LINK * link_weight * (1 - thin) * np.arcsinh(values)
        return scores
