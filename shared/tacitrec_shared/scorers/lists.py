"""The scorer of a bundle that has the accounts' lists and no model, such as imported lists."""

from functools import cached_property

from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.interface import POPULARITY_DISCOUNT, History
from tacitrec_shared.scorers.mixture import Mixture
from tacitrec_shared.scorers.tags import TIE_BREAK, TagProfile, TagScorer


class ListScorer(TagScorer):
    kind, summary = "none", "none: the accounts' lists alone"
    personal = False  # its relevance is the "accounts" mode's

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.contents.accounts, self.contents.popularity)

    def profile(self, history: History) -> TagProfile:
        return (ListProfile if self.contents.accounts else TagProfile)(self, history)


class ListProfile(TagProfile):
    scorer: ListScorer

    @cached_property
    def relevance(self) -> Floats:
        """The lists' mixture, which is positive, and then the unlisted items by quality."""
        contents, mixture = self.scorer.contents, self.scorer.mixture
        rows, values = mixture.scores(mixture.weights_for(self.history, contents))
        relevance = TIE_BREAK * contents.quality - 1
        relevance[rows] = values
        return relevance

    def similarity(self) -> Floats:
        """A list says who likes an item, and not what it resembles. Tags do."""
        by_tags = TagProfile(self.scorer, self.history).relevance
        return by_tags - POPULARITY_DISCOUNT * float(self.scorer.baseline.max(initial=0))
