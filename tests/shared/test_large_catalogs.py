"""What only a large catalog uses gives the answers of the plain way. Limits are lowered to reach it."""

import math
import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest

from bundles import ROOT, as_bundle, world_bundle
from tacitrec import Bundle, Event, Ranker
from tacitrec_shared.format import catalog as catalogs
from tacitrec_shared.format import columns
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import ColumnReader, ColumnWriter
from tacitrec_shared.scorers import outputs, sequence, term_matrix, vocabulary
from tacitrec_shared.scorers.term_index import TermIndex
from tacitrec_shared.scorers.words import ItemTerms, item_terms

NOW = datetime(2030, 1, 1, tzinfo=UTC)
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
    monkeypatch.setattr(term_matrix, "BLOCK", 16)
    monkeypatch.setattr(term_matrix, "SHORT", 5)
    monkeypatch.setattr(vocabulary, "_CACHE_BITS", 4)
    rng, ids = random.Random(seed), [f"i{number}" for number in range(150)]
    catalog = packed(random_catalog(rng, ids[:60], seed % 3 == 1))
    if seed % 2:
        catalog = catalog.with_rows(packed(random_catalog(rng, ids[:3] + ids[50:], seed % 3 == 2)))
    terms, index = item_terms(catalog), TermIndex(ItemTerms(catalog), 21)
    holders = Counter(term for each in terms for term in each)
    names = sorted(holders, key=lambda term: (-holders[term], term))
    rarity = [math.log(1 + len(terms) / holders[name]) for name in names]
    vectors = np.array([[name in each for name in names] for each in terms]) * rarity
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)

    rows, numbers = np.arange(len(terms)), index.find(names)
    assert len(set(numbers.tolist()) - {-1}) == len(names)
    assert index.find(["unheard", " unheard"]).tolist() == [-1, -1]
    assert np.allclose(index.cosines(rows, rows), vectors @ vectors.T, atol=1e-6)
    assert np.allclose(index.table(terms, 25), vectors[:, :25], atol=1e-6)
    blend, values = index.blend(rows[:9], np.ones(9), [(terms[9], 1.0)]), np.arange(7.0)
    total = vectors[:10].sum(axis=0)
    match = vectors[21:] @ total / np.linalg.norm(total)
    assert np.allclose(index.match(blend), match, atol=1e-6)
    assert np.allclose(
        index.match_both(blend, numbers[:7], values), [match, vectors[21:, :7] @ values], atol=1e-5
    )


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


@pytest.fixture(params=["sequence", "metacf"])
def contents(request):
    released = ROOT / "tests/released/format-1/model.bundle"
    return (world_bundle() if request.param == "sequence" else Bundle.load(released))._contents


def histories(contents, count):
    """Of items that share a tag, as a person's do."""
    rng, catalog = random.Random(0), contents.catalog
    for _ in range(count):
        tags = set(rng.choice(catalog.tags)[:1])
        ids = [each for each, own in zip(catalog.ids, catalog.tags, strict=True) if tags <= set(own)]
        chosen = rng.choices(ids, k=rng.choice([1, 3, 10, 30]))
        yield [Event(each, "like", time=NOW - timedelta(days=age)) for age, each in enumerate(chosen)]


def test_scores_are_the_same_without_tables_of_floats(contents, monkeypatch):
    added = contents.catalog.take(np.arange(0, 200, 3))
    catalog = contents.catalog.with_rows(replace(added, ids=[f"new {each}" for each in added.ids]))
    bundle = Bundle("updated", replace(contents, catalog=catalog))
    asked = [[*each, Event(catalog.ids[-2], "like")] for each in histories(contents, 5)]
    expected = [Ranker(bundle).scores(history, now=NOW) for history in asked]
    monkeypatch.setattr(outputs, "MOST_FLOATS", 0)
    monkeypatch.setattr(outputs, "ROWS", 37)
    monkeypatch.setattr(sequence, "SMALL", 10)
    assert np.allclose([Ranker(bundle).scores(history, now=NOW) for history in asked], expected, atol=1e-4)


@pytest.mark.parametrize("again", [False, True])
def test_pruning_keeps_the_top_ten_of_trained_vectors(contents, again, monkeypatch):
    ranker, asked, scored = Ranker(as_bundle(contents)), list(histories(contents, 100)), []

    def pages():
        found = (ranker.recommend(history, mode="accurate", now=NOW, again=again) for history in asked)
        return [{item.item_id: item.score for item in page} for page in found]

    def at(self, user, rows, whole=outputs.Outputs.at):
        scored.append(len(set(rows.tolist())))
        return whole(self, user, rows)

    expected = pages()
    monkeypatch.setattr(outputs, "LEAST_PRUNED", 0)
    monkeypatch.setattr(outputs, "TRIED", 80)
    monkeypatch.setattr(outputs, "STRIDE", 4)
    monkeypatch.setattr(outputs.Outputs, "at", at)
    pruned = pages()
    assert len(scored) == 2 * len(asked) and np.mean(scored[1::2]) < 0.7 * contents.learned
    kept = [
        ours.get(item_id) == pytest.approx(score, abs=1e-4)
        for ours, theirs in zip(pruned, expected, strict=True)
        for item_id, score in theirs.items()
    ]
    assert np.mean(kept) >= 0.99
    few = contents.catalog.ids[-12:]
    assert len(ranker.recommend([], mode="accurate", now=NOW, candidates=few)) == 10
