"""What does a device learn from clicks on multileaved pages?

    python benchmarks/multileaving.py ml-1m/ratings.dat --items ml-1m/movies.dat [--bundle FILE]

Half of the users contribute, and a bundle is trained on them. Some of the others are simulated, each on a
real `Recommender` with default settings and an empty history. They look at position x with the chance 1 / x,
and then click 90% of what they like in the data and 5% of the rest. No item is shown to them twice.

Then comes Nitta and Kato's own experiment, in which a stored history is replayed as clicks.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse.linalg import svds
from scipy.spatial.distance import cdist

from tacitrec import Bundle, Event, Page, Ranker, Recommender
from tacitrec_server.accounts.medoids import faster_pam
from tacitrec_server.console.text import table
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.events import Events
from tacitrec_server.data.read_events import read_events
from tacitrec_shared.multileave import Comparison, credit, multileave, weighted_preferences
from tacitrec_shared.splitmix import Random

K = 10
PAGES = 20
CHECKPOINTS = (0, 5, 10, 20)
TOP = 100  # an account is as good as the share of this many of its items that the user likes
CLICK_LIKED, CLICK_OTHER = 0.9, 0.05
SINGLE_MODES = ("balanced", "discover", "accounts")
APP_RANKERS = ("at random", "the user's likes first")
PAPER_K, PAPER_RANK, PAPER_ACCOUNTS = 30, 20, 30  # the paper gives only the first

Results = dict[str, float]


@dataclass(frozen=True)
class Person:
    number: int
    ratings: dict[str, float]
    likes: frozenset[str]

    def clicks(self, shown: Sequence[str], page: int) -> set[int]:
        """Every method meets the same luck at the same page and position."""
        luck = np.random.default_rng([self.number, page]).random(len(shown))
        chances = [CLICK_LIKED if item in self.likes else CLICK_OTHER for item in shown]
        return {x for x, chance in enumerate(chances) if luck[x] < chance / (x + 1)}

    def seed(self, page: int) -> int:
        return self.number * 1000 + page


def ids(page: Page) -> list[str]:
    return [item.item_id for item in page]


def ndcg(shown: Sequence[str], likes: Iterable[str], k: int = K) -> float:
    wanted, discount = set(likes), 1 / np.log2(np.arange(2, k + 2))
    gain = sum(worth for worth, item in zip(discount, shown, strict=False) if item in wanted)
    return float(gain / discount[: len(wanted)].sum()) if wanted else 0.0


def unseen(ranking: Iterable[str], seen: Iterable[str], k: int) -> list[str]:
    left_out = set(seen)
    return [item for item in ranking if item not in left_out][:k]


def earned(rankings: Sequence[Sequence[str]], shown: Sequence[str], clicked: set[int]) -> list[float]:
    comparison = Comparison.of(rankings, shown)
    return credit(comparison.ranks, weighted_preferences(comparison, clicked))


def browse(person: Person, rec: Recommender, mode: str, before_page: Callable[[int], object]) -> float:
    """The mean nDCG of the pages that a Recommender shows."""
    seen: list[str] = []
    total = 0.0
    for number in range(PAGES):
        before_page(number)
        page = rec.recommend(K, mode=mode, exclude=seen, seed=person.seed(number))
        total += ndcg(ids(page), person.likes.difference(seen))
        for position in person.clicks(ids(page), number):
            rec.record(page[position].item_id, page=page)
        seen += ids(page)
    before_page(PAGES)
    return total / PAGES


def browse_alone(person: Person, rank: Callable[[list[Event], list[str], int], list[str]]) -> float:
    """The same for one ranker that has every page to itself, and learns from its own clicks."""
    history: list[Event] = []
    seen: list[str] = []
    total = 0.0
    for number in range(PAGES):
        shown = rank(history, seen, person.seed(number))
        total += ndcg(shown, person.likes.difference(seen))
        history += [Event(shown[position]) for position in person.clicks(shown, number)]
        seen += shown
    return total / PAGES


def find_account(person: Person, bundle: Bundle, folder: Path) -> Results:
    """How good the leading account is, and the best, at each checkpoint."""
    lists = [account.item_ids for account in bundle.accounts]
    worth = [len(person.likes.intersection(items[:TOP])) / TOP for items in lists]
    results = {"best": max(worth), "random": float(np.mean(worth))}
    with (
        Recommender(folder, fallback_bundle=bundle, profile="accounts") as rec,
        Recommender(folder, fallback_bundle=bundle, profile="no pages") as unaided,
    ):

        def note(pages: int) -> None:
            if pages in CHECKPOINTS:
                for event in rec.history()[len(unaided.history()) :]:
                    unaided.record(event.item_id)
                for name, device in (("ours", rec), ("history", unaided)):
                    results[f"{name} {pages}"] = worth[np.argmax(list(device.weights().accounts.values()))]

        results["pages"] = browse(person, rec, "accounts", note)
    totals, seen = np.zeros(len(lists)), list[str]()
    for number in range(PAGES + 1):
        results[f"paper {number}"] = float(np.mean(np.array(worth)[totals == totals.max()]))
        rankings = [unseen(items[: len(seen) + K], seen, K) for items in lists]
        shown = multileave(rankings, K, Random(person.seed(number)).below)
        totals += earned(rankings, shown, person.clicks(shown, number))
        seen += shown
    return results


def adapt(person: Person, ranker: Ranker, folder: Path) -> Results:
    """The nDCG of adaptive pages, of each of its rankers alone, and how the weights moved."""

    def in_mode(mode: str, history: list[Event], seen: list[str], seed: int) -> list[str]:
        return ids(ranker.recommend(history, K, mode=mode, exclude=seen, seed=seed))

    results = {mode: browse_alone(person, partial(in_mode, mode)) for mode in SINGLE_MODES}
    results["hindsight"] = max(results.values())
    for account in ranker.bundle.accounts:
        items = account.item_ids
        pages = [(items[start : start + K], items[:start]) for start in range(0, K * PAGES, K)]
        scores = [ndcg(shown, person.likes.difference(seen)) for shown, seen in pages]
        results[f"account {account.name}"] = float(np.mean(scores))
    with Recommender(folder, fallback_bundle=ranker.bundle, profile="adaptive") as rec:
        start = rec.weights().rankers
        results["adaptive"] = browse(person, rec, "adaptive", lambda _: None)
        end = rec.weights().rankers
    results["moved"] = sum(abs(end[name] - start[name]) for name in start) / 2
    results["new leader"] = max(end, key=end.__getitem__) != max(start, key=start.__getitem__)
    return results | {f"weight {name}": weight for name, weight in end.items()}


def with_app_ranker(person: Person, bundle: Bundle, folder: Path) -> Results:
    """The modes are about as good as each other, so add a ranker that is plainly worse, or plainly better."""
    rng = np.random.default_rng(person.number)
    shuffled = rng.permutation(bundle.item_ids).tolist()
    knowing = sorted(shuffled, key=lambda item: item not in person.likes)
    results = {}
    for name, ranking in zip(APP_RANKERS, (shuffled, knowing), strict=True):
        rankers = {name: lambda *_, ranking=ranking: ranking}
        with Recommender(folder, fallback_bundle=bundle, profile=name, rankers=rankers) as rec:

            def note(pages: int, name: str = name) -> None:
                if pages in CHECKPOINTS:
                    results[f"{name} {pages}"] = rec.weights().rankers[name]

            results[name] = browse(person, rec, "adaptive", note)
    return results


class Paper:
    """SVD of the contributors' ratings, and each medoid's predictions as an account's list."""

    def __init__(self, events: Events, seed: int) -> None:
        self.item_ids = np.array(events.item_ids)
        ratings = events.matrix(events.rating)
        factors: tuple[np.ndarray, ...] = svds(ratings, PAPER_RANK, random_state=seed)
        left, strengths, self.items = factors
        users = left * strengths
        medoids = faster_pam(cdist(users, users), PAPER_ACCOUNTS, np.random.default_rng(seed))
        self.lists = [self.ranked(users[medoid]) for medoid in medoids]

    def ranked(self, factors: np.ndarray) -> list[str]:
        return list(self.item_ids[np.argsort(-factors @ self.items, kind="stable")].tolist())

    def central(self, history: dict[str, float]) -> list[str]:
        row = np.array([history.get(item, 0.0) for item in self.item_ids.tolist()])
        return self.ranked(self.items @ row)

    def on_device(self, person: Person, liked: set[str]) -> list[str]:
        """Page through the multileaved lists, click what the history likes, and take the heaviest account."""
        totals, seen = np.zeros(len(self.lists)), list[str]()
        for number in range(PAGES):
            rankings = [unseen(items[: len(seen) + K], seen, K) for items in self.lists]
            shown = multileave(rankings, K, Random(person.seed(number)).below)
            totals += earned(rankings, shown, {x for x, item in enumerate(shown) if item in liked})
            seen += shown
        return self.lists[int(totals.argmax())]


