"""What the torch models share."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tacitrec_shared.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Bags:
    """Items in bags, in order, each with a weight."""

    items: Tensor
    starts: Tensor
    weights: Tensor

    @classmethod
    def of(cls, items: Ints, starts: Ints, weights: Floats, device: str) -> "Bags":
        arrays = items.astype(np.int64), starts.astype(np.int64), weights.astype(np.float32)
        return cls(*(torch.from_numpy(each).to(device) for each in arrays))

    def sum(self, table: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.items, table, self.starts, mode="sum", per_sample_weights=self.weights
        )


def rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, whose gradient costs by the rows and not by the table."""
    return functional.embedding(rows, table, sparse=True)


def sampling_chances(weights: Floats, count: int) -> Floats:
    """Each item's chance of being scored in a step: by its weight, at most 1, and in all about `count`."""
    chances = weights.astype(np.float32)
    for _ in range(30):
        chances = np.minimum(chances * (count / chances.sum()), 1, dtype=np.float32)
    return chances


def to_numpy(values: Tensor) -> Floats:
    return values.detach().cpu().numpy()
