"""Does an experiment find the side that devices prefer, with an interval that can be trusted?

    python benchmarks/lift.py
    python benchmarks/lift.py --events events.csv --bundle live.bundle --candidate other.bundle

With no options it simulates: each device has a preference, and answers as the SDK does.

With them, each of some users of the log (user, item, time) gets a real `Recommender`, which updates from a
real site and sends to a real collector. It holds the earlier half of their events, and they want the items of
the later half. In each experiment they see three pages, look at position x with the chance 1 / x, and click
90% of what they want and 2% of the rest.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import repeat
from pathlib import Path

import duckdb
import numpy as np

from tacitrec import Recommender
from tacitrec._experiments.trials import lead_of_b
from tacitrec.sharing import Sharing
from tacitrec_server import experiments, release
from tacitrec_server.console.text import table
from tacitrec_server.experiments import Estimate, Side, estimate
from tacitrec_server.web.app import Server, create_app
from tacitrec_server.web.collect.app import Collector
from tacitrec_shared.format.experiments import randomized_response

RUNS, PAGES = 1000, 3
CLICK_WANTED, CLICK_OTHER = 0.9, 0.02
# The true share, the devices, ε, and the share of devices with no preference.
SIMULATED = (
    (0.5, 2000, 2, 0),
    (0.55, 2000, 2, 0),
    (0.55, 2000, 2, 0.8),
    (0.55, 1351, 2, 0),
    (0.55, 2000, 1, 0),
    (0.5, 200, 2, 0),
    (0.7, 200, 2, 0),
)


@dataclass(frozen=True)
class Simulation:
    """Shares of the runs: those whose interval held the truth, and those that each side won."""

    covered: float
    won_by_a: float
    won_by_b: float


def simulate(share: float, devices: int, epsilon: float, idle: float = 0, seed: int = 0) -> Simulation:
    """`share` counts the `idle` devices, which have no preference, as half for each side."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(RUNS):
        leads = rng.choice([-1, 0, 1], devices, p=[1 - share - idle / 2, idle, share - idle / 2]).tolist()
        coins, flips = rng.random((2, devices)).tolist()
        for_b = sum(map(randomized_response, leads, [epsilon] * devices, coins, flips))
        found.append(estimate(devices - for_b, for_b, epsilon))
    wins = (sum(each.winner == side for each in found) / RUNS for side in "ab")
    return Simulation(sum(each.low <= share <= each.high for each in found) / RUNS, *wins)


@dataclass(frozen=True)
class Person:
    past: Sequence[str]
    wanted: Container[str]


@dataclass(frozen=True)
class Outcome:
    """What the operator reads, and the `leads` of side b that only the devices know."""

    estimate: Estimate
    leads: Sequence[float]

    @property
    def truth(self) -> float:
        return (1 + float(np.sign(self.leads).mean())) / 2


def browse(rec: Recommender, person: Person, luck: random.Random, now: datetime) -> None:
    """From the person's past alone, so that one experiment's clicks do not shape the next."""
    rec.reset()
    start = now - timedelta(minutes=len(person.past))
    events = [
        {"item_id": item_id, "action": "click", "time": (start + timedelta(minutes=number)).isoformat()}
        for number, item_id in enumerate(person.past)
    ]
    rec.import_history(json.dumps({"format": "tacitrec history", "version": 1, "events": events}))
    seen: list[str] = []
    for _ in range(PAGES):
        page = rec.recommend(exclude=seen, seed=luck.getrandbits(32))
        rec.shown(page)
        for place, item in enumerate(page, 1):
            seen.append(item.item_id)
            if luck.random() < (CLICK_WANTED if item.item_id in person.wanted else CLICK_OTHER) / place:
                rec.record(item.item_id, page=page)


def run_on_devices(
    folder: Path, bundle: Path, people: Sequence[Person], trials: Mapping[str, tuple[Side, Side, Path | None]]
) -> Iterator[Outcome]:
    """One experiment after another, each from its two sides and its candidate, if it has one."""
    site, keys, inbox, luck = folder / "site", folder / "keys", folder / "inbox", random.Random(0)
    root = release.init(site, keys)
    release.publish(bundle, site, keys)
    with Server(create_app(site)) as server, Collector(inbox, site=site) as collector:

        def visits(running: str | None) -> Iterator[float]:
            """Each app starts, answers the experiment that has ended, and is used."""
            for number, person in enumerate(people):
                # The clock stands still, or the milliseconds between clicks would settle ties between items.
                clock = repeat(datetime.now(UTC).replace(microsecond=0)).__next__
                with Recommender(folder / f"device-{number}", root, backend="numpy", clock=clock) as rec:
                    sharing = Sharing(rec)
                    sharing.allow(experiments=True)
                    rec.update(server.url)
                    sharing.send(collector.url)
                    if running:
                        browse(rec, person, luck, clock())
                        yield lead_of_b(running, rec._store.impressions.values())

        leads: list[float] = []
        for ended, running in zip([None, *trials], [*trials, None], strict=True):
            if ended:
                experiments.stop(site, keys, ended)
            if running:
                a, b, candidate = trials[running]
                experiments.start(site, keys, running, a, b, candidate=candidate)
            earlier, leads = leads, list(visits(running))
            if ended:
                yield Outcome(experiments.result(site, inbox, ended).estimate, earlier)


def people_of(events: Path, count: int) -> list[Person]:
    log = duckdb.read_csv(str(events), dtype={"user": "text", "item": "text"})
    lists = log.aggregate('"user", list(item ORDER BY time, item)').order('"user"').fetchall()
    chosen = random.Random(0).sample([items for _, items in lists if len(items) >= 2], count)
    return [Person(items[: len(items) // 2], set(items[len(items) // 2 :])) for items in chosen]


def print_simulations() -> None:
    rows = []
    for share, devices, epsilon, idle in SIMULATED:
        found = simulate(share, devices, epsilon, idle)
        figures = (f"{each:.1%}" for each in vars(found).values())
        rows.append((f"{share:.0%}", devices, epsilon, f"{idle:.0%}", *figures))
    print(table(("prefer b", "devices", "epsilon", "idle", "covered", "a wins", "b wins"), rows))


def print_real_runs(people: Sequence[Person], bundle: Path, candidate: Path | None) -> None:
    balanced = Side("balanced")
    trials: dict[str, tuple[Side, Side, Path | None]] = {
        "modes": (Side("popular"), balanced, None),
        "settings": (balanced, Side("balanced", {"long_tail": 0.8}), None),
        "same": (balanced, balanced, None),
    }
    if candidate:
        trials["candidate"] = balanced, balanced, candidate
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, outcome in zip(trials, run_on_devices(Path(folder), bundle, people, trials), strict=True):
            found = outcome.estimate
            shares = (
                outcome.leads.count(0) / len(people),
                outcome.truth,
                found.prefer_b,
                found.low,
                found.high,
            )
            rows.append((name, found.devices, *(f"{each:.1%}" for each in shares), found.winner or "none"))
    print(table(("experiment", "bits", "tied", "truth", "estimate", "low", "high", "winner"), rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=Path, help="whose users get real devices")
    parser.add_argument("--bundle", type=Path, help="the live release")
    parser.add_argument("--candidate", type=Path, help="a bundle to try against it")
    parser.add_argument("--devices", type=int, default=200)
    args = parser.parse_args()
    if bool(args.events) != bool(args.bundle):
        parser.error("give --events and --bundle together")
    if args.events:
        print_real_runs(people_of(args.events, args.devices), args.bundle, args.candidate)
    else:
        print_simulations()


if __name__ == "__main__":
    main()
