"""What does a very large catalog cost a device: opening it, memory, and a page?

    python benchmarks/million.py BUNDLE... --out build/million [--items 100000 1000000]

Each trained BUNDLE is stretched to that many items in three ways: with all of them learned, with a tenth
learned and the rest rare, and with all but its own added by a catalog update. As in private training, at
most 12,000 have vectors. Every item has an id, a title of six or seven words, up to three tags, a price and
a brand. The files are kept in the folder and used again. Times are of CPU, on one core. Linux only.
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

from tacitrec import Bundle, Event, Ranker, Recommender, Updater
from tacitrec._updater import FOLDER
from tacitrec_server import release
from tacitrec_server.console.text import table
from tacitrec_server.training.taste import MOST_REACH
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents, read_contents
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.words import MARK

SHAPES = ("learned", "rare", "added")
EVENTS, PAGES, STARTS, WORDS = 50, 30, 2, 100_000
FIRST_PAGE = """
import re, sys, time
from tacitrec import Recommender
start = time.process_time()
with Recommender(sys.argv[1]) as rec:
    page = rec.recommend()
    [(item.title, item.reason, item.uncertainty) for item in page]
print(time.process_time() - start, re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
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
    """As an update leaves it, with a history of 50 likes."""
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
    with Recommender(folder) as rec:
        for row in liked_rows(rec.bundle, 1)[0].tolist():
            rec.record(rec.bundle._contents.catalog.ids[row], "like")


def liked_rows(bundle: Bundle, histories: int) -> list[np.ndarray]:
    """Drawn by popularity."""
    rng, ends = np.random.default_rng(0), bundle._contents.popularity.cumsum(dtype=float)
    return [np.unique(ends.searchsorted(rng.random(EVENTS) * ends[-1])) for _ in range(histories)]


def opening(folder: Path) -> tuple[float, float]:
    """The least seconds and megabytes, in new processes."""
    runs = [subprocess.check_output([sys.executable, "-c", FIRST_PAGE, folder]) for _ in range(STARTS)]
    seconds, kilobytes = np.array([run.split() for run in runs], float).min(axis=0)
    return seconds, kilobytes * 1024 / 1e6


def page_times(folder: Path) -> np.ndarray:
    """Median seconds for `implicit`, an `accurate` page and a default page."""
    with Recommender(folder) as rec:
        ranker, ids = Ranker(rec.bundle), rec.bundle._contents.catalog.ids
        peer = AlternatingLeastSquares(64, 40, alpha=3)
        peer.item_factors = np.random.default_rng(0).standard_normal((len(ids), 64), np.float32) / 10
        times = []
        for rows in liked_rows(rec.bundle, PAGES):
            history = [Event(ids[row], "like") for row in rows.tolist()]
            likes = csr_matrix((np.ones(len(rows), np.float32), rows, [0, len(rows)]), (1, len(ids)))
            marks = [time.thread_time()]
            peer.recommend(0, likes, N=10, recalculate_user=True)
            marks.append(time.thread_time())
            [item.item_id for item in ranker.recommend(history, mode="accurate")]
            times.append(np.diff([*marks, time.thread_time()]))
        default = []
        for seed in range(PAGES // 2):
            start = time.thread_time()
            [(item.title, item.reason, item.uncertainty) for item in rec.recommend(seed=seed)]
            default.append(time.thread_time() - start)
    return np.append(np.median(times, axis=0), np.median(default))


def figures(folder: Path) -> list[str]:
    seconds, megabytes = opening(folder)
    theirs, accurate, default = page_times(folder)
    return [
        f"{sum(path.stat().st_size for path in folder.glob(f'{FOLDER}/*.*')) / 1e6:.0f}",
        f"{seconds:.2f}",
        f"{megabytes:.0f}",
        *(f"{each:.2f}" for each in (accurate * 1e3, default * 1e3, default / theirs)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundles", type=Path, nargs="+", metavar="BUNDLE")
    parser.add_argument("--items", type=int, nargs="+", default=[100_000, 1_000_000])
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
    costs = ["files: MB", "first page: s", "peak: MB", "accurate: ms", "default: ms", "over implicit"]
    print(table(["scorer", "items", "most are", *costs], rows))


if __name__ == "__main__":
    main()
