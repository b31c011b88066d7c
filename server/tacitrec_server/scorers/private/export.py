"""The noised model in the tables of the two trained kinds of scorer. No events are read here.

It is linear, so every hidden layer is idle. The weights that join its parts are fixed: they were chosen on
public data, which docs/results/epsilon.md names.
"""

import math
from dataclasses import dataclass

import numpy as np

from tacitrec_server.scorers.metacf.graph import metacf_onnx
from tacitrec_server.scorers.private.opinions import STRETCH, Opinions
from tacitrec_server.scorers.sequence.graph import sequence_onnx
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers import repeats
from tacitrec_shared.scorers.head import FEATURES
from tacitrec_shared.scorers.network import SIZE_TERMS, network_shapes
from tacitrec_shared.scorers.recency import DAY
from tacitrec_shared.scorers.sequence_network import CONTEXT, LEADING, SIZES, sequence_shapes

USUAL_RELEVANCE = -4.0  # log-odds, which the head reads as 0
DISLIKE = 3.0  # about the log-odds that a dislike takes from its twin
BY_OPINION = 0.4  # what an opinion of one star adds to an event's weight of 1

SPAN = 1.2  # log-odds from an item that nobody likes to the one of a typical like
TASTE = 0.24  # beside popularity, at 19 events
BY_SIZE = (1, -0.6, 0.18)  # exp(−0.6 × size) to second order, so that the sums are over (n + 1)^0.8

NORMAL = 0.03  # a typical vector's root mean square. The encoder lengthens only those that are longer
TIMED_TASTE = 0.5  # log-odds: the spread that a history gives to typical items
LATELY, BY_LATELY = 0.5, 3.0  # halvings a visit in the third sum, and its weight beside the first
BY_TRENDS = 0.5, 0.45, 0.05  # powers of the three counts. They lean on popularity where they are faint
# The log-odds of a repeat, by place in `repeats.features`, and last a constant.
REPEAT_WEIGHTS = {0: 0.9, 4: 0.6, 6: 1.2, 12: -1.0, 14: 1.0, repeats.FEATURES: 0.5}

GENEROSITY, PREFERENCE = 0.45, 0.35  # the priors' standard deviations, in opinions
RARE_OPINION = 0.25  # under the least liked of the learned items, for an item that is not learned
EXPECTED, DOUBT, RELEVANCE, MISFIT = 0, 1, 5, 9  # places in `Head.features`


@dataclass(frozen=True, eq=False)
class Model:
    """All noised. `liked` is `(learned,)`, `vectors` `(learned, width)` and `by_term` `(terms, width)`."""

    liked: Floats
    vectors: Floats
    by_term: Floats
    opinions: Opinions | None

    def rows(self, values: Floats, other: float) -> Floats:
        """A value for each learned item, then `other` for any other item and for each term."""
        return np.concatenate([values, np.full(1 + len(self.by_term), other)])

    @property
    def all_vectors(self) -> Floats:
        """For every row of the tables."""
        return np.vstack([self.vectors, np.zeros_like(self.vectors[:1]), self.by_term])

    @property
    def length(self) -> float:
        """Of a typical like's vector."""
        return math.sqrt(np.average((self.vectors**2).sum(axis=1), weights=self.liked)) + 1e-9


def as_metacf(model: Model) -> tuple[dict[str, Table], bytes]:
    """Relevance is c × (an item's share of the likes + V Vᵀ x / (n + 1)^0.8), plus a constant."""
    shares, width = model.liked / model.liked.sum(), model.vectors.shape[1]
    unit = SPAN / (shares @ shares)
    gate = np.zeros((SIZE_TERMS, 2, width))
    gate[:3, 0] = TASTE * unit * model.length**2 * np.array(BY_SIZE)[:, None]
    gate[:, 1] = gate[:, 0] * BY_OPINION * bool(model.opinions)
    tables = {
        "vectors": Table.quantized(model.all_vectors / model.length),
        "gains": Table.quantized(model.rows(np.ones(len(shares)), 1)),
        "biases": Table.half(model.rows(unit * shares, 0)),
        "encoder_in": Table.half(np.zeros((2 * width + SIZE_TERMS, 1))),
        "encoder_out": Table.half(np.zeros((1, width + 2))),
        "encoder_gate": Table.exact(gate.reshape(SIZE_TERMS, -1)),
        "encoder_bias": Table.exact(np.pad([USUAL_RELEVANCE - SPAN, 1], (0, width))),
        **_head(model, DISLIKE),
    }
    return tables, metacf_onnx(network_shapes(tables, len(model.all_vectors)))


