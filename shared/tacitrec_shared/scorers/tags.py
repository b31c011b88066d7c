"""The "tags" scorer, for a bundle that learned nothing. The other kinds fall back on it for new items."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.interface import Cause, History, Profile, Scorer
from tacitrec_shared.scorers.lazy import lazy
from tacitrec_shared.scorers.recency import faded_weights
from tacitrec_shared.scorers.term_index import TermIndex
from tacitrec_shared.scorers.words import ItemTerms

PERFECT_MATCH = np.float32(4.0)  # log-odds, about what a trained model adds to a user's best item
REMEMBERED_TERMS = 4096  # items' worth
TIE_BREAK = np.float32(0.01)  # for each standard deviation of quality


class TagScorer(Scorer):
    """Relevance is the cosine between an item's terms and the history's (Salton and Buckley, 1988)."""

    kind, summary, lowest_sdk = "tags", "tags and words alone: nothing was learned", "0.1.0"
    scored = 0  # a subclass's model scores the rows before this one, and terms place the rest

    @cached_property
    def terms_of(self) -> Callable[[int], Sequence[str]]:
        """A row's `terms`. It remembers the latest, since each page asks again for the history's."""
        return lru_cache(REMEMBERED_TERMS)(self.terms.__getitem__)

    @cached_property
    def terms(self) -> Sequence[Sequence[str]]:
        """Each item's."""
        return ItemTerms(self.contents.catalog)

    @cached_property
    def described(self) -> bool:
        return not self.term_index.empty

    @cached_property
    def term_index(self) -> TermIndex:
        return TermIndex(self.terms, self.scored)

    def profile(self, history: History) -> "TagProfile":
        return TagProfile(self, history)

    def likeness(self, rows: Ints) -> Floats:
        return self.term_index.cosines(rows, rows)

    def leanings(self, count: int, watched: int) -> Floats:
        tags = self.term_index.table(self.terms[:count], watched)
        centred: Floats = tags - tags.sum(axis=0) / max(len(tags), 1)
        return centred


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
    def terms(self) -> list[Sequence[str]]:
        """Each entry's: the catalog's, or those remembered with the event where the item has gone."""
        tags, remembered = self.scorer.terms_of, self.history.remembered
        return [tags(row) if row >= 0 else remembered[n] for n, row in enumerate(self.history.rows.tolist())]

    @lazy
    def pulls(self) -> Floats:
        """Each entry's pull on items with its terms: its weight if liked, down to minus that."""
        levels, like_level = self.history.levels, self.scorer.contents.feedback.like_level
        pulls: Floats = np.where(levels >= like_level, 1, np.minimum(2 * levels - 1, 0)) * self.weights
        return pulls

    @lazy
    def term_vector(self) -> "Floats | None":
        """The history's blend of terms. There is none where no item needs placing by them."""
        if self.scorer.scored == len(self.scorer.contents.catalog) or not self.scorer.described:
            return None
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
        if not (len(entries) and self.scorer.described):
            return [None] * len(rows)
        liked = self.history.rows[entries]
        overlap = index.cosines(rows, liked)
        for column in (liked < 0).nonzero()[0].tolist():
            other = index.vector(self.history.remembered[entries.item(column)])
            units = (index.vector(self.scorer.terms_of(row)) for row in rows.tolist())
            overlap[:, column] = [sum(unit.get(term, 0) * other[term] for term in other) for unit in units]
        gains = self.pulls[entries] * overlap * (liked != rows[:, None])  # not its own reason
        found = zip(entries[gains.argmax(axis=1)].tolist(), gains.max(axis=1).tolist(), strict=True)
        return [Cause("tags", entry) if gain > 0 else None for entry, gain in found]

    def influence(self, rows: Ints, chances: Floats, watched: int) -> Floats:
        """Each item's terms, each counting for less the more the history has said of it."""
        table = self.scorer.term_index.table(
            [*map(self.scorer.terms_of, rows.tolist()), *self.terms], watched
        )
        moves: Floats = table[: len(rows)] / (1 + 2 * self.weights @ table[len(rows) :] ** 2)
        return moves
