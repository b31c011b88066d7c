"""A small `channels` bundle with made-up tables, in which every channel counts and no noise is drawn."""

from dataclasses import replace

import numpy as np

from conformance.questions import NOW
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.groups import Group
from tacitrec_shared.format.settings import Settings
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import Trends
from tacitrec_shared.scorers.channels import CHANNELS, FEATURES, HAD_POPULARITY, TEXT
from tacitrec_shared.scorers.recency import DAY

TAGS = ["soup", "bread", "sweet", "spicy", "cold", "quick", "Café"]
WORDS = "red green small large winter summer onion plum barley lentil ginger walnut 1997 12 crème 豆腐汁"


def made_up(items: int = 100, learned: int = 70, placed: int = 50, rank: int = 6, links: int = 8) -> Contents:
    """Of the `learned` items, the first `placed` have vectors, and up to `links` links each."""
    rng = np.random.default_rng(0)
    catalog = Catalog(
        [f"item-{row}" for row in rng.permutation(items)],
        [" ".join(rng.choice(WORDS.split(), rng.integers(5))) for _ in range(items)],
        [tuple(rng.permutation(TAGS)[: rng.integers(4)].tolist()) for _ in range(items)],
        [None] * items,
    )
    popularity = 0.3 / np.arange(1, learned + 1) ** 0.8
    linked = [np.sort(rng.permutation(learned)[: 1 + row % links]) for row in range(placed - 1)]
    linked[1] = linked[1][:0]
    weights = rng.uniform(0.1, 0.9, CHANNELS)
    weights[TEXT] *= 3
    weights[HAD_POPULARITY] *= -1
    head = rng.normal(0, (0.4, 0.04, 0.1), (FEATURES, 3))
    head[0] = 0, 0.6, -1.5
    tables = {
        "popularity": Table.half(popularity),
        "quality": Table.quantized(rng.normal(size=items)),
        "constants": Table.exact(np.array([0.01, 1.5, 0.6, 0.1, 0.25, 0.9])),
        "contexts": Table.quantized(rng.normal(0, 0.6, (placed, rank))),
        "vectors": Table.quantized(rng.normal(0, 0.6, (placed, rank))),
        "link_starts": Table.indices(np.cumsum([0, *map(len, linked)])),
        "link_rows": Table.indices(np.concatenate(linked)),
        "link_values": Table.quantized(rng.exponential(size=sum(map(len, linked)))),
        "weights": Table.exact(weights),
        "head": Table.exact(head),
    }
    recent = rng.exponential(8, (items - 2, 3)) * (rng.random((items - 2, 1)) < 0.5)
    groups = [
        Group(f"Group {n}", 50 - n, rng.permutation(learned)[:20], np.linspace(1, 0.1, min(learned, 20)))
        for n in range(6)
    ]
    contents = Contents(
        catalog, Feedback("stars"), learned, "channels", tables, Settings(repeat_after_days=5)
    )
    return replace(
        contents, accounts=groups[:4], panel=groups[4:], trends=Trends(NOW, DAY, Table.half(recent))
    )
