"""The "sequence" scorer: a linear recurrent model (Orvieto et al., 2023)."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.interface import POPULARITY_DISCOUNT, History
from tacitrec_shared.scorers.legacy.learned import LearnedProfile, LearnedScorer
from tacitrec_shared.scorers.legacy.visits import REPEAT_FEATURES, Visits
from tacitrec_shared.scorers.words import MARK

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

TERMS = 11  # Four inputs describe the history as a whole, and seven the moment.
LEADING = 5  # The user's vector starts with a level, and weights for the bias and the three trends.
OPINION, MAX_SUMS = 1, 16  # In the second sum, each event counts by how it was rated.
GAPS = (60, 3600, 86_400, 2_592_000)
RARE_MATCH, NEW_MATCH = 0.3, 1.35  # A perfect match of terms adds so many spans.
RARE_HANDICAP = 3.0  # A rare item was on offer and hardly chosen, so it starts so far down.
NEW_LEVELS = -0.15, 0.95  # The best new item stands at these spans, with no match and with a perfect one.


def _normalized(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.sqrt((vectors * vectors).mean(axis=-1, keepdims=True) + 1e-3)
    return scaled


class SequenceScorer(LearnedScorer):
    kind, summary = "sequence", "order, trends, repeats and words, with MetaCF's masking"

    @classmethod
    def shapes(cls, contents: "Contents") -> dict[str, tuple[int, ...]]:
        shapes, tables = super().shapes(contents), contents.tables
        (rows, width), sums = shapes["vectors"], len(tables["decays"].stored)
        hidden, repeat = tables["encoder_in"].stored.shape[1], len(tables["repeat_bias"].stored)
        if not (contents.trends and OPINION < sums <= MAX_SUMS and tables["decays"].stored.min() >= 0):
            raise ValueError(f"the scorer needs trends, and at most {MAX_SUMS} sums that fade")
        return shapes | {
            "decays": (sums, 2),
            "encoder_in": (sums * width + TERMS, hidden),
            "encoder_out": (hidden, LEADING + width),
            "encoder_gate": (TERMS, sums * width),
            "encoder_bias": (TERMS, LEADING + width),
            "encoder_scale": (width,),
            "aptitudes": (rows,),
            "repeat_in": (REPEAT_FEATURES, repeat),
            "repeat_bias": (repeat,),
            "repeat_out": (repeat,),
            "repeat_skip": (REPEAT_FEATURES + 1,),
        }

    def profile(self, history: History) -> "SequenceProfile":
        return SequenceProfile(self, history)

    @cached_property
    def trends(self) -> Floats:
        """The logarithm of each count over a 500th of their sum, `(3, items)`."""
        assert self.contents.trends
        counts = self.contents.trends.padded(len(self.contents.catalog))
        shares: Floats = np.log((counts + 0.5) / (counts.sum(axis=0) / 500 + 0.5)).T
        return shares

    @cached_property
    def rows_of_terms(self) -> Ints:
        """The tables' row for each place in a blend, or -1."""
        rows = np.full(self.term_index.size + 1, -1)
        rows[self.term_index.find(self.contents.tags)] = (
            self.contents.learned + 1 + np.arange(len(self.contents.tags))
        )
        return rows[:-1]

    def entry_vectors(self, history: History) -> Floats:
        """`(entries, width)`. An unlearned item's is the sum of its terms' vectors, times their shares."""
        table, rows = self.tables["vectors"], history.rows
        vectors = table[self.table_rows(rows)] * (rows < self.contents.learned)[:, None]
        if len(others := (self.table_rows(rows) == self.contents.learned).nonzero()[0]):
            terms = [
                self.terms[rows.item(n)] if rows[n] >= 0 else history.remembered[n] for n in others.tolist()
            ]
            places, numbers, shares = self.term_index.cells_of(terms)
            found = self.rows_of_terms[numbers]
            np.add.at(vectors, others[places], table[found] * (shares * (found >= 0))[:, None])
        return vectors


