"""Does the default page beat each single mode, when a timed log is replayed with simulated clicks?

    python benchmarks/replay.py events.csv [--items items.csv] [--repeats] [--bundle FILE]

The log has the columns user, item and time, in seconds. Two thirds of the users contribute their events from
the log's earliest 70%, and a bundle is trained on those. Each other user has a real `Recommender`, which
holds their past and lives through their later visits. A visit is the events that share a time: a basket.

At each visit the user sees three pages, and looks at position x with the chance 1 / x. They then click 90% of
what the visit holds, and 2% of the rest. Later pages exclude what was clicked. The rest of the visit is
recorded after the last page. A page's nDCG is for the visit's items that are not yet clicked.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path

import duckdb
import numpy as np

from multileaving import K, ids, ndcg, ratio
from tacitrec import Bundle, Recommender
from tacitrec_server.console.text import table
from tacitrec_server.data.csv_output import csv_bytes

PAGES, PAGE_SECONDS = 3, 30
PAST, DEVICES = 0.7, 1 / 3
CLICK_WANTED, CLICK_OTHER = 0.9, 0.02
SINGLE_MODES = ("accurate", "balanced", "discover", "accounts", "trending")

Row = tuple[str, str, int]  # user, item and time


@dataclass(frozen=True)
class Method:
    """`credits` passes the page with a click, and `fades` reports each page as shown."""

    mode: str
    credits: bool = True
    fades: bool = True


METHODS = {
    "adaptive": Method("adaptive"),
    "adaptive, with no credit": Method("adaptive", credits=False),
    "adaptive, with no fading": Method("adaptive", fades=False),
    **{mode: Method(mode) for mode in SINGLE_MODES},
}


class Device:
    def __init__(self, folder: Path, bundle: Bundle) -> None:
        self.now = datetime.fromtimestamp(0, UTC)
        self.rec = Recommender(folder, fallback_bundle=bundle, clock=lambda: self.now)

    def store(self, rows: Iterable[Row]) -> None:
        events = [
            {"item_id": item, "action": "click", "time": datetime.fromtimestamp(time, UTC).isoformat()}
            for _, item, time in rows
        ]
        self.rec.import_history(json.dumps({"format": "tacitrec history", "version": 1, "events": events}))

    def visit(self, method: Method, rows: list[Row], luck: np.random.Generator) -> Iterator[float]:
        """The nDCG of each page, and 0 once nothing more is wanted."""
        wanted, clicked = {item for _, item, _ in rows}, list[str]()
        for number in range(PAGES):
            self.now = datetime.fromtimestamp(rows[0][2], UTC) - timedelta(
                seconds=PAGE_SECONDS * (PAGES - number)
            )
            seed, draws = int(luck.integers(2**32)), luck.random(K)
            page = self.rec.recommend(K, mode=method.mode, exclude=clicked, seed=seed)
            yield ndcg(ids(page), wanted.difference(clicked))
            if method.fades:
                self.rec.shown(page)
            for place, item_id in enumerate(ids(page)):
                if draws[place] < (CLICK_WANTED if item_id in wanted else CLICK_OTHER) / (place + 1):
                    self.rec.record(item_id, page=page if method.credits else None)
                    clicked.append(item_id)
        self.store(row for row in rows if row[1] not in clicked)

    def live(self, method: Method, rows: list[Row], cut: float, number: int) -> np.ndarray:
        """The number of visits, and the summed nDCG of their first pages and of all their pages."""
        self.now, luck = datetime.fromtimestamp(cut, UTC), np.random.default_rng(number)
        # A reset would keep out the next person's events of the same times, so the store is deleted.
        self.rec._store.close()
        shutil.rmtree(self.rec._store.folder, ignore_errors=True)
        self.store(row for row in rows if row[2] < cut)
        visits = groupby((row for row in rows if row[2] >= cut), lambda row: row[2])
        gains = np.array([list(self.visit(method, list(visit), luck)) for _, visit in visits])
        return np.array([len(gains), gains[:, 0].sum(), gains.mean(axis=1).sum()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("--items", type=Path)
    parser.add_argument("--repeats", action="store_true", help="let an item come again, as in a shop")
    parser.add_argument("--bundle", type=Path, help="keeps the bundle between runs with the same seed")
    parser.add_argument("--seed", type=int, default=1, help="of the split")
    parser.add_argument("--users", type=int, default=400, help="how many to replay")
    args = parser.parse_args()

    log = duckdb.read_csv(str(args.events), dtype={"user": "text", "item": "text"})
    rows: list[Row] = log.select('"user", item, time').order('"user", time, item').fetchall()
    cut, rng = float(np.quantile([time for _, _, time in rows], PAST)), np.random.default_rng(args.seed)
    users = [list(own) for _, own in groupby(rows, lambda row: row[0])]
    users = [users[index] for index in rng.permutation(len(users))]
    devices = int(DEVICES * len(users))
    replayed = [own for own in users[:devices] if own[-1][2] >= cut][: args.users]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        if not (path := args.bundle or work / "model.bundle").exists():
            past = (row for own in users[devices:] for row in own if row[2] < cut)
            (work / "events.csv").write_bytes(csv_bytes(["user", "item", "time"], past))
            (work / "settings.toml").write_text("repeat_after_days = 0\n" * args.repeats)
            command = ["train", work / "events.csv", "--out", path, "--config", work / "settings.toml"]
            command += ["--items", args.items] if args.items else []
            subprocess.run([sys.executable, "-m", "tacitrec_server", *map(str, command)], check=True)
        device = Device(work / "device", Bundle.load(path))
        with device.rec:
            found = {
                name: np.array([device.live(method, own, cut, n) for n, own in enumerate(replayed)]).T
                for name, method in METHODS.items()
            }
    visits, *ours = found["adaptive"]
    print(f"{len(replayed)} users, {visits.sum():.0f} visits")
    lines = [
        [
            name,
            *(
                cell
                for a, b in zip(ours, theirs, strict=True)
                for cell in (f"{b.sum() / visits.sum():.4f}", ratio(a, b))
            ),
        ]
        for name, (_, *theirs) in found.items()
    ]
    print(table([f"nDCG@{K}", "first page", "adaptive / this", "all pages", "adaptive / this"], lines))


if __name__ == "__main__":
    main()
