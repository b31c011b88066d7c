"""What the trained kinds of scorer share: item vectors, predictions, dislikes and citing a like."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np

from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.scorers.head import Head, Inputs
from tacitrec_shared.scorers.interface import Cause, Session
from tacitrec_shared.scorers.lazy import lazy
from tacitrec_shared.scorers.outputs import Outputs
from tacitrec_shared.scorers.tags import REMEMBERED_TERMS, TagProfile, TagScorer

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

POOR_LEVEL = 0.3  # a rating under this far up the scale is a poor one
LEAST_LIFT = 0.3  # the log-odds that a history must add to an item, for a reason to speak of it
LEAST_LIKENESS = 0.4  # the cosine to a cited item. A like of anything lifts the best known items a little
MOST_CAUSES = 200  # the history entries that a reason chooses among, which bounds its cost
SUPPOSED_LEVEL = 0.8  # of the like whose influence `discover` weighs: four stars of five


def rooted(cosines: Floats) -> Floats:
    """The positive ones are replaced by their roots, since most are small."""
    return np.sqrt(np.maximum(cosines, 0)) + np.minimum(cosines, 0)


class LearnedScorer(TagScorer):
    """The tables' rows are the learned items, then one for any other item, then the terms."""

    network: Head
    outputs: Outputs

    def __init__(self, contents: "Contents", session: Session | None = None) -> None:
        super().__init__(contents, session)
        self.scored = learned = contents.learned
        self._row_of_term = {term: learned + 1 + index for index, term in enumerate(contents.tags)}
        self.item_term_rows = lru_cache(REMEMBERED_TERMS)(self._item_term_rows)

    @staticmethod
    def table_length(contents: "Contents") -> int:
        if not (contents.learned and contents.onnx and contents.tables["constants"].values()[3] >= 1e-3):
            raise ValueError("the scorer needs learned items, model.onnx and a noise of at least 0.001")
        return contents.learned + 1 + len(contents.tags)

    def term_rows(self, terms: Sequence[str]) -> list[int]:
        """The tables' rows for those of these terms that have one."""
        return [self._row_of_term[term] for term in dict.fromkeys(terms) if term in self._row_of_term]

    def _item_term_rows(self, row: int) -> list[int]:
        return self.term_rows(self.terms[row])

    def table_rows(self, rows: Ints) -> Ints:
        """The tables' rows for catalog rows. Every unlearned item shares one."""
        return np.where(rows.view(np.uintp) < self.scored, rows, self.scored)  # unsigned, so -1 is not less

    def vectors(self, rows: Ints) -> Floats:
        """Of catalog rows, `(rows, width)`."""
        return self.network.vectors(self.table_rows(rows))

    def likeness(self, rows: Ints) -> Floats:
        """By learned vectors, and by terms where either item has none."""
        all_scored = rows.max() < self.scored
        vectors = self.network.vectors(rows) if all_scored else self.vectors(rows)
        products = vectors @ vectors.T
        inverse = (products.diagonal() + np.float32(1e-12)) ** -0.5
        cosines: Floats = products * inverse * inverse[:, None]
        if all_scored or not self.described:
            return cosines
        unscored = rows >= self.scored
        return np.where(unscored | unscored[:, None], super().likeness(rows), cosines)

    def leanings(self, count: int, watched: int) -> Floats:
        """How each item's vector, less the usual like's, moves the scores of the most liked items."""
        vectors, rows = self.network.vectors, np.arange(self.scored)
        popularity = self.contents.popularity[: self.scored] + np.float32(1e-6)
        parts = np.array_split(rows, 1 + len(rows) // 4096)  # a large table is never whole in floats
        usual = sum(popularity[part] @ vectors(part) for part in parts) / popularity.sum()
        most_liked = vectors(np.argsort(-popularity, kind="stable")[:watched])
        leanings: Floats = (vectors(rows[:count]) - usual) @ (most_liked - most_liked.mean(axis=0)).T
        return leanings


class LearnedProfile(TagProfile):
    scorer: LearnedScorer

    @property
    @abstractmethod
    def user(self) -> Floats:
        """What the learned items' `Outputs` are multiplied by."""

    @property
    @abstractmethod
    def learned_relevance(self) -> Floats:
        """The network's, `(learned,)`."""

    @property
    @abstractmethod
    def effects(self) -> tuple[Ints, Floats, Floats]:
        """Liked entries, and how far the user's vector moved by each of them and by the whole history."""

    @abstractmethod
    def outputs(self, rows: Ints, vectors: Floats) -> Floats:
        """What `effects` are multiplied by to give each item's lift over the rest of the catalog."""

    @abstractmethod
    def entry_vectors(self, entries: Ints) -> Floats:
        """`(entries, width)`."""

    def for_top(self, k: int, blocked: Mask) -> Self:
        scorer, rows = self.scorer, self.history.rows
        if scorer.session or not scorer.outputs.prunes:
            return self
        user, pruned = self.user, copy(self)
        own = rows[rows.view(np.uintp) < scorer.scored]  # whose odds of coming again start from their scores
        vars(pruned)["learned_relevance"] = scorer.outputs.top(user, k, blocked, own)
        return pruned

    @lazy
    def mean(self) -> float:
        return float(self.user.dot(self.scorer.outputs.usual))

    @lazy
    def span(self) -> float:
        """From the learned items' mean relevance to their best."""
        return max(self.learned_relevance.item(self.learned_relevance.argmax()) - self.mean, 1.0)

    @lazy
    def match(self) -> Floats:
        """How well each unlearned item's terms match the history's."""
        return rooted(self.scorer.term_index.match(self.term_vector))

    @lazy
    def aversion(self) -> Floats:
        """The share of each entry that counts against its item's neighbours: all of a dislike.

        A poor rating mostly shows what the user tries, which the network has learned to read. So it counts
        against them only as far as poor ratings are the rule: by the fourth power of their share.
        """
        history = self.history
        poor = history.levels < min(POOR_LEVEL, self.scorer.contents.feedback.like_level)
        aversion = poor.astype(np.float32)
        if np.count_nonzero(poor):
            weights = self.faded * (history.rows >= 0) if history.remembered else self.faded
            aversion *= (float(aversion.dot(weights)) / max(float(np.add.reduce(weights)), 1e-9)) ** 4
            aversion[poor & ~history.rated] = 1
        return aversion

    @lazy
    def inputs(self) -> tuple[Inputs, Ints]:
        """The entries as table rows, and the entry behind each. An unlearned item's terms share it."""
        scorer, history = self.scorer, self.history
        known = history.rows.view(np.uintp) < scorer.scored
        owner = known.nonzero()[0]
        if len(owner) == len(known):
            return Inputs(history.rows, history.levels, self.faded, self.aversion), owner
        if not scorer.contents.tags:
            return Inputs(
                history.rows[owner], history.levels[owner], self.faded[owner], self.aversion[owner]
            ), owner
        others = (~known).nonzero()[0]
        found = [
            scorer.item_term_rows(row) if row >= 0 else scorer.term_rows(history.remembered[entry])
            for entry, row in zip(others.tolist(), history.rows[others].tolist(), strict=True)
        ]
        lengths = np.fromiter(map(len, found), np.intp, len(found))
        entries, counts = others.repeat(lengths), lengths.repeat(lengths)
        term_rows = np.fromiter(chain.from_iterable(found), np.intp, len(entries))
        rows = np.concatenate([history.rows[owner], term_rows])
        weights = np.concatenate([self.faded[owner], self.faded[entries] / counts], dtype=np.float32)
        owner = np.concatenate([owner, entries])
        return Inputs(rows, history.levels[owner], weights, self.aversion[owner]), owner

    def predict(self, rows: Ints) -> Floats:
        scorer = self.scorer
        table_rows, learned = scorer.table_rows(rows), self.learned_relevance
        wanted = learned.take(table_rows, mode="clip")  # which the head was fitted to, unlike a repeat's odds
        if len(others := (table_rows == scorer.scored).nonzero()[0]):
            wanted[others] = [self.relevance[row] if row >= 0 else self.mean for row in rows[others].tolist()]
        return scorer.network.predict(self.inputs[0], table_rows, wanted)

    def causes(self, rows: Ints) -> list[Cause | None]:
        scored = rows < self.scorer.scored
        if scored.all():
            return self.learned_causes(rows)
        by_model, by_terms = iter(self.learned_causes(rows[scored])), iter(super().causes(rows[~scored]))
        return [next(by_model if each else by_terms) for each in scored.tolist()]

    def learned_causes(self, rows: Ints) -> list[Cause | None]:
        """For each item, the liked one without which it would fall furthest, if the two are also alike."""
        if not len(rows) or not len(self.effects[0]):
            return [None] * len(rows)
        (entries, effects, whole), vectors = self.effects, self.scorer.vectors(rows)
        outputs = self.outputs(rows, vectors)
        gains = outputs.dot(effects.T)
        gains[self.history.rows[entries] == rows[:, None]] = 0
        chosen = entries[gains.argmax(axis=1)]
        cited = self.entry_vectors(chosen)
        lifted = (outputs.dot(whole) >= LEAST_LIFT) & (np.maximum.reduce(gains, 1) > 0)
        products, ours, theirs = np.add.reduce([cited * vectors, vectors * vectors, cited * cited], 2)
        alike = products >= LEAST_LIKENESS * np.sqrt(ours * theirs)
        otherwise = Cause("taste") if len(entries) > 1 else None
        return [
            (Cause("history", entry) if is_alike else otherwise) if is_lifted else None
            for entry, is_lifted, is_alike in zip(
                chosen.tolist(), lifted.tolist(), alike.tolist(), strict=True
            )
        ]
