"""Predictions, for every trained kind of scorer: a rating model, and a head that calibrates it.

Ratings come from a Gaussian factor model (Mnih and Salakhutdinov, 2007), whose posterior is solved for this
history. The head turns that and the item's relevance into a probability, a rating and its spread.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tacitrec_shared.arrays import Array, Floats, Ints
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.interface import Session

FEATURES = 12  # inputs of the head, about an item and the history
MAX_FACTORS = 128  # so that a hostile bundle cannot make a page slow


def head_shapes(tables: Mapping[str, Table], rows: int) -> dict[str, tuple[int, ...]]:
    factors, hidden = tables["traits"].stored.shape[1], tables["head_in"].stored.shape[1]
    if not 0 < factors <= MAX_FACTORS:
        raise ValueError(f"the limit is {MAX_FACTORS} columns of traits")
    return {
        "traits": (rows, factors),
        "facts": (rows, 3),
        "constants": (4,),
        "head_in": (FEATURES, hidden),
        "head_bias": (hidden,),
        "head_out": (hidden, 3),
        "head_skip": (FEATURES + 1, 3),
    }


class Inputs(NamedTuple):
    """A history, each field `(entries,)`. `rows` index the tables, and `levels` run from 0 to 1.

    `weights` say how much each entry counts. `aversion` is the share of that which counts against the item's
    neighbours, and not as interest in them.
    """

    rows: Ints
    levels: Floats
    weights: Floats
    aversion: Floats

    @classmethod
    def none(cls) -> "Inputs":
        return cls(np.empty(0, np.intp), *np.empty((3, 0), np.float32))


class Head(ABC):
    """An opinion is `(level - centre) * stretch`, and `noise` its variance. `aversion` scales a dislike."""

    def __init__(self, tables: Mapping[str, Table], session: Session | None) -> None:
        self._tables, self._session = tables, session
        self.centre, self.stretch, self.aversion, self.noise = tables["constants"].values().tolist()

    def vectors(self, rows: Ints) -> Floats:
        """Of table rows, `(rows, width)`."""
        vectors: Floats = self._tables["vectors"].stored.take(rows, axis=0).astype(np.float32)
        vectors *= np.float32(self._tables["vectors"].scale)
        return vectors

    def traits(self, rows: Ints) -> Floats:
        """The rating model's factors, `(rows, factors)`."""
        table = self._tables["traits"]
        traits: Floats = table.stored.take(rows, axis=0).astype(np.float32) * np.float32(table.scale)
        return traits

    def _facts(self, rows: Ints) -> Floats:
        """Each row's usual opinion, its raters' disagreement and its log support, `(3, rows)`."""
        table = self._tables["facts"]
        facts: Floats = table.stored.take(rows, axis=0).astype(np.float32).T * np.float32(table.scale)
        return facts

    def features(self, inputs: Inputs, wanted: Ints, relevance: Floats) -> Floats:
        """The head's input for the `wanted` rows, `(wanted, FEATURES)`.

        With traits T, weights W and surprises s, the taste's posterior has the covariance
        Σ = (TᵀWT / noise + I)⁻¹ and the mean ΣTᵀWs / noise. The small numbers added to sums are priors,
        which steady a short history, and the others bring each feature to about ±1.
        """
        known, weights = len(inputs.rows), inputs.weights
        rows = np.concatenate([inputs.rows, wanted])
        all_traits, facts = self.traits(rows).astype(np.float64), self._facts(rows)
        traits, asked = all_traits[:known], all_traits[known:]
        opinions = (inputs.levels - self.centre) * self.stretch
        surprise = opinions - facts[0, :known]
        weighted = traits.T * (weights / self.noise)
        precision = weighted.dot(traits)
        precision.ravel()[:: len(precision) + 1] += 1
        solved = np.linalg.solve(precision, np.concatenate([weighted.dot(surprise)[None], asked]).T).T
        taste, count = solved[0], float(np.add.reduce(weights))
        errors = surprise - traits.dot(taste)
        terms = np.array([opinions, surprise, errors * errors, opinions * opinions, np.sign(opinions)])
        opinion, surprised, misfit, spread, sign = terms.dot(weights).tolist()
        features = np.empty((len(wanted), FEATURES), np.float32)
        features[:, 0] = facts[0, known:] + asked.dot(taste)  # the expected opinion
        features[:, 1] = np.sqrt(np.maximum(np.add.reduce(solved[1:] * asked, 1), 0) + 1e-4)  # its doubt
        features[:, 2:5] = facts[:, known:].T
        features[:, 5] = np.minimum(np.maximum(relevance / 4 + 1, -3), 3)
        features[:, 6:] = (
            math.log1p(count) / 2 - 1.5,
            opinion / (count + 2),
            surprised / (count + 2),
            math.log((misfit + 5 * self.noise) / (count + 5) / self.noise),
            math.sqrt((spread + 1) / (count + 2)),
            sign / (count + 2),
        )
        return features

    @cached_property
    def _head(self) -> list[Floats]:
        return [self._tables[f"head_{name}"].values() for name in ("in", "bias", "out", "skip")]

    def predict(self, inputs: Inputs, wanted: Ints, relevance: Floats) -> Floats:
        """Log-odds of liking, the expected level and its log standard deviation, `(wanted, 3)`."""
        if self._session:
            return self._session("prediction", self._feed(**self._head_feed(inputs, wanted, relevance)))
        features = self.features(inputs, wanted, relevance)
        first, bias, last, skip = self._head
        predicted: Floats = np.tanh(features @ first + bias) @ last + features @ skip[:-1] + skip[-1]
        return predicted

    @property
    @abstractmethod
    def _idle_feed(self) -> dict[str, Array]:
        """A value for every input of the graph, which wants them all whichever output is asked for."""

    def _feed(self, **given: Array) -> dict[str, Array]:
        return self._idle_feed | given

    @staticmethod
    def _head_feed(inputs: Inputs, wanted: Ints, relevance: Floats) -> dict[str, Array]:
        indices = {"rows": inputs.rows.astype(np.int64), "wanted": wanted.astype(np.int64)}
        return {**inputs._asdict(), **indices, "wanted_relevance": relevance}
