"""What does a long history cost a page?

    python benchmarks/history.py BUNDLE

Times `Recommender.recommend`, with every field read, for 100 and for 10,000 stored events. They fall at
random within half of the catalog, one an hour, and each tenth came from a click on a page that was otherwise
ignored, up to the number of pages that a store keeps. An adaptive page's cost also depends on how many
rankers take part, so "balanced" is timed too.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from tacitrec import Bundle, Recommender
from tacitrec._store.mirror import MAX_IMPRESSIONS
from tacitrec_server.console.text import table

SIZES = (100, 10_000)
ROUNDS = 41


def fill(rec: Recommender, size: int, rng: np.random.Generator) -> None:
    clicks, now, item_ids = min(size // 10, MAX_IMPRESSIONS), datetime.now(UTC), rec.bundle.item_ids[::2]
    events = [
        {
            "item_id": item_ids[rng.integers(len(item_ids))],
            "action": "click",
            "rating": int(rng.integers(1, 6)) if rec.bundle.card.get("feedback") == "stars" else None,
            "time": (now - timedelta(hours=age)).isoformat(),
        }
        for age in range(size - clicks, 0, -1)
    ]
    rec.import_history(json.dumps({"format": "tacitrec history", "version": 1, "events": events}))
    for seed in range(clicks):
        page = rec.recommend(seed=seed)
        rec.shown(page)
        rec.record(page[int(rng.integers(len(page)))].item_id, page=page)


def read_page(rec: Recommender, seed: int, mode: str | None = None) -> list[tuple[str, float, str]]:
    return [(item.title, item.uncertainty, item.reason.text) for item in rec.recommend(mode=mode, seed=seed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    bundle = Bundle.load(parser.parse_args().bundle)
    times: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))

    def timed(name: str, size: int, call: Callable[[], object]) -> None:
        start = time.process_time()
        call()
        times[name][size].append(1000 * (time.process_time() - start))

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def start(size: int) -> Recommender:
            return stack.enter_context(Recommender(folder, fallback_bundle=bundle, profile=str(size)))

        recs = {size: start(size) for size in SIZES}
        for size, rec in recs.items():
            fill(rec, size, np.random.default_rng(0))
        for seed in range(ROUNDS):  # the sizes take turns, so that both meet the same load
            for size, rec in recs.items():
                page = rec.recommend(seed=seed)
                timed("recommend", size, partial(read_page, rec, seed))
                timed("shown", size, partial(rec.shown, page))
                timed("record", size, partial(rec.record, page[1].item_id, page=page))
                timed("recommend after a record", size, partial(read_page, rec, seed))
                rec.record(page[2].item_id)
                timed("balanced after a record", size, partial(read_page, rec, seed, "balanced"))
        for size in SIZES * 3:
            timed("open and first page", size, partial(lambda size: start(size).recommend(), size))
            timed("forget", size, partial(recs[size].forget, recs[size].history()[0].item_id))
    rows = []
    for name, by_size in times.items():
        short, long = (statistics.median(by_size[size]) for size in SIZES)
        rows.append([name, f"{short:.2f}", f"{long:.2f}", f"{long / short:.2f}"])
    print(table(["Median ms of CPU", *(f"{size:,} events" for size in SIZES), "ratio"], rows))


if __name__ == "__main__":
    main()
