"""From the trained models to the bundle's tables."""

import numpy as np

from tacitrec_server.scorers.fitted import STEPS, TableRows, blurred_rows, rating_tables
from tacitrec_server.scorers.metacf.encoder import Encoder
from tacitrec_server.scorers.ratings import RatingModel
from tacitrec_server.scorers.tensors import to_numpy
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.network import SIZE_TERMS

AVERSION = 2.0  # the log-odds that a dislike takes from its twin, before the damping for several dislikes
GAIN_PULL = 0.3  # on the logarithm of a gain


def scorer_tables(encoder: Encoder, width: int, ratings: RatingModel) -> dict[str, Table]:
    """Every table but the head's."""
    stats, full, rows = encoder.stats, encoder.width, TableRows(encoder.stats.tagging)
    vectors, biases = blurred_rows(
        stats, to_numpy(encoder.vectors())[:, :width], to_numpy(encoder.biases)[:, 0]
    )
    gains = np.exp(stats.blurred("gains", to_numpy(encoder.gains)[:, 0], GAIN_PULL))
    typical = float(np.average((vectors**2).sum(axis=1), weights=stats.support))
    both = np.r_[:width, full : full + width]
    return {
        "vectors": Table.quantized(rows.of(vectors, 0.0), STEPS),
        "gains": Table.quantized(rows.of(gains, 0.0)),
        "biases": Table.half(rows.of(biases, rows.least_rated(biases))),
        **rating_tables(stats, ratings, rows, vectors, AVERSION / max(typical, 0.01)),
        "encoder_in": Table.half(to_numpy(encoder.first)[np.r_[both, 2 * full : 2 * full + SIZE_TERMS]]),
        "encoder_out": Table.half(to_numpy(encoder.last)[:, : width + 2]),
        "encoder_gate": Table.exact(to_numpy(encoder.gate)[:, both]),
        "encoder_bias": Table.exact(to_numpy(encoder.offset)[: width + 2]),
    }
