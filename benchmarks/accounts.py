"""How good are the pages of the accounts, the panel, and lists imported from `implicit`?

    python benchmarks/accounts.py ml-1m/ratings.dat [--seed N] [--clicks]

Half of the users contribute. Each of the others keeps half of their events as a history, and the likes in
the other half are the answers. The figure is nDCG@10 over the whole catalog, through the real SDK.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tacitrec import Bundle, Event, Ranker
from tacitrec_server.accounts.export import BASE, HISTORIES, accounts_only, write_export
from tacitrec_server.accounts.lists import import_lists
from tacitrec_server.console.text import table
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.events import Events
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events

EXAMPLE = Path(__file__).parents[1] / "examples" / "implicit_accounts.py"
DISCOUNT = 1 / np.log2(np.arange(2, 12))
Person = tuple[list[Event], set[str]]  # a history, and the held-out likes


def write_events(events: Events, path: Path) -> None:
    columns: list[list[object]] = [events.user.tolist(), [events.item_ids[item] for item in events.item]]
    columns += [events.rating.tolist()] * events.stars
    path.write_bytes(csv_bytes(["user", "item", "rating"][: len(columns)], zip(*columns, strict=True)))


def halve(events: Events, rng: np.random.Generator) -> list[Person]:
    people, liked = [], events.liked
    ids = [events.item_ids[item] for item in events.item]
    for rows in np.split(np.arange(len(events)), np.cumsum(events.per_user())[:-1]):
        hidden, kept = np.array_split(rng.permutation(rows), 2)
        history = [
            Event(ids[row], rating=float(events.rating[row]) if events.stars else None) for row in kept
        ]
        if answers := {ids[row] for row in hidden if liked[row]}:
            people.append((history, answers))
    return people


def ndcg(ranker: Ranker, people: list[Person], mode: str, personal: bool) -> float:
    total = 0.0
    for history, answers in people:
        seen = [event.item_id for event in history]
        page = ranker.recommend(history if personal else [], len(DISCOUNT), mode=mode, exclude=seen, seed=0)
        gain = sum(worth for worth, item in zip(DISCOUNT, page, strict=False) if item.item_id in answers)
        total += gain / DISCOUNT[: len(answers)].sum()
    return total / len(people)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    parser.add_argument("--clicks", action="store_true", help="ignore the ratings")
    args = parser.parse_args()

    events = read_events(args.events, ReadOptions(kind="clicks" if args.clicks else None))
    rng = np.random.default_rng(args.seed)
    contributes = rng.permutation(len(events.user_ids)) % 2 == 0
    people = halve(events.of_users(~contributes), rng)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        shared, lists = work / "events.csv", work / "lists.csv"
        write_events(events.of_users(contributes), shared)
        start = time.process_time()
        write_export(accounts_only(read_events(shared)), work)
        print(f"Exported in {time.process_time() - start:.1f} s of CPU", file=sys.stderr)
        subprocess.run([sys.executable, EXAMPLE, shared, work / HISTORIES, lists], check=True)
        import_lists(work, lists, work / "imported.bundle")
        import_lists(work, lists, work / "as-listed.bundle", as_listed=True)
        own, imported, as_listed = (
            Ranker(Bundle.load(work / file)) for file in (BASE, "imported.bundle", "as-listed.bundle")
        )
    runs = {
        "popular": (own, "popular", False),
        "accounts, our own averages": (own, "accounts", True),
        "accounts, imported from implicit": (imported, "accounts", True),
        "the same, --as-listed": (as_listed, "accounts", True),
        "panel, method 1": (own, "panel", False),
        "panel, method 2": (own, "panel", True),
    }
    figures = {
        label: ndcg(ranker, people, mode, personal)
        for label, (ranker, mode, personal) in runs.items()
        if mode in ranker.bundle.modes
    }
    rows = [
        (label, f"{value:.3f}", f"{value / figures['popular'] - 1:+.0%}") for label, value in figures.items()
    ]
    print(table(("pages", "nDCG@10", "over popular"), rows))


if __name__ == "__main__":
    main()
