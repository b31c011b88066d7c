"""HR@10 and NDCG@10 of one held-out item among sampled negatives, and the entropy of a prediction."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, expit

from .splits import Scores, Split

Floats: TypeAlias = NDArray[np.float64]
CUTOFF = 10


@dataclass(frozen=True)
class Accuracy:
    """One value for each test case."""

    hits: Floats
    gains: Floats

    def __str__(self) -> str:
        return f"{self.hits.mean():.3f} / {self.gains.mean():.3f}"


def accuracy(split: Split, scores: Scores, *, least_clicks: int = 0) -> Accuracy:
    """Rate `scores`, which are aligned with `split.candidates`.

    A tie counts as the mean over every way of breaking it. A negative that equals the held-out item is
    skipped. Items with fewer than `least_clicks` in training are removed, whether held out or negative.
    """
    if not np.isfinite(scores).all():
        raise ValueError("a score is not finite, and would rank first by losing no comparison")
    allowed = split.item_counts[split.candidates] >= least_clicks
    rivals = allowed & (split.candidates != split.candidates[:, :1])
    cases = allowed[:, 0]
    first = ((scores > scores[:, :1]) & rivals).sum(axis=1)[cases]
    places = ((scores == scores[:, :1]) & rivals).sum(axis=1)[cases] + 1

    def over_tied_places(worth: Floats) -> Floats:
        running = np.concatenate([[0.0], np.cumsum(worth)])
        mean: Floats = (running[first + places] - running[first]) / places
        return mean

    ranks = np.arange(1, scores.shape[1] + 1)
    hit = (ranks <= CUTOFF).astype(np.float64)
    return Accuracy(over_tied_places(hit), over_tied_places(hit / np.log2(ranks + 1)))


def mean_with_margin(values: Floats) -> tuple[float, float]:
    """The mean, and half the width of its 95% confidence interval."""
    return float(values.mean()), float(1.96 * values.std() / np.sqrt(len(values)))


def entropy(logits: Scores) -> Floats:
    """Binary entropy in bits (thesis, equation 5.31)."""
    probability = expit(logits.astype(np.float64))
    bits: Floats = (entr(probability) + entr(1 - probability)) / np.log(2)
    return bits
