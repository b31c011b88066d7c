"""The "tags" scorer, for a bundle that learned nothing. The other kinds fall back on it for new items."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.interface import Cause, History, Profile, Scorer
from tacitrec_shared.scorers.lazy import lazy
from tacitrec_shared.scorers.recency import faded_weights
from tacitrec_shared.scorers.term_index import TermIndex
from tacitrec_shared.scorers.words import ItemTerms

PERFECT_MATCH = np.float32(4.0)  # log-odds, about what a trained model adds to a user's best item
TIE_BREAK = np.float32(0.01)  # for each standard deviation of quality


class TagScorer(Scorer):
    """Relevance is the cosine between an item's terms and the history's (Salton and Buckley, 1988)."""

    kind, summary = "tags", "tags and words alone: nothing was learned"

    @cached_property
    def terms(self) -> Sequence[Sequence[str]]:
        """Each item's."""
        return ItemTerms(self.contents.catalog)

    @cached_property
    def term_index(self) -> TermIndex:
        return TermIndex(self.terms)

    def profile(self, history: History) -> "TagProfile":
        return TagProfile(self, history)

    def likeness(self, rows: Ints, others: Ints) -> Floats:
        return self.term_index.cosines(rows, others)


class TagProfile(Profile):
    scorer: TagScorer

    @lazy
    def faded(self) -> Floats:
        return faded_weights(self.history, self.scorer.contents.settings.half_life_days)

    @property
    def weights(self) -> Floats:
        """What each entry counts for in matching terms."""
        return self.faded

    @lazy
    def pulls(self) -> Floats:
        """Each entry's pull on items with its terms: its weight if liked, down to minus that."""
        levels, like_level = self.history.levels, self.scorer.contents.feedback.like_level
        pulls: Floats = np.where(levels >= like_level, 1, np.minimum(2 * levels - 1, 0)) * self.weights
        return pulls

    @lazy
    def term_vector(self) -> "Floats | None":
        """The direction of the history's terms, if it has one."""
        rows, pulls = self.history.rows, self.pulls
        gone = [(tags, pulls.item(entry)) for entry, tags in self.history.remembered.items()]
        known = ((rows >= 0) & (pulls != 0)).nonzero()[0]
        return self.scorer.term_index.blend(rows[known], pulls[known], gone)

    @property
    def personalized(self) -> bool:
        return self.term_vector is not None

    @lazy
    def relevance(self) -> Floats:
        match = self.scorer.term_index.match(self.term_vector)
        return TIE_BREAK * self.scorer.contents.quality + PERFECT_MATCH * match

    def causes(self, rows: Ints) -> list[Cause | None]:
        index, entries = self.scorer.term_index, (self.pulls > 0).nonzero()[0]
        if not len(entries):
            return [None] * len(rows)
        liked = self.history.rows[entries]
        overlap = index.cosines(rows, np.maximum(liked, 0))
        for column in (liked < 0).nonzero()[0].tolist():
            blend = index.blend(
                rows[:0], self.pulls[:0], [(self.history.remembered[entries.item(column)], 1)]
            )
            places, numbers, shares = index.cells(rows)
            overlap[:, column] = (
                0 if blend is None else np.bincount(places, shares * blend[numbers], len(rows))
            )
        gains = self.pulls[entries] * overlap * (liked != rows[:, None])  # not its own reason
        found = zip(entries[gains.argmax(axis=1)].tolist(), gains.max(axis=1).tolist(), strict=True)
        return [Cause("tags", entry) if gain > 0 else None for entry, gain in found]
