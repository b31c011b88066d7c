"""What only a large catalog uses gives the answers of the plain way. Limits are lowered to reach it."""

import math
import random
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from tacitrec_shared.format import catalog as catalogs
from tacitrec_shared.format import columns
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import ColumnReader, ColumnWriter
from tacitrec_shared.scorers import term_index, vocabulary
from tacitrec_shared.scorers.term_index import TermIndex
from tacitrec_shared.scorers.words import ItemTerms

PIECES = [
    *" \0\n-/'ab7Z0",
    *["Red ", "red ", "12 ", "1995 ", "1a2 ", "abcdefgh", "abcdefghijklmnop", "x " * 40, "y" * 700],
    *[
        "é",
        "e\u0301",
        "ΟΣ",
        "İ",
        "™",
        "½",
        "ß",
        "×",
        "—",
        "\xa0",
        "東",
        "京タ",
        "ﾀﾞ",
        "한글",
        "हिंदी",
        "🍕",
        "ÿ",
    ],
]


def random_catalog(rng, ids, described):
    def text():
        return "".join(rng.choices(PIECES[: rng.choice([20, 99])], k=rng.randrange(7)))

    tags = [tuple(rng.choices(["red", "Red", "東京", *ids[:3]], k=rng.randrange(4))) for _ in ids]
    cells = {"Description": [rng.choice([text(), text(), None, 3.0]) for _ in ids]} if described else {}
    return Catalog(ids, [text() for _ in ids], tags, [None] * len(ids), cells)


def packed(catalog):
    return Catalog.from_columns(*catalog.to_columns())


@pytest.mark.parametrize("seed", range(12))
def test_the_index_has_each_items_terms_and_their_rarities(seed, monkeypatch):
    monkeypatch.setattr(catalogs, "SMALL", 30 if seed % 4 else 1000)
    monkeypatch.setattr(term_index, "BLOCK", 16)
    monkeypatch.setattr(vocabulary, "_CACHE_BITS", 4)
    if seed >= 6:  # as in a very large catalog
        monkeypatch.setattr(term_index, "MOST_KEPT", 0)
        monkeypatch.setattr(term_index, "LONG", 0)
    rng, ids = random.Random(seed), [f"i{number}" for number in range(150)]
    catalog = packed(random_catalog(rng, ids[:60], seed % 3 == 1))
    if seed % 2:
        catalog = catalog.with_rows(packed(random_catalog(rng, ids[:3] + ids[50:], seed % 3 == 2)))
    terms, index = ItemTerms(catalog)[:], TermIndex(ItemTerms(catalog))
    holders = Counter(term for each in terms for term in each)
    names = sorted(holders, key=lambda term: (-holders[term], term))
    rarity = [math.log(1 + len(terms) / holders[name]) for name in names]
    vectors = np.array([[name in each for name in names] for each in terms]) * rarity
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)

    rows, numbers = np.arange(len(terms)), index.find(names)
    assert len(set(numbers.tolist()) - {-1}) == len(names)
    assert index.find(["unheard", " unheard"]).tolist() == [-1, -1]
    timeless = vectors * [not re.fullmatch(" (19|20)[0-9]{2}", name) for name in names]
    assert np.allclose(index.cosines(rows, rows), timeless @ timeless.T, atol=1e-6)
    assert np.allclose(index.alike_to(7), timeless @ timeless[7], atol=1e-6)
    assert index.cosines(rows[:0], rows[:0]).shape == (0, 0)
    shared = np.linalg.norm(vectors * [holders[name] > 1 for name in names], axis=1)
    assert np.allclose(index.shared_lengths(60) * vectors[60:].any(axis=1), shared[60:], atol=1e-3)
    blend, total = index.blend(rows[:9], np.ones(9), [(terms[9], 1.0)]), vectors[:10].sum(axis=0)
    assert np.allclose(index.match(blend), vectors @ total / np.linalg.norm(total), atol=1e-6)


def test_ids_are_checked_to_rise_by_their_bytes(monkeypatch):
    monkeypatch.setattr(columns, "_BLOCK", 3)
    rng, verdicts = random.Random(0), Counter()
    for _ in range(400):
        ids = list(
            {"".join(rng.choices(["a", "\0", "é", "🍕", "u" * 63], k=rng.randrange(4))) for _ in range(8)}
        )
        ids = rng.sample(sorted(ids), len(ids))
        order = sorted(range(len(ids)), key=ids.__getitem__)
        order[rng.randrange(len(ids))] = order[rng.randrange(len(ids))] if rng.random() < 0.5 else order[0]
        order = order if rng.random() < 0.6 else sorted(range(len(ids)), key=ids.__getitem__)
        writer = ColumnWriter()
        form = writer.column(ids)
        rises = ColumnReader(bytes(writer.data)).column(form, len(ids)).rises(np.array(order))
        assert rises == all(ids[a].encode() < ids[b].encode() for a, b in pairwise(order))
        verdicts[rises] += 1
    assert min(verdicts[True], verdicts[False]) > 100


def test_a_match_cuts_a_long_list_to_the_items_that_its_term_matters_most_to():
    index = TermIndex([("rare", "common"), ("rare",), *[("common", "other")] * 5, *[("common",)] * 3])
    blend = index.blend(np.array([0]), np.ones(1), [])
    assert np.count_nonzero(index.match(blend, 11)) == 10
    assert index.match(blend, 5).nonzero()[0].tolist() == [0, 1, 7, 8, 9]