def as_sequence(model: Model, half_life_days: float, repeating: bool) -> tuple[dict[str, Table], bytes]:
    """Relevance is a weighted mean of the logs of the trends, plus the history's taste."""
    width, terms, sums = model.vectors.shape[1], SIZES + CONTEXT, 3
    biases = np.log(model.liked / model.liked.sum() * 500)  # on the scale of `log_shares`
    gate, bias = np.zeros((terms, sums, width)), np.zeros((terms, LEADING + width))
    gate[0] = np.array([1, BY_OPINION * bool(model.opinions), BY_LATELY])[:, None]
    bias[0, :LEADING] = USUAL_RELEVANCE, 1, *BY_TRENDS
    bias[SIZES + CONTEXT - 2, 1] = -1  # popularity counts only while the trends are unusable
    skip = np.zeros(repeats.FEATURES + 1)
    skip[list(REPEAT_WEIGHTS)] = list(REPEAT_WEIGHTS.values())
    length, fading = NORMAL * math.sqrt(width), 1 / (half_life_days * DAY)
    tables = {
        "vectors": Table.quantized(model.all_vectors * (length / model.length)),
        "biases": Table.half(model.rows(biases, biases.min() - 1)),
        "decays": Table.exact(np.array([[0, fading], [0, fading], [LATELY, 0]])),
        "encoder_in": Table.half(np.zeros((sums * width + terms, 1))),
        "encoder_out": Table.half(np.zeros((1, LEADING + width))),
        "encoder_gate": Table.half(gate.reshape(terms, -1)),
        "encoder_bias": Table.exact(bias),
        "encoder_scale": Table.exact(np.full(width, TIMED_TASTE / length)),
        "aptitudes": Table.quantized(model.rows(np.full(len(biases), float(repeating)), repeating)),
        "repeat_in": Table.exact(np.zeros((repeats.FEATURES, 1))),
        "repeat_bias": Table.exact(np.zeros(1)),
        "repeat_out": Table.exact(np.zeros(1)),
        "repeat_skip": Table.exact(skip),
        **_head(model, 4 * DISLIKE / (width * NORMAL)),  # one dislike is over √8, and read at 0.7 of a length
    }
    return tables, sequence_onnx(sequence_shapes(tables, len(model.all_vectors)), len(biases))


def _head(model: Model, aversion: float) -> dict[str, Table]:
    """With ratings, the rating model's own answer. With none, the odds follow relevance."""
    opinions = model.opinions or Opinions(0.75, 1.0, 0.2, np.zeros(len(model.liked)))
    noise = opinions.spread**2  # what the items' means would explain of it, their noise puts back
    skip = np.zeros((FEATURES + 1, 3))
    odds = opinions.like_rate / (1 - opinions.like_rate)
    skip[-1] = math.log(odds), opinions.centre, math.log(math.sqrt(noise) / STRETCH)
    if model.opinions:
        skip[EXPECTED, :2] = 1.7 / math.sqrt(noise), 1 / STRETCH  # Φ(z) is close to the logistic of 1.7 z
        skip[[DOUBT, MISFIT], 2] = 0.25, 0.45
    else:
        skip[RELEVANCE, 0] = 3.0
    vectors = model.all_vectors
    traits = np.column_stack([np.full(len(vectors), GENEROSITY), vectors * (PREFERENCE / model.length)])
    rare = float(opinions.usual[-max(len(opinions.usual) // 10, 1) :].mean()) - RARE_OPINION
    return {
        "traits": Table.quantized(traits),
        "facts": Table.quantized(np.pad(model.rows(opinions.usual, rare)[:, None], ((0, 0), (0, 2)))),
        "constants": Table.exact(np.array([opinions.centre, STRETCH, aversion, noise])),
        "head_in": Table.exact(np.zeros((FEATURES, 1))),
        "head_bias": Table.exact(np.zeros(1)),
        "head_out": Table.exact(np.zeros((1, 3))),
        "head_skip": Table.exact(skip),
    }