def replay(person: Person, paper: Paper, ranker: Ranker) -> Results:
    """nDCG@30 of the likes in one half of a user's ratings, given the other half."""
    kept = np.random.default_rng(person.number).permutation(list(person.ratings))[::2].tolist()
    history = {item: person.ratings[item] for item in kept}
    events = [Event(item, rating=rating) for item, rating in history.items()]
    pages = {
        "Paper: central SVD": unseen(paper.central(history), kept, PAPER_K),
        "Paper: heaviest medoid": unseen(paper.on_device(person, set(kept) & person.likes), kept, PAPER_K),
        **{
            f"tacitrec: {mode}": ids(ranker.recommend(events, PAPER_K, mode=mode))
            for mode in ("popular", "accounts", "balanced")
        },
    }
    return {name: ndcg(page, person.likes.difference(kept), PAPER_K) for name, page in pages.items()}


def split(events: Events, seed: int) -> tuple[Events, list[Person]]:
    """The contributors' events, and the other users in a random order."""
    order = np.argsort(events.user_ids)[np.random.default_rng(seed).permutation(len(events.user_ids))]
    contributors, others = np.array_split(order, 2)
    starts, liked, people = np.cumsum([0, *events.per_user()]), events.liked, []
    for user in others.tolist():
        rows = range(starts[user], starts[user + 1])
        ratings = {events.item_ids[events.item[row]]: float(events.rating[row]) for row in rows}
        if likes := frozenset(item for item, row in zip(ratings, rows, strict=True) if liked[row]):
            people.append(Person(user, ratings, likes))
    return events.of_users(np.isin(np.arange(len(order)), contributors)), people


