"""From the trained sequence model to the bundle's tables."""

import numpy as np

from tacitrec_server.scorers.fitted import TableRows, blurred_rows, rating_tables
from tacitrec_server.scorers.ratings import RatingModel
from tacitrec_server.scorers.sequence.model import SequenceModel
from tacitrec_server.scorers.tensors import to_numpy
from tacitrec_shared.format.tables import Table

# A dislike takes about 4 from its twin's log-odds, times the twin's root mean square. It has to outweigh
# more than in the set encoder, since these scores spread wider.
AVERSION = 12.0
KEPT_RANGE = 0.9999  # of the numbers in the vectors, so that a stray one does not coarsen all the rest


def sequence_tables(model: SequenceModel, ratings: RatingModel) -> dict[str, Table]:
    """Every table but the head's and the repeat model's."""
    stats, context = model.stats, model.context
    rows = TableRows(context.shares)
    # Only an item's own part follows its raters. Its terms' part is shared, and anyone can work it out.
    items = np.arange(stats.items)
    shared = to_numpy(model.vectors(items, 0.0))
    own, biases = blurred_rows(stats, to_numpy(model.vectors(items)) - shared, to_numpy(model.biases))
    vectors = shared + own
    typical = float(np.average(np.sqrt((vectors**2).mean(axis=1)), weights=stats.support))
    every = np.vstack([vectors, np.zeros((1, model.width)), to_numpy(model.by_term)])
    bound = np.quantile(np.abs(every), KEPT_RANGE)
    return {
        "vectors": Table.quantized(np.clip(every, -bound, bound), 63),
        "biases": Table.half(rows.of(biases, rows.least_rated(biases))),
        "aptitudes": Table.quantized(rows.of(context.aptitudes, 0.0), 31),
        "decays": Table.exact(model.decays),
        "encoder_in": Table.half(to_numpy(model.first)),
        "encoder_out": Table.half(to_numpy(model.last)),
        "encoder_gate": Table.half(to_numpy(model.gate)),
        "encoder_bias": Table.exact(to_numpy(model.offset)),
        "encoder_scale": Table.exact(to_numpy(model.scale)),
        **rating_tables(stats, ratings, rows, vectors, AVERSION / (model.width * max(typical, 0.01))),
    }
