"""What a trainer hands back, and the tables that every trained kind has."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.privacy.blur import coarse
from tacitrec_server.privacy.pooling import pooled
from tacitrec_server.scorers.head import UNSEEN
from tacitrec_server.scorers.ratings import RatingModel
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table

STEPS = 63  # of quantization, to each side of zero. Finer steps rank no better and compress worse
# The raters at which an item's own usual opinion, its disagreement and its own traits count for half. The
# traits are many numbers, so they need far more.
USUAL_RATERS, TRAIT_RATERS = 20, 800
OPINION_PULL = 0.5  # an opinion's usual distance from its item's, after shrinkage
BIAS_PULL, VECTOR_PULL = 0.7, 1.0  # in log-odds, and in the root mean square of the item's own vector


@dataclass(frozen=True, eq=False)
class Fitted:
    """`terms` names the tables' last rows, and `card` is the model card's account of the training."""

    kind: str
    tables: dict[str, Table]
    terms: list[str]
    onnx: bytes
    half_life_days: float
    card: dict[str, Any]


class TableRows:
    """Rows are the learned items, one for any other item, then the terms. `holders` is `(items, terms)`."""

    def __init__(self, holders: "csr_array[np.float32]") -> None:
        self._means = holders.T / np.maximum(holders.sum(axis=0), 1e-9)[:, None]

    def of(self, values: Floats, other: "Floats | float") -> Floats:
        """The items' `values`, then `other`, then each term's mean over the items that have it."""
        return np.concatenate([values, np.broadcast_to(other, (1, *values.shape[1:])), self._means @ values])

    @staticmethod
    def least_rated(values: Floats) -> Floats:
        """The mean over the last tenth of the items."""
        return np.asarray(values[-max(len(values) // 10, 1) :].mean(axis=0))


def blurred_rows(stats: Statistics, vectors: Floats, biases: Floats) -> tuple[Floats, Floats]:
    """The items' vectors and biases with noise, since the length of one and the other follow the raters.

    A column that an item may not use stays zero.
    """
    sizes = np.sqrt((vectors**2).sum(axis=1) / np.maximum(np.count_nonzero(vectors, axis=1), 1))[:, None]
    own = np.arange(vectors.shape[1]) < stats.widths[:, None]
    vectors = vectors + own * sizes * stats.blurred("vectors", np.zeros_like(vectors), VECTOR_PULL / 3)
    stretches = np.exp(stats.blurred("lengths", np.zeros(len(vectors)), VECTOR_PULL / 3))
    return vectors * stretches[:, None], stats.blurred("biases", biases, BIAS_PULL)


def rating_tables(
    stats: Statistics, ratings: RatingModel, rows: TableRows, vectors: Floats, aversion: float
) -> dict[str, Table]:
    """`vectors`, `(items, width)`, are as the bundle has them."""
    support = np.log(stats.support)
    traits, facts = ratings.traits, np.column_stack([ratings.usual, ratings.disagreement])
    if stats.stars and stats.stretch:
        size = np.sqrt(np.average((vectors**2).mean(axis=1), weights=stats.support))
        known = np.column_stack([support, vectors / max(size, 1e-6)])
        own = (
            stats.blurred("traits", traits[:, 1:], OPINION_PULL),
            stats.blurred("facts", facts, OPINION_PULL),
        )
        traits = np.column_stack([traits[:, 0], pooled(own[0], known, stats.support, TRAIT_RATERS)])
        facts = pooled(own[1], known, stats.support, USUAL_RATERS)
    facts = np.column_stack([facts, support / 4 - 1])
    only_generosity = traits[0] * (np.arange(traits.shape[1]) == 0)
    return {
        "traits": Table.quantized(rows.of(traits, only_generosity), STEPS),
        "facts": Table.quantized(rows.of(facts, rows.least_rated(facts))),
        "constants": Table.exact(np.array([stats.centre, stats.stretch, aversion, coarse(ratings.noise)])),
    }


def describe_probability(stats: Statistics) -> str:
    if stats.stars:
        return "of liking the item, if the user rates it"
    return f"of a click, against {UNSEEN} sampled unseen items for each click"
