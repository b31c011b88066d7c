"""Do people with a niche get more than the bestsellers, and are `similar`'s items really alike?

    python benchmarks/taste.py EVENTS ITEMS [--epsilon E|off] [--seed N]

The log is read as who had what, with no ratings or times. Three quarters of its users contribute. Each ratio
is to the best of three item-to-item cosines over those contributors, which have no privacy.

niche        Each other user likes five of their items from outside the most popular 3%. The figure is the
             default page's nDCG@10 on their other items, each worth 1 / √popularity (Steck, 2011).
similar      The share of `similar`'s ten that are among the item's 20 nearest by the other users' cosine.
shared tags  The mean Jaccard index of an item's tags with those of its ten.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.sparse import csr_array

from tacitrec import Bundle, Page, Ranker, Recommender
from tacitrec_server.console.text import table
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.read_events import read_events
from tacitrec_shared.arrays import Floats, Ints

K, LIKES, CASES = 10, 5, 500
BESTSELLERS, LEAST_FANS, NEAREST = 0.03, 8, 20
COSINES = (0, 0.5), (10, 0.5), (5, 0.25)  # Each has a shrinkage, and the power of the second item's count.


def cosines(had: csr_array, shrinkage: float, power: float) -> Floats:
    counts = had.sum(axis=0)
    together = (had.T @ had).toarray() - np.diag(counts)
    return together / (counts[:, None] ** (1 - power) * counts**power + shrinkage + 1e-9)


def highest(scores: Floats, count: int = K) -> Ints:
    return np.argsort(-scores, kind="stable")[:count]


def trained(had: csr_array, ids: list[str], items: Path, flags: list[str]) -> Bundle:
    with TemporaryDirectory() as work:
        events, bundle = Path(work, "events.csv"), Path(work, "model.bundle")
        events.write_bytes(
            csv_bytes(["user", "item"], ((u, ids[i]) for u, i in np.transpose(had.nonzero()).tolist()))
        )
        command = Path(sys.executable).with_name("tacitrec")
        subprocess.run(
            [command, "train", events, "--items", items, "--out", bundle, *flags],
            check=True,
            stdout=sys.stderr,
        )
        return Bundle.load(bundle)


def measure(
    bundle: Bundle, ids: list[str], known: csr_array, others: csr_array, rng: np.random.Generator
) -> list[list[str]]:
    """The rows of the table. `known` and `others` say who had what, `(users, items)`."""
    column, counts = {item_id: n for n, item_id in enumerate(ids)}, known.sum(axis=0)
    rivals, ranker = [cosines(known, *each) for each in COSINES], Ranker(bundle)
    famous = counts >= np.quantile(counts, 1 - BESTSELLERS)

    def columns(page: Page) -> Ints:
        return np.array([column.get(item.item_id, -1) for item in page])

    def niche(own: Ints) -> list[float]:
        liked = rng.choice(own[~famous[own]], LIKES, replace=False)
        worth, unseen = np.zeros(len(ids) + 1), ~np.isin(np.arange(len(ids)), liked)
        worth[own] = unseen[own] / np.sqrt(np.maximum(counts[own], 5))
        with TemporaryDirectory() as folder, Recommender(folder, fallback_bundle=bundle) as rec:
            for each in liked:
                rec.record(ids[each], "like")
            ours = columns(rec.recommend(K, seed=int(own.sum())))
        pages = [ours, *(highest(np.where(unseen, rival[liked].sum(axis=0), -1)) for rival in rivals)]
        discount = 1 / np.log2(np.arange(K) + 2)
        return [worth[page] @ discount / (worth[highest(worth)] @ discount) for page in pages]

    def row(name: str, by_case: list[list[float]]) -> list[str]:
        ours, *theirs = np.mean(by_case, axis=0)
        return [name, f"{ours:.3f}", f"{max(theirs):.3f}", f"{ours / max(theirs):.2f}"]

    asked = rng.permutation(np.flatnonzero(others.sum(axis=0) >= LEAST_FANS))[:CASES]
    truth = cosines(others, 0, 0.5)
    pages = {n: [columns(ranker.similar(ids[n], K)), *(highest(rival[n]) for rival in rivals)] for n in asked}

    def of_similar(name: str, figure: Callable[[int, Ints], float]) -> list[str]:
        return row(name, [[figure(n, page) for page in pages[n]] for n in asked])

    people = [
        own for own in np.split(others.indices, others.indptr[1:-1]) if (~famous[own]).sum() >= 2 * LIKES
    ]
    rows = [row("niche", list(map(niche, people[:CASES])))]
    rows.append(of_similar("similar", lambda n, page: np.isin(page, highest(truth[n], NEAREST)).mean()))
    tags = [set(item.tags if (item := bundle.item(each)) else ()) for each in ids] + [set()]
    if any(tags):
        rows.append(
            of_similar(
                "shared tags",
                lambda n, page: np.mean(
                    [len(tags[n] & tags[m]) / max(len(tags[n] | tags[m]), 1) for m in page]
                ),
            )
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("items", type=Path)
    parser.add_argument("--epsilon", help="as for tacitrec train")
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    args = parser.parse_args()
    events, rng = read_events(args.events), np.random.default_rng(args.seed)
    had = csr_array((np.ones(len(events), np.float32), (events.user, events.item)))
    ids = list(events.item_ids)
    contributes = rng.random(had.shape[0]) < 0.75
    bundle = trained(had[contributes], ids, args.items, ["--epsilon", args.epsilon] if args.epsilon else [])
    rows = measure(bundle, ids, had[contributes], had[~contributes], rng)
    print(table(["measure", "tacitrec", "best cosine", "ratio"], rows))


if __name__ == "__main__":
    main()
