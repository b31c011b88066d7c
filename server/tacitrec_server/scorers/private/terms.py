"""Spreading the noised vectors over tags and words. Those are public, so this costs no budget."""

from collections import Counter

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.scorers.term_index import TermIndex
from tacitrec_shared.scorers.words import item_terms

LEAST_HOLDERS, MOST_TERMS = 3, 2000
RIDGE = 1.0
TERM_SHARE = 0.3  # of the way that an item's own vector moves to its terms', which average out some noise


def with_terms(vectors: Floats, catalog: Catalog, learned: int) -> tuple[Floats, list[str], Floats]:
    """A vector for every learned item, the terms that have one, and theirs, by ridge regression.

    `vectors` is for the catalog's first rows. Later items get their terms' alone.
    """
    terms = item_terms(catalog)
    holders = Counter(term for each in terms[: len(vectors)] for term in each)
    names = [term for term, count in holders.most_common(MOST_TERMS) if LEAST_HOLDERS <= count < len(vectors)]
    index, column = TermIndex(terms), {term: place for place, term in enumerate(names)}
    cells = [
        (share, row, column[term])
        for row in range(learned)
        for term, share in index.vector(terms[row]).items()
        if term in column
    ]
    own = np.pad(vectors, ((0, learned - len(vectors)), (0, 0)))
    if not cells:
        return own, [], own[:0]
    shares, rows, columns = zip(*cells, strict=True)
    holding = csr_array((np.array(shares), (np.array(rows), np.array(columns))), shape=(learned, len(names)))
    by_term = np.column_stack([lsqr(holding[: len(vectors)], each, damp=RIDGE**0.5)[0] for each in vectors.T])
    moved = np.where(np.arange(learned) < len(vectors), TERM_SHARE, 1) * (holding.sum(axis=1) > 0)
    return own + moved[:, None] * (holding @ by_term - own), names, by_term
