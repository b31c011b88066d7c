"""MetaCF sampling: a network's inputs are rows and columns of the click matrix with entries hidden."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .splits import Clicks, Ids


@dataclass(frozen=True)
class Masking:
    rows: bool
    columns: bool


MASKINGS = {
    "none": Masking(rows=False, columns=False),  # CFNet
    "rows": Masking(rows=True, columns=False),
    "columns": Masking(rows=False, columns=True),
    "both": Masking(rows=True, columns=True),
}


@dataclass(frozen=True)
class Bags:
    """Sparse binary vectors in the form that `embedding_bag` takes, and which one each example reads."""

    entries: Tensor  # (kept entries,)
    offsets: Tensor  # (vectors,)
    of_example: Tensor  # (examples,)


def bags(matrix: Clicks, rows: Ids, rng: np.random.Generator | None = None) -> Bags:
    """The distinct `rows` of `matrix`, whole, or masked if there is an `rng`.

    Each draws p ~ U(0, 1) and keeps an entry with probability p, unscaled (thesis, equations 5.7 to 5.12).
    """
    distinct, of_example = np.unique(rows, return_inverse=True)
    chosen = matrix[distinct]
    entries, bounds = chosen.indices, chosen.indptr
    if rng is not None:
        kept = np.flatnonzero(
            rng.random(len(entries)) < np.repeat(rng.random(len(distinct)), np.diff(bounds))
        )
        entries, bounds = entries[kept], np.searchsorted(kept, bounds).astype(bounds.dtype)
    return Bags(*(torch.from_numpy(part).long() for part in (entries, bounds[:-1], of_example)))
