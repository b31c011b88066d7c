"""The "tags" scorer, for a bundle that learned nothing. The other kinds fall back on it for new items."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.interface import Cause, History, Profile, Scorer
from tacitrec_shared.scorers.recency import faded_weights
from tacitrec_shared.scorers.tag_index import TagIndex

PERFECT_MATCH = np.float32(4.0)  # log-odds, about what a trained model adds to a user's best item
TIE_BREAK = np.float32(0.01)  # for each standard deviation of quality


class TagScorer(Scorer):
    """Relevance is the cosine between an item's tags and the history's (Salton and Buckley, 1988)."""

    kind, summary, lowest_sdk = "tags", "tags alone: nothing was learned", "0.1.0"
    scored = 0  # a subclass's model scores the rows before this one, and tags place the rest

    @cached_property
    def tagged(self) -> bool:
        return any(self.contents.catalog.tags)

    @cached_property
    def tag_index(self) -> TagIndex:
        return TagIndex(self.contents.catalog.tags, self.scored)

    def profile(self, history: History) -> "TagProfile":
        return TagProfile(self, history)

    def likeness(self, rows: Ints) -> Floats:
        units = [self.tag_index.vector(self.contents.catalog.tags[row]) for row in rows.tolist()]
        tags = sorted({tag for unit in units for tag in unit})
        table = np.array([[unit.get(tag, 0.0) for tag in tags] for unit in units], np.float32)
        cosines: Floats = table @ table.T
        return cosines

    def leanings(self, count: int, watched: int) -> Floats:
        tags = self.tag_index.table(self.contents.catalog.tags[:count], watched)
        centred: Floats = tags - tags.sum(axis=0) / max(len(tags), 1)
        return centred


class TagProfile(Profile):
    scorer: TagScorer

    def __init__(self, scorer: TagScorer, history: History) -> None:
        super().__init__(scorer, history)
        self.weights = faded_weights(history, scorer.contents.settings.half_life_days)

    @cached_property
    def tags(self) -> list[Sequence[str]]:
        """Each entry's: the catalog's, or those remembered with the event where the item has gone."""
        tags, remembered = self.scorer.contents.catalog.tags, self.history.remembered
        return [tags[row] if row >= 0 else remembered[n] for n, row in enumerate(self.history.rows.tolist())]

    @cached_property
    def pulls(self) -> Floats:
        """Each entry's pull on items with its tags: its weight if liked, down to minus that at the bottom."""
        levels, like_level = self.history.levels, self.scorer.contents.feedback.like_level
        pulls: Floats = np.where(levels >= like_level, 1, np.minimum(2 * levels - 1, 0)) * self.weights
        return pulls

    @cached_property
    def tag_vector(self) -> dict[str, float]:
        """The history's unit vector of tags. It is empty where no item needs placing by them."""
        if not self.scorer.tagged or self.scorer.scored == len(self.scorer.contents.catalog):
            return {}
        return self.scorer.tag_index.profile(zip(self.tags, self.pulls.tolist(), strict=True))

    @property
    def personalized(self) -> bool:
        return bool(self.tag_vector)

    @cached_property
    def relevance(self) -> Floats:
        match = self.scorer.tag_index.match(self.tag_vector)
        return TIE_BREAK * self.scorer.contents.quality + PERFECT_MATCH * match

    def cause(self, row: int) -> Cause | None:
        index, entries = self.scorer.tag_index, np.flatnonzero(self.pulls > 0)
        unit = index.vector(self.scorer.contents.catalog.tags[row])
        others = (index.vector(self.tags[entry]) for entry in entries.tolist())
        overlap = [sum(share * other.get(tag, 0.0) for tag, share in unit.items()) for other in others]
        gains = self.pulls[entries] * overlap * (self.history.rows[entries] != row)  # not its own reason
        return Cause("tags", int(entries[gains.argmax()])) if gains.max(initial=0) > 0 else None

    def influence(self, rows: Ints, chances: Floats, watched: int) -> Floats:
        """Each item's tags, each counting for less the more the history has said of it."""
        tags = self.scorer.contents.catalog.tags
        table = self.scorer.tag_index.table([*(tags[row] for row in rows.tolist()), *self.tags], watched)
        moves: Floats = table[: len(rows)] / (1 + 2 * self.weights @ table[len(rows) :] ** 2)
        return moves
