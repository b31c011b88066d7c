"""The "metacf" scorer: a set encoder (Zaheer et al., 2017) for the learned items, and terms for the rest."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.interface import History
from tacitrec_shared.scorers.legacy.learned import LearnedProfile, LearnedScorer

if TYPE_CHECKING:
    from tacitrec_shared.format.contents import Contents

SIZE_TERMS = 4
# An unlearned item starts below the learned items' mean, and a perfect match of terms lifts it by its reach.
# Both are in spans. An item that came with a catalog update has not had its chance, and a rare one has.
UNLEARNED_START, RARE_REACH, NEW_REACH = 0.25, 0.8, 1.35


class MetaCFScorer(LearnedScorer):
    kind, summary = "metacf", "a set encoder and a head, trained by MetaCF"

    @classmethod
    def shapes(cls, contents: "Contents") -> dict[str, tuple[int, ...]]:
        shapes, hidden = super().shapes(contents), contents.tables["encoder_in"].stored.shape[1]
        rows, width = shapes["vectors"]
        return shapes | {
            "gains": (rows,),
            "encoder_in": (2 * width + SIZE_TERMS, hidden),
            "encoder_out": (hidden, width + 2),
            "encoder_gate": (SIZE_TERMS, 2 * width),
            "encoder_bias": (width + 2,),
        }

    def profile(self, history: History) -> "MetaCFProfile":
        return MetaCFProfile(self, history)

    @cached_property
    def baseline(self) -> Floats:
        """An unlearned item has only its terms to show, so it is held to the highest."""
        relevance = super().baseline.copy()
        relevance[self.contents.learned :] = relevance.max()
        return relevance


class MetaCFProfile(LearnedProfile):
    @property
    def personalized(self) -> bool:
        return bool(self.inputs.weights.any()) or self.matches_terms

    @cached_property
    def learned_relevance(self) -> Floats:
        tables, (entries, rows, weights) = self.scorer.tables, self.inputs
        against = weights * self.aversion[entries]
        shares = np.array([weights - against, (weights - against) * self.opinions[entries], against])
        count, opinion, aversion = shares.sum(axis=1).tolist()
        sums, size = shares * tables["gains"][rows] @ tables["vectors"][rows], math.log1p(count) / 2 - 1.5
        state = sums[:2].ravel() / math.sqrt(count + 1)
        terms = np.array([1, size, size * size, opinion / (count + 2)], np.float32)
        hidden = np.maximum(np.append(state, terms) @ tables["encoder_in"], 0)
        user = hidden @ tables["encoder_out"] + tables["encoder_bias"]
        taste = user[2:] + (terms @ tables["encoder_gate"] * state).reshape(2, -1).sum(axis=0)
        taste -= sums[2] * (tables["constants"].item(2) / math.sqrt(aversion + 1))
        scores: Floats = user[0] + user[1] * tables["biases"] + tables["vectors"] @ taste
        return scores[: self.scorer.contents.learned]

    @cached_property
    def relevance(self) -> Floats:
        contents, (mean, span) = self.scorer.contents, self.mean_and_span
        if contents.learned == len(contents.catalog):
            return self.learned_relevance
        is_rare = np.arange(contents.learned, len(contents.catalog)) < contents.trained
        placed = mean + span * (np.where(is_rare, RARE_REACH, NEW_REACH) * self.match() - UNLEARNED_START)
        return np.concatenate([self.learned_relevance, placed], dtype=np.float32)
