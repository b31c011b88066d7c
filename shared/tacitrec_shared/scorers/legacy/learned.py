"""What the two networks share: item vectors, dislikes, reasons, and the head that predicts ratings."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.interface import Cause
from tacitrec_shared.scorers.tags import TagProfile, TagScorer

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

MAX_FACTORS, MAX_WIDTH = 128, 1024  # These keep a hostile bundle from making a page slow.
HEAD_FEATURES = 12
POOR_LEVEL = 0.3  # A rating under this far up the scale is a poor one.
LEAST_LIFT = 0.3  # A reason speaks of the history only if that adds these log-odds to the item.
LEAST_LIKENESS = 0.4  # It cites a like only if the two have this cosine.


class Inputs(NamedTuple):
    """A history as rows of the tables, each with its entry and its share of that entry's weight."""

    entries: Ints
    rows: Ints
    weights: Floats


class LearnedScorer(TagScorer):
    """The tables' rows are the learned items, then one for any other item, then the terms."""

    @classmethod
    def shapes(cls, contents: "Contents") -> dict[str, tuple[int, ...]]:
        tables, rows = contents.tables, contents.learned + 1 + len(contents.tags)
        width, factors, hidden = (tables[name].stored.shape[1] for name in ("vectors", "traits", "head_in"))
        if not (contents.learned and tables["constants"].values()[3] >= 1e-3):
            raise ValueError("the scorer needs learned items and a noise of at least 0.001")
        if not (0 < width <= MAX_WIDTH and 0 < factors <= MAX_FACTORS):
            raise ValueError(f"the limits are {MAX_WIDTH} columns of vectors and {MAX_FACTORS} of traits")
        return {
            "vectors": (rows, width),
            "biases": (rows,),
            "traits": (rows, factors),
            "facts": (rows, 3),
            "constants": (4,),
            "head_in": (HEAD_FEATURES, hidden),
            "head_bias": (hidden,),
            "head_out": (hidden, 3),
            "head_skip": (HEAD_FEATURES + 1, 3),
        }

    @cached_property
    def tables(self) -> dict[str, Floats]:
        return {name: table.values() for name, table in self.contents.tables.items()}

    @cached_property
    def _row_of_term(self) -> dict[str, int]:
        return {term: self.contents.learned + 1 + n for n, term in enumerate(self.contents.tags)}

    def term_rows(self, terms: Sequence[str]) -> list[int]:
        """The tables' rows for those of these terms that have one."""
        return [self._row_of_term[term] for term in dict.fromkeys(terms) if term in self._row_of_term]

    def table_rows(self, rows: Ints) -> Ints:
        return np.where((rows >= 0) & (rows < self.contents.learned), rows, self.contents.learned)

    def layers(self, name: str, features: Floats) -> Floats:
        """The small network whose four tables start with `name`."""
        first, bias, last, skip = (self.tables[f"{name}_{each}"] for each in ("in", "bias", "out", "skip"))
        outputs: Floats = np.tanh(features @ first + bias) @ last + features @ skip[:-1] + skip[-1]
        return outputs

    def likeness(self, rows: Ints, others: Ints) -> Floats:
        """By learned vectors, and by terms where either item has none."""
        ours, theirs = (self.tables["vectors"][self.table_rows(each)] for each in (rows, others))
        lengths = [np.sqrt((each * each).sum(axis=1) + 1e-12) for each in (ours, theirs)]
        cosines: Floats = ours @ theirs.T / np.outer(*lengths)
        unlearned = np.maximum.outer(rows, others) >= self.contents.learned
        return np.where(unlearned, super().likeness(rows, others), cosines) if unlearned.any() else cosines


