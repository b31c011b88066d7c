"""What does the SDK cost a device: time for a page, start-up, memory and bytes?

    python benchmarks/device.py BUNDLE...

Everything runs on one core. Each page is for a new history of 50 events, drawn by popularity, in turn with
`implicit`'s compiled ALS fold-in (64 factors) on a catalog of the same size. Times are medians.
"""

import os

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from tacitrec import Bundle, Event, Ranker
from tacitrec_server.console.text import table
from tacitrec_shared.format.contents import read_contents

EVENTS, PAGES, STARTS = 50, 400, 7
RESIDENT = "int(next(line for line in open('/proc/self/status') if line.startswith('VmHWM')).split()[1])"
FIRST_PAGE = """
import sys
from tacitrec import Recommender
with Recommender(sys.argv[1], fallback_bundle=sys.argv[2]) as rec:
    [item.title for item in rec.recommend(10)]
"""
EVERY_MODE = """
import sys
from tacitrec import Recommender
with Recommender(sys.argv[1], fallback_bundle=sys.argv[2]) as rec:
    for item_id in rec.bundle.item_ids[:500:10]:
        rec.record(item_id, "like")
    for mode in rec.modes:
        [(item.reason, item.uncertainty) for item in rec.recommend(10, mode=mode)]
"""


def page_times(path: Path) -> dict[str, float]:
    bundle, rng = Bundle.load(path), np.random.default_rng(0)
    ids, stars = bundle.item_ids, bundle.card.get("feedback") == "stars"
    popularity = np.array([bundle.item(item_id).popularity for item_id in ids]) + 1e-9
    peer = AlternatingLeastSquares(64, 40, alpha=3)
    peer.item_factors = rng.normal(0, 0.1, (len(ids), 64)).astype(np.float32)
    numpy, onnx = Ranker(bundle), Ranker(bundle, "onnxruntime")
    runs = {
        "accurate": (numpy, "accurate"),
        "balanced": (numpy, "balanced"),
        "accurate, onnxruntime": (onnx, "accurate"),
    }
    draws = [
        rng.choice(len(ids), EVENTS, replace=False, p=popularity / popularity.sum()) for _ in range(PAGES)
    ]
    figures = {}
    for name, (ranker, mode) in runs.items():
        times = []
        for rows in draws:
            ratings = rng.choice([1, 2, 3, 4, 5], EVENTS, p=[0.05, 0.1, 0.25, 0.35, 0.25])
            history = [
                Event(ids[row], rating=r if stars else None) for row, r in zip(rows, ratings, strict=True)
            ]
            liked = np.sort(rows[ratings >= 4] if stars else rows)
            likes = csr_matrix((np.ones(len(liked), np.float32), liked, [0, len(liked)]), (1, len(ids)))
            start = time.thread_time()
            peer.recommend(0, likes, N=10, recalculate_user=True)
            between = time.thread_time()
            [item.item_id for item in ranker.recommend(history, 10, mode=mode)]
            times.append((between - start, time.thread_time() - between))
        theirs, ours = np.median(times, axis=0)
        figures |= {f"{name}: ms": ours * 1e3, f"{name}: ratio to implicit": ours / theirs}
    return figures


def process_costs(path: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:

        def run(code: str) -> tuple[float, str]:
            start = time.perf_counter()
            printed = subprocess.check_output([sys.executable, "-c", code, folder, path], text=True)
            return time.perf_counter() - start, printed

        bare, used = (int(run(f"{code}\nprint({RESIDENT})")[1]) for code in ("import numpy", EVERY_MODE))
        times = [(run("import numpy")[0], run(FIRST_PAGE)[0]) for _ in range(STARTS)]
    numpy, first_page = np.median(times, axis=0)
    return {
        "process start to first page: ms": first_page * 1e3,
        "the same: ratio to importing numpy": first_page / numpy,
        "peak memory over numpy's: MB": (used - bare) * 1024 / 1e6,
    }


def sizes(path: Path) -> dict[str, float]:
    contents = read_contents(path)[1]
    count = len(contents.catalog)
    untitled = replace(contents, catalog=replace(contents.catalog, titles=[""] * count))
    return {
        "thousands of items": count / 1000,
        "bundle: MB": path.stat().st_size / 1e6,
        "bytes an item, before titles": len(untitled.to_bytes()) / count,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundles", type=Path, nargs="+", metavar="BUNDLE")
    paths = parser.parse_args().bundles
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    columns = [sizes(path) | page_times(path) | process_costs(path) for path in paths]
    print(
        table(("", *map(str, paths)), [(name, *(f"{c[name]:.2f}" for c in columns)) for name in columns[0]])
    )


if __name__ == "__main__":
    main()