def train(events: Events, items: Path | None, folder: Path, out: Path) -> None:
    rows = zip(events.user.tolist(), np.array(events.item_ids)[events.item], events.rating, strict=True)
    (folder / "events.csv").write_bytes(csv_bytes(["user", "item", "rating"], rows))
    command = ["train", folder / "events.csv", "--out", out, *(["--items", items] if items else [])]
    subprocess.run([sys.executable, "-m", "tacitrec_server", *map(str, command)], check=True)


def gather(results: Iterable[Results]) -> dict[str, np.ndarray]:
    columns = defaultdict(list)
    for result in results:
        for name, value in result.items():
            columns[name].append(value)
    return {name: np.array(values, float) for name, values in columns.items()}


def ratio(part: np.ndarray, whole: np.ndarray) -> str:
    """The ratio of two means over users, with its 95% interval by the delta method."""
    value = part.mean() / whole.mean()
    return f"{value:.3f} ± {1.96 * (part - value * whole).std() / whole.mean() / len(part) ** 0.5:.3f}"


def report_accounts(found: dict[str, np.ndarray]) -> None:
    methods = {"ours": "accounts mode", "history": "its clicks, with no credit", "paper": "all multileaved"}
    rows = [
        [label, *(ratio(found[f"{name} {pages}"], found["best"]) for pages in CHECKPOINTS)]
        for name, label in methods.items()
    ]
    print(table(["Leading account / best account", *(f"{pages} pages" for pages in CHECKPOINTS)], rows))
    print(f"A random account: {ratio(found['random'], found['best'])}")
    print(f"nDCG@{K} of the accounts mode's pages: {found['pages'].mean():.3f}\n")


def report_adaptive(found: dict[str, np.ndarray]) -> None:
    account = max((name for name in found if name.startswith("account ")), key=lambda name: found[name].sum())
    labels = {name: f"{name} alone" for name in SINGLE_MODES}
    labels |= {account: "the best one account", "hindsight": "each user's best mode, in hindsight"}
    rows = [["adaptive", f"{found['adaptive'].mean():.3f}", ""]]
    rows += [
        [label, f"{found[name].mean():.3f}", ratio(found["adaptive"], found[name])]
        for name, label in labels.items()
    ]
    print(table(["Pages of", f"nDCG@{K}", "adaptive / this"], rows))
    weights = ", ".join(f"{name[7:]} {found[name].mean():.2f}" for name in found if name[:7] == "weight ")
    print(f"Mean weights at the end: {weights}. Weight moved per user: {found['moved'].mean():.2f}.")
    print(f"Users whose leader changed: {found['new leader'].mean():.0%}\n")


def report_app_rankers(found: dict[str, np.ndarray]) -> None:
    rows = [
        [
            name,
            *(f"{found[f'{name} {pages}'].mean():.2f}" for pages in CHECKPOINTS),
            f"{found[name].mean():.3f}",
        ]
        for name in APP_RANKERS
    ]
    header = ["Weight of an added ranker", *(f"{pages} pages" for pages in CHECKPOINTS), f"nDCG@{K}"]
    print(table(header, rows), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=Path, help="ratings")
    parser.add_argument("--items", type=Path)
    parser.add_argument("--bundle", type=Path, help="keeps the bundle between runs with the same seed")
    parser.add_argument("--seed", type=int, default=1, help="of the split")
    parser.add_argument("--users", type=int, default=300, help="how many to simulate")
    args = parser.parse_args()

    events = read_events(args.events)
    if not events.stars:
        parser.error(f"{args.events} has no ratings, which the paper's SVD needs")
    shared, people = split(events, args.seed)
    people = people[: args.users]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        path = args.bundle or work / "model.bundle"
        if not path.exists():
            train(shared, args.items, work, path)
        ranker = Ranker(bundle := Bundle.load(path))
        print(f"{len(people)} users, {PAGES} pages of {K}, {len(bundle.accounts)} accounts\n")
        report_accounts(gather(find_account(person, bundle, work / str(person.number)) for person in people))
        report_adaptive(gather(adapt(person, ranker, work / str(person.number)) for person in people))
        report_app_rankers(gather(with_app_ranker(each, bundle, work / str(each.number)) for each in people))
    paper = Paper(shared, args.seed)
    found = gather(replay(person, paper, ranker) for person in people)
    central = found["Paper: central SVD"]
    rows = [[name, f"{scores.mean():.3f}", ratio(scores, central)] for name, scores in found.items()]
    print(table(["Half a history, replayed", f"nDCG@{PAPER_K}", "/ central SVD"], rows))


if __name__ == "__main__":
    main()