class SequenceProfile(LearnedProfile):
    scorer: SequenceScorer

    def __init__(self, scorer: SequenceScorer, history: History) -> None:
        super().__init__(scorer, history)
        assert scorer.contents.trends
        tables, lag = scorer.tables, scorer.contents.trends.lag(history.now)
        self.visits = visits = Visits.of(history, scorer.contents.feedback.like_level)
        self.trending = lag is not None
        read = _normalized(scorer.entry_vectors(history))[visits.entries]
        weights, aversion = visits.weights * read.any(axis=1), self.aversion[visits.entries]
        faded = weights * np.exp2(-np.minimum(tables["decays"] @ np.array([visits.behind, visits.ages]), 60))
        shares = np.vstack([faded * (1 - aversion), faded[0] * aversion])
        shares[OPINION] *= self.opinions[visits.entries]
        totals, self._moved = shares.sum(axis=1), bool(shares.any())
        opinion, totals[OPINION] = totals[OPINION], totals[0]
        sums, size = shares @ read / np.sqrt(4 * totals + 4)[:, None], math.log1p(totals[0]) / 2 - 1.5
        since = [1, *(2 ** (-visits.gap / each) for each in GAPS)] if visits.gap >= 0 else [0] * 5
        lagging = [0, 0] if lag is None else [1, math.log1p(min(lag, 16)) / 2]
        terms = np.array([1, size, size * size, opinion / (totals[0] + 2), *since, *lagging])
        hidden = np.maximum(np.append(sums[:-1], terms) @ tables["encoder_in"], 0)
        user = hidden @ tables["encoder_out"] + terms @ tables["encoder_bias"]
        direct = ((terms @ tables["encoder_gate"]).reshape(sums[:-1].shape) * sums[:-1]).sum(axis=0)
        taste = _normalized(user[LEADING:] + direct) * tables["encoder_scale"]
        taste -= tables["constants"].item(2) * sums[-1]
        self._products = tables["vectors"] @ taste.astype(np.float32)
        self._biases = user.item(1) * tables["biases"]
        self._base = (user[0] + (self.trending * user[2:LEADING]) @ scorer.trends).astype(np.float32)

    @cached_property
    def weights(self) -> Floats:
        """For matching terms: each entry's events, a tenth whatever their age and the rest if recent."""
        weights = self.visits.weights * (0.1 + 0.9 * np.exp2(-self.visits.behind / 3))
        return np.bincount(self.visits.entries, weights, len(self.history.rows)).astype(float)

    @property
    def personalized(self) -> bool:
        return self._moved or self.matches_terms

    @cached_property
    def learned_relevance(self) -> Floats:
        learned = self.scorer.contents.learned
        relevance: Floats = self._base[:learned] + self._biases[:learned] + self._products[:learned]
        return relevance

    @cached_property
    def _as_new(self) -> Floats:
        """Every item's relevance, were it new to the user."""
        scorer, contents, (mean, span) = self.scorer, self.scorer.contents, self.mean_and_span
        learned, rare = contents.learned, contents.trained - contents.learned
        if learned == len(contents.catalog):
            return self.learned_relevance
        match, rows, counted = self.match(), scorer.rows_of_terms, contents.recent[learned:] > 0
        taste = scorer.term_index.match(self._products[rows] * (rows >= 0), math.inf)[learned:]
        rest = self._base[learned:] + taste
        rest[:rare] += (
            self._biases[learned] + span * RARE_MATCH * match[:rare] - RARE_HANDICAP * ~counted[:rare]
        )
        if rare < len(rest):
            fit = taste[rare:] + span * NEW_MATCH * match[rare:]
            best = int(fit.argmax())
            matched = max(match.item(rare + best), self._tag_match(contents.trained + best))
            fit += mean + span * float(np.interp(matched, (0, 1), NEW_LEVELS)) - fit[best]
            rising = np.maximum(fit, rest[rare:] + self._biases[:learned].mean())
            rest[rare:] = np.where(counted[rare:] & self.trending, rising, fit)
        return np.concatenate([self.learned_relevance, rest])

    def _tag_match(self, row: int) -> float:
        """The root of the cosine between an item's tags and the history's, leaving out their words."""
        index, tags, blend = self.scorer.term_index, self.scorer.contents.catalog.tags, self.term_vector
        if blend is None:
            return 0.0
        own = [
            *(tags[each] for each in self.history.rows.tolist() if each >= 0),
            *self.history.remembered.values(),
        ]
        held = index.cells_of([[tag for each in own for tag in each if tag[:1] != MARK]])[1]
        _, numbers, shares = index.cells_of([tags[row]])
        return math.sqrt(
            max(float(shares @ blend[numbers]), 0) / max(float(np.linalg.norm(blend[held])), 1e-9)
        )

    @cached_property
    def relevance(self) -> Floats:
        """The user's own likes get the odds of coming again, where the log had repeats."""
        scorer, aptitudes, relevance = self.scorer, self.scorer.tables["aptitudes"], self._as_new.copy()
        if aptitudes.any() and len(entries := ((self.history.rows >= 0) & (self.pulls > 0)).nonzero()[0]):
            rows = self.history.rows[entries]
            own = relevance[rows], aptitudes[scorer.table_rows(rows)], scorer.trends[:, rows] * self.trending
            relevance[rows] = scorer.layers("repeat", self.visits.repeat_features(entries, *own))
        return relevance

    def similarity(self) -> Floats:
        """Against a new device's relevance at the same moment. Unlearned items are held to a high bar."""
        anyone = self.scorer.profile(History.empty()._replace(now=self.history.now)).relevance
        learned, rows = self.scorer.contents.learned, self.history.rows
        np.maximum(anyone[learned:], np.median(anyone[:learned]), out=anyone[learned:])
        if ((rows >= 0) & (rows < learned)).any():
            anyone[learned : self.scorer.contents.trained] = anyone.max()
        return self._as_new - POPULARITY_DISCOUNT * anyone
