"""What a trainer hands back, and the tables that every trained kind has."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.scorers.head import UNSEEN
from tacitrec_server.scorers.ratings import RatingModel
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table

STEPS = 63  # of quantization, to each side of zero. Finer steps rank no better and compress worse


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


def rating_tables(
    stats: Statistics, ratings: RatingModel, rows: TableRows, aversion: float
) -> dict[str, Table]:
    facts = np.column_stack([ratings.usual, ratings.disagreement, np.log(stats.support) / 4 - 1])
    only_generosity = ratings.traits[0] * (np.arange(ratings.traits.shape[1]) == 0)
    return {
        "traits": Table.quantized(rows.of(ratings.traits, only_generosity), STEPS),
        "facts": Table.quantized(rows.of(facts, rows.least_rated(facts))),
        "constants": Table.exact(np.array([stats.centre, stats.stretch, aversion, ratings.noise])),
    }


def describe_probability(stats: Statistics) -> str:
    if stats.stars:
        return "of liking the item, if the user rates it"
    return f"of a click, against {UNSEEN} sampled unseen items for each click"
