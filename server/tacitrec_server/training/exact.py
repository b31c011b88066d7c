"""Item vectors and links with privacy off, where the table of pairs is exact and can hold every learned item."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.linalg import svds

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training import pairs
from tacitrec_server.training.census import Census
from tacitrec_server.training.people import People
from tacitrec_server.training.taste import Taste, tables
from tacitrec_shared.arrays import Floats


def fit_exactly(budget: Budget[People], census: Census, counts: Floats) -> Taste:
    size = len(counts)
    table = csr_array((size, size))
    for people in budget.exact():
        _, first, second, weights = pairs.near_pairs(people, np.ones(size))
        table += csr_array((weights, (first, second)), (size, size))
    table = coo_array(table + table.T)
    totals = table.sum(axis=1) + 1
    table.data /= np.sqrt(totals[table.row] * totals[table.col])
    u, s, _ = svds(table, min(32, size - 1), v0=np.ones(size))
    table.data *= 50
    return tables(u[:, :-1] * s[:-1], counts + 1, pairs.strongest(table))
