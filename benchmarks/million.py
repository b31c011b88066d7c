"""What does a catalog of any size cost a device: opening it, memory, and a page?

    python benchmarks/million.py BUNDLE... --out build/million [--items 5000 1000000]

Each trained BUNDLE is stretched to that many items in three ways: with all of them learned, with a tenth
learned and the rest rare, and with all but its own added by a catalog update. As in private training, at
most 12,000 have vectors. Every item has an id, a title of six or seven words, up to three tags, a price and
a brand. The files are kept in the folder and used again.

The history starts with 50 likes. Each timed page follows one more, has every field read, and takes turns
with `implicit`'s ALS fold-in (64 factors). Times are of CPU, on one core. Linux only.
"""

import os

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from tacitrec import Recommender, Updater
from tacitrec_server import release
from tacitrec_server.console.text import table
from tacitrec_server.training.taste import MOST_REACH
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents, read_contents
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.words import MARK

SHAPES = ("learned", "rare", "added")
EVENTS, PAGES, WORDS = 50, 41, 100_000
FIRST_PAGES = """
import re, sys, time
from tacitrec import Recommender
start = time.process_time()
with Recommender(sys.argv[1]) as rec:
    for seed in range(10):
        [(item.title, item.reason, item.uncertainty) for item in rec.recommend(seed=seed)]
        peak = re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0]
        print(time.process_time() - start, int(peak) * 1024 / 1e6)
"""


@cache
def generate(items: int, terms: tuple[str, ...]) -> Catalog:
    """The commonest words and tags are those in `terms`. A fifth of the titles end in a code of their own."""
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz" * 20 + "é"))
    made_up = ["".join(rng.choice(letters, size)) for size in rng.integers(3, 11, WORDS)]
    words = [term.strip().title() for term in terms if term.startswith(MARK)] + made_up
    names = [term for term in terms if not term.startswith(MARK)] + made_up

    def drawn(among: int, each: int) -> list[list[int]]:
        """By Zipf's law."""
        return list((5 * (among / 5 + 1) ** rng.random((items, each)) - 5).astype(int).tolist())

    ids = [f"SKU-{number:08}" for number in rng.permutation(3 * items)[:items].tolist()]
    titles = [" ".join([words[word] for word in title]) for title in drawn(WORDS, 6)]
    titles[::5] = [f"{title}, X{number}" for number, title in enumerate(titles[::5])]
    tags = [tuple(names[tag] for tag in sorted(set(each))) for each in drawn(100, 3)]
    prices, brands = rng.lognormal(3, 1, items).round(2).tolist(), [words[each] for (each,) in drawn(500, 1)]
    return Catalog(ids, titles, tags, [None] * items, {"price": prices, "brand": brands})


def stretched(contents: Contents, catalog: Catalog, learned: int) -> Contents:
    old = contents.tables
    source = np.arange(learned) * contents.learned // learned
    rows = source[:: max(learned // MOST_REACH, 1)][:MOST_REACH] % len(old["vectors"].stored)
    tables = {name: replace(old[name], stored=old[name].stored[rows]) for name in ("vectors", "contexts")}
    tables["popularity"] = Table.half(contents.popularity[source] * contents.learned / learned)
    tables["quality"] = Table.quantized(np.pad(contents.quality[source], (0, len(catalog) - learned)))
    if trends := contents.trends:
        trends = replace(trends, counts=Table.half(trends.padded(len(contents.catalog))[source]))
    return replace(contents, catalog=catalog, learned=learned, tables={**old, **tables}, trends=trends)


def install(contents: Contents, items: int, shape: str, folder: Path) -> None:
    """As an update leaves it."""
    catalog = generate(items, tuple(contents.tags))
    if shape != "added":
        contents = stretched(contents, catalog, items if shape == "learned" else items // 10)
    with tempfile.TemporaryDirectory() as scratch:
        site, keys = Path(scratch, "site"), Path(scratch, "keys")
        root = release.init(site, keys)
        release.publish_contents(contents, site, keys)
        if shape == "added":
            release.update_catalog(site, keys, catalog.take(np.arange(items - len(contents.catalog))))
        Updater(folder, root).update(site)


def page_times(folder: Path) -> np.ndarray:
    """Median milliseconds for a default page and for `implicit`. The likes are drawn by popularity."""
    with Recommender(folder) as rec:
        rng, contents, times = np.random.default_rng(0), rec.bundle._contents, []
        ends, items = contents.popularity.cumsum(dtype=float), len(contents.catalog)
        liked = ends.searchsorted(rng.random(EVENTS + PAGES) * ends[-1])
        peer = AlternatingLeastSquares(64, 40, alpha=3)
        peer.item_factors = rng.standard_normal((items, 64), np.float32) / 10
        rec.reset()
        for number, row in enumerate(liked.tolist()):
            rec.record(contents.catalog.ids[row], "like")
            if number < EVENTS:
                continue
            rows = np.unique(liked[: number + 1])
            likes = csr_matrix((np.ones(len(rows), np.float32), rows, [0, len(rows)]), (1, items))
            start = time.thread_time()
            [(item.title, item.reason, item.uncertainty) for item in rec.recommend(seed=number)]
            between = time.thread_time()
            peer.recommend(0, likes, N=10, recalculate_user=True)
            times.append((between - start, time.thread_time() - between))
    return 1000 * np.median(times, axis=0)


def figures(folder: Path) -> list[str]:
    ours, theirs = page_times(folder)
    printed = subprocess.check_output([sys.executable, "-c", FIRST_PAGES, folder])
    (seconds, _), *_, (_, peak) = np.array(printed.split(), float).reshape(-1, 2)
    return [f"{ours:.1f}", f"{ours / theirs:.2f}", f"{seconds:.2f}", f"{peak:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundles", type=Path, nargs="+", metavar="BUNDLE")
    parser.add_argument("--items", type=int, nargs="+", default=[5000, 1_000_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--out", type=Path, metavar="DIR", default=Path("build/million"))
    args = parser.parse_args()
    rows = []
    for path in args.bundles:
        contents = read_contents(path)[1]
        for items in args.items:
            for shape in args.shapes:
                if not (folder := args.out / f"{path.stem}-{items}-{shape}").exists():
                    install(contents, items, shape, folder)
                rows.append([contents.scorer, f"{items:,}", shape, *figures(folder)])
    costs = ["a page: ms", "over implicit", "first page: s", "peak over ten pages: MB"]
    print(table(["scorer", "items", "most are", *costs], rows))


if __name__ == "__main__":
    main()
