"""From the trained models to the bundle's tables."""

import numpy as np
import torch

from tacitrec_server.scorers.encoder import Encoder
from tacitrec_server.scorers.ratings import RatingModel
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.network import SIZE_TERMS

AVERSION = 2.0  # the log-odds that a dislike takes from its twin, before the damping for several dislikes
STEPS = 63  # of quantization, to each side of zero. Finer steps rank no better and compress worse


def scorer_tables(encoder: Encoder, width: int, opinions: RatingModel) -> dict[str, Table]:
    """Every table but the head's. Rows are the learned items, one for any other item, then the tags."""
    stats, full = encoder.stats, encoder.width

    def array(values: torch.Tensor) -> Floats:
        return values.detach().cpu().numpy()

    least_rated = slice(-max(stats.items // 10, 1), None)
    tag_means = stats.tagging.T / np.maximum(stats.tagging.sum(axis=0), 1)[:, None]

    def rows(values: Floats, other: "Floats | float") -> Floats:
        return np.concatenate([values, np.broadcast_to(other, (1, *values.shape[1:])), tag_means @ values])

    vectors, biases = array(encoder.vectors())[:, :width], array(encoder.biases)[:, 0]
    typical = float(np.average((vectors**2).sum(axis=1), weights=stats.support))
    item_facts = np.column_stack([opinions.usual, opinions.disagreement, np.log(stats.support) / 4 - 1])
    only_generosity = opinions.traits[0] * (np.arange(opinions.traits.shape[1]) == 0)
    both = np.r_[:width, full : full + width]
    constants = [stats.centre, stats.stretch, AVERSION / max(typical, 0.01), opinions.noise]
    return {
        "vectors": Table.quantized(rows(vectors, 0.0), STEPS),
        "gains": Table.quantized(rows(np.exp(array(encoder.gains)[:, 0]), 0.0)),
        "biases": Table.half(rows(biases, biases[least_rated].mean())),
        "traits": Table.quantized(rows(opinions.traits, only_generosity), STEPS),
        "facts": Table.quantized(rows(item_facts, item_facts[least_rated].mean(axis=0))),
        "constants": Table.exact(np.array(constants)),
        "encoder_in": Table.half(array(encoder.first)[np.r_[both, 2 * full : 2 * full + SIZE_TERMS]]),
        "encoder_out": Table.half(array(encoder.last)[:, : width + 2]),
        "encoder_gate": Table.exact(array(encoder.gate)[:, both]),
        "encoder_bias": Table.exact(array(encoder.offset)[: width + 2]),
    }