class LearnedProfile(TagProfile):
    scorer: LearnedScorer

    @property
    @abstractmethod
    def learned_relevance(self) -> Floats:
        """The network's, `(learned,)`."""

    @cached_property
    def mean_and_span(self) -> tuple[float, float]:
        """The learned items' mean relevance, and the span from there to their best."""
        mean = float(self.learned_relevance.mean())
        return mean, max(float(self.learned_relevance.max()) - mean, 1.0)

    @property
    def matches_terms(self) -> bool:
        contents = self.scorer.contents
        return contents.learned < len(contents.catalog) and self.term_vector is not None

    def match(self) -> Floats:
        """Each unlearned item's cosine with the history's terms, or its root if it is positive."""
        cosines = self.scorer.term_index.match(self.term_vector)[self.scorer.contents.learned :]
        return np.sqrt(np.maximum(cosines, 0)) + np.minimum(cosines, 0)

    @cached_property
    def opinions(self) -> Floats:
        centre, stretch = self.scorer.tables["constants"][:2].tolist()
        opinions: Floats = (self.history.levels - centre) * stretch
        return opinions

    @cached_property
    def aversion(self) -> Floats:
        """The share of each entry that counts against its item's neighbours.

        All of a dislike does. A poor rating counts by the fourth power of the poor ratings' share.
        """
        history = self.history
        poor = history.levels < min(POOR_LEVEL, self.scorer.contents.feedback.like_level)
        weights = self.faded * (history.rows >= 0)
        share = float(poor @ weights) / max(float(weights.sum()), 1e-9)
        return np.where(history.rated, share**4, 1).astype(np.float32) * poor

    @cached_property
    def inputs(self) -> Inputs:
        """An unlearned item is read as its terms."""
        scorer, remembered = self.scorer, self.history.remembered
        found = [
            [row]
            if 0 <= row < scorer.contents.learned
            else scorer.term_rows(scorer.terms[row] if row >= 0 else remembered[entry])
            for entry, row in enumerate(self.history.rows.tolist())
        ]
        counts = np.array(list(map(len, found)), np.intp)
        entries = np.arange(len(found)).repeat(counts)
        rows = np.array([row for each in found for row in each], np.intp)
        return Inputs(entries, rows, (self.faded[entries] / counts[entries]).astype(np.float32))

    def predict(self, rows: Ints) -> Floats:
        """A Gaussian factor model's posterior (Mnih and Salakhutdinov, 2007), calibrated by the head."""
        scorer, (entries, known, weights) = self.scorer, self.inputs
        wanted, learned = scorer.table_rows(rows), scorer.contents.learned
        relevance = np.append(self.learned_relevance, self.mean_and_span[0])[wanted]
        relevance[rows >= learned] = self.relevance[rows[rows >= learned]]
        facts, noise = scorer.tables["facts"], scorer.tables["constants"].item(3)
        traits, asked = (scorer.tables["traits"][each].astype(float) for each in (known, wanted))
        opinions = self.opinions[entries]
        surprise, weighted = opinions - facts[known, 0], traits.T * (weights / noise)
        covariance = np.linalg.inv(weighted @ traits + np.eye(len(weighted)))
        taste, count = covariance @ weighted @ surprise, float(weights.sum())
        columns = np.broadcast_arrays(
            facts[wanted, 0] + asked @ taste,
            np.sqrt(np.maximum((asked @ covariance * asked).sum(axis=1), 0) + 1e-4),
            *facts[wanted].T,
            np.clip(relevance / 4 + 1, -3, 3),
            math.log1p(count) / 2 - 1.5,
            weights @ opinions / (count + 2),
            weights @ surprise / (count + 2),
            math.log((weights @ (surprise - traits @ taste) ** 2 + 5 * noise) / (count + 5) / noise),
            math.sqrt((weights @ opinions**2 + 1) / (count + 2)),
            weights @ np.sign(opinions) / (count + 2),
        )
        return scorer.layers("head", np.stack(columns, axis=1))

    def causes(self, rows: Ints) -> list[Cause | None]:
        """A learned item that the history lifts cites the like that is most like it."""
        scorer, history, learned = self.scorer, self.history, self.scorer.contents.learned
        causes: list[Cause | None] = [None] * len(rows)
        causes = super().causes(rows) if rows.max(initial=0) >= learned else causes
        entries = ((self.pulls > 0) & (history.rows >= 0)).nonzero()[0]
        lifts = self.learned_relevance - scorer.baseline[:learned]
        least, liked = lifts.mean() + LEAST_LIFT, history.rows[entries]
        for place, (row, alike) in enumerate(zip(rows.tolist(), scorer.likeness(rows, liked), strict=True)):
            if row < learned:
                alike[liked == row] = 0
                cause = Cause("taste") if len(entries) > 1 else None
                if alike.max(initial=0) >= LEAST_LIKENESS:
                    cause = Cause("history", entries.item(alike.argmax()))
                causes[place] = cause if lifts[row] >= least else None
        return causes
