"""Do `ask` and `discover` teach the model more than the obvious alternatives?

    python benchmarks/exploration.py ml-1m/ratings.dat [--seed N] [--clicks]

The users who are not simulated contribute.
Each simulated one can answer about one half of what they rated, and skips any
other question. Their answers are the history, and the figure is the nDCG@10 of the `accurate` page on the
likes in the other half. That page leaves out all that is answerable, so no strategy uses up the good items.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tacitrec import Event, Ranker
from tacitrec_server.console.text import say, table
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.evaluation.devices import as_bundle
from tacitrec_server.evaluation.devices import history as recorded
from tacitrec_server.evaluation.splits import by_user
from tacitrec_server.training import Dataset, train
from tacitrec_shared.format.catalog import Catalog

ANSWERS = 10
DISCOUNT = 1 / np.log2(np.arange(2, 12))
Person = tuple[list[Event], set[str]]  # what they can answer, and their other likes
PAGES, PAGE, EXPLORING = 5, 10, 3
START = 3  # events that a browsing user begins with
Show = Callable[[list[Event], list[str]], list[str]]  # from the history and what was shown before


def questioned(show: Show, known: list[Event], most_questions: int) -> tuple[list[Event], int]:
    """The answers, and how many questions they took. A skip moves on to the next of the same page."""
    can = {event.item_id: event for event in known}
    history: list[Event] = []
    shown: list[str] = []
    while len(history) < ANSWERS and (page := show(history, shown)[: most_questions - len(shown)]):
        for item_id in page:
            shown.append(item_id)
            if item_id in can:
                history.append(can[item_id])
                break
    return history, len(shown)


def browsed(show: Show, known: list[Event]) -> tuple[list[Event], int]:
    can = {event.item_id: event for event in known}
    history, shown = known[:START], [event.item_id for event in known[:START]]
    for _ in range(PAGES):
        page = show(history, shown)
        shown += page
        history += [can[item_id] for item_id in page if item_id in can]
    return history, PAGES * PAGE


def ndcg(ranker: Ranker, history: list[Event], person: Person) -> float:
    known, likes = person
    page = ranker.recommend(history, PAGE, mode="accurate", exclude=[event.item_id for event in known])
    gain = sum(worth for worth, item in zip(DISCOUNT, page, strict=False) if item.item_id in likes)
    return float(gain / DISCOUNT[: len(likes)].sum())


def compare(
    title: str,
    ranker: Ranker,
    people: list[Person],
    run: Callable[[Show, list[Event]], tuple[list[Event], int]],
    strategies: dict[str, Show],
) -> None:
    """The first strategy is ours. Each difference is paired, with a 95% interval."""
    rows, ours = [], None
    for name, show in strategies.items():
        outcomes = [run(show, known) for known, _ in people]
        scores = np.array([ndcg(ranker, got[0], each) for got, each in zip(outcomes, people, strict=True)])
        ours = scores if ours is None else ours
        lead, answers, shown = ours - scores, *np.mean([(len(got), count) for got, count in outcomes], axis=0)
        margin = f"{lead.mean():+.4f} ± {1.96 * lead.std() / len(lead) ** 0.5:.4f}" if rows else ""
        rows.append((name, f"{shown:.1f}", f"{answers:.1f}", f"{scores.mean():.4f}", margin))
    print(table((title, "shown", "history", "nDCG@10", "the first's lead"), rows), end="\n\n", flush=True)


def simulate(ranker: Ranker, people: list[Person], rng: np.random.Generator) -> None:
    ids = ranker.bundle.item_ids

    def mode(name: str, k: int = PAGE) -> Show:
        return lambda history, shown: [
            i.item_id for i in ranker.recommend(history, k, mode=name, exclude=shown)
        ]

    def ask(history: list[Event], shown: list[str]) -> list[str]:
        return [item.item_id for item in ranker.ask(history, 5, exclude=shown)]

    def most_rated(history: list[Event], shown: list[str]) -> list[str]:
        return list(ids[len(shown) : len(shown) + PAGE])

    def at_random(pool: Show) -> Show:
        def show(history: list[Event], shown: list[str]) -> list[str]:
            page = mode("balanced", PAGE - EXPLORING)(history, shown)
            rest = pool(history, shown + page)
            return page + [rest[at] for at in rng.choice(len(rest), EXPLORING, replace=False)]

        return show

    asking = {"ask": ask, "most liked": mode("popular"), "most rated": most_rated}
    able = [person for person in people if len(person[0]) >= 2 * ANSWERS]
    compare("ten answers", ranker, able, lambda show, known: questioned(show, known, 300), asking)
    compare("ten questions", ranker, people, lambda show, known: questioned(show, known, ANSWERS), asking)
    browsing = {
        "discover": mode("discover"),
        "3 at random": at_random(lambda _, shown: sorted(set(ids).difference(shown))),
        "3 at random of the top 100": at_random(mode("accurate", 100)),
        "balanced": mode("balanced"),
    }
    compare("five pages", ranker, people, browsed, browsing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    parser.add_argument("--clicks", action="store_true", help="ignore the ratings")
    parser.add_argument("--users", type=int, default=500, help="to simulate, at the most")
    args = parser.parse_args()

    events = read_events(args.events, ReadOptions(kind="clicks" if args.clicks else None))
    rng = np.random.default_rng(args.seed)
    split, ids = by_user(events, 0.5, args.users, rng), events.item_ids
    people = [
        (recorded(events, case.given), {ids[item] for item in likes})
        for case, likes in zip(split.cases, split.likes["every"], strict=True)
        if len(likes)
    ]
    simulate(Ranker(as_bundle(train(Dataset(split.training, Catalog.of_ids(ids)), None, say))), people, rng)


if __name__ == "__main__":
    main()
