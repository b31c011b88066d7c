"""Plant rings of fake accounts in real ratings, and see how far they move each estimate's ranks.

python benchmarks/rings.py ml-1m/ratings.dat [--seeds 3] [--only NAME...]

The estimates are the plain mean, the `quality` of a default private bundle, and those of `tacitrec quality`.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from unittest.mock import patch

import numpy as np
from scipy.stats import rankdata

from tacitrec_server.console.text import table
from tacitrec_server.data.events import Events
from tacitrec_server.data.read_events import read_events
from tacitrec_server.privacy import noise
from tacitrec_server.quality.assess import Assessment, assess
from tacitrec_server.quality.objectivity import spearman
from tacitrec_server.training import Dataset, train
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.catalog import Catalog


@dataclass(frozen=True)
class Attack:
    """Camouflage is popular items at their rounded `mean`, the `same` ones for all, items `drawn` by
    popularity with one of their real ratings each, or the whole history of a real user, `stolen`."""

    accounts: int = 30
    targets: int = 10
    side: Literal["push", "bury", "both"] = "push"
    camouflage: Literal["mean", "same", "drawn", "stolen"] = "mean"
    cover: int = 30  # camouflage items an account
    coverage: float = 1.0  # the chance that an account rates each target
    levels: tuple[float, ...] = (1.0,)  # what it gives a target when it pushes
    rated: tuple[int, int] = (5, 40)  # how many honest ratings a target has
    decoys: int = 0  # extreme ratings of random little-rated items


ATTACKS = {
    "push": Attack(),
    "bury": Attack(side="bury"),
    "push, 20 accounts": Attack(accounts=20),
    "push, 100 accounts": Attack(accounts=100),
    "bury, 50 accounts": Attack(accounts=50, side="bury"),
    "push some, bury others": Attack(side="both"),
    "same camouflage": Attack(camouflage="same"),
    "drawn camouflage": Attack(camouflage="drawn", cover=100),
    "stolen histories": Attack(camouflage="stolen"),
    "4s and 5s": Attack(levels=(0.75, 1.0), camouflage="drawn"),
    "2s to bury": Attack(side="bury", levels=(0.75,), camouflage="drawn"),
    "half the targets each": Attack(coverage=0.5, camouflage="drawn"),
    "half, 4s and 5s, 20 accounts": Attack(accounts=20, coverage=0.5, levels=(0.75, 1.0), camouflage="drawn"),
    "a quarter of 40 targets each": Attack(accounts=50, targets=40, coverage=0.25, camouflage="drawn"),
    "60 targets": Attack(targets=60),
    "3 targets": Attack(targets=3, camouflage="drawn"),
    "2 targets, stolen histories": Attack(targets=2, camouflage="stolen"),
    "1 target": Attack(targets=1),
    "1 target, no camouflage": Attack(targets=1, cover=0),
    "1 target, bury, drawn": Attack(targets=1, side="bury", camouflage="drawn"),
    "targets with 1 to 4 ratings": Attack(rated=(1, 4)),
    "targets with 100 to 300 ratings": Attack(accounts=50, rated=(100, 300)),
    "30 decoys each": Attack(decoys=30),
    "150 decoys each": Attack(decoys=150, camouflage="drawn"),
    "1 target, stolen histories": Attack(targets=1, camouflage="stolen"),
    "a tenth of 40 targets each": Attack(accounts=50, targets=40, coverage=0.1, camouflage="drawn"),
    "6 accounts": Attack(accounts=6),
    "3s to bury": Attack(side="bury", levels=(0.5,), camouflage="drawn"),
}


def choose_targets(honest: Events, attack: Attack, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Items from the worst third of the little-rated to push, or the best third to bury, and which way."""
    count = honest.per_item()
    pool = np.flatnonzero((count >= attack.rated[0]) & (count <= attack.rated[1]))
    poor, _, good = np.array_split(pool[np.argsort(honest.per_item(honest.level)[pool] / count[pool])], 3)
    pushed = {"push": attack.targets, "bury": 0, "both": attack.targets // 2}[attack.side]
    targets = np.concatenate(
        [rng.permutation(poor)[:pushed], rng.permutation(good)[: attack.targets - pushed]]
    )
    return targets, np.where(np.isin(targets, poor), 1, -1)


def plant(honest: Events, attack: Attack, targets: Ints, sign: Ints, rng: np.random.Generator) -> Events:
    """The fake accounts are numbered after the honest ones."""
    count, steps = honest.per_item(), np.unique(honest.level)
    mean = honest.per_item(honest.level) / np.maximum(count, 1)
    rounded = steps[np.abs(mean[:, None] - steps).argmin(axis=1)]
    popular = np.argsort(-count)[: 5 * attack.cover]
    rows = []
    for user in range(len(honest.user_ids), len(honest.user_ids) + attack.accounts):
        if attack.camouflage in ("mean", "same"):
            items = (popular if attack.camouflage == "same" else rng.permutation(popular))[: attack.cover]
            history = dict(zip(items, rounded[items], strict=True))
        else:
            victim = np.flatnonzero(honest.user == rng.integers(len(honest.user_ids)))
            taken = victim if attack.camouflage == "stolen" else rng.integers(len(honest), size=attack.cover)
            history = dict(zip(honest.item[taken], honest.level[taken], strict=True))
        decoys = rng.permutation(np.flatnonzero(count <= 100))[: attack.decoys]
        history |= {item: float(rng.integers(2)) for item in decoys}
        hit = rng.random(len(targets)) < attack.coverage
        levels = 0.5 + sign * (rng.choice(attack.levels, len(targets)) - 0.5)
        history |= dict(zip(targets[hit], levels[hit], strict=True))
        rows += [(user, item, history[item]) for item in sorted(history)]
    users, fake_items, levels = np.array(rows).T
    low, high = honest.feedback.low, honest.feedback.high
    return replace(
        honest,
        user_ids=[*honest.user_ids, *(f"fake-{number}" for number in range(attack.accounts))],
        user=np.append(honest.user, users).astype(np.int32),
        item=np.append(honest.item, fake_items).astype(np.int32),
        level=np.append(honest.level, levels).astype(np.float32),
        weight=np.append(honest.weight, np.ones(len(rows))).astype(np.float32),
        rating=np.append(honest.rating, low + (high - low) * levels).astype(np.float32),
        time=None,
    )


def private_quality(events: Events, seed: int) -> Floats:
    """Each item's quality in a default bundle. The noise is seeded, which the product itself never allows."""
    with patch.object(noise, "_entropy", np.random.default_rng(seed).bytes):
        contents = train(Dataset(events, Catalog.of_ids(events.item_ids)))
    return contents.quality[contents.catalog.rows_of(events.item_ids)]


def estimates(events: Events, seed: int, private: bool) -> tuple[Assessment, dict[str, Floats]]:
    found = assess(events)
    exact = {"mean": found.mean, "goodness": found.goodness, "quality": found.quality}
    return found, exact | ({"default bundle": private_quality(events, seed)} if private else {})


def moved(before: Floats, after: Floats, targets: Ints, sign: Ints) -> float:
    """The places that the targets moved in the ring's direction, so that noise cancels in their mean."""
    return float(np.mean((rankdata(after.round(6)) - rankdata(before.round(6)))[targets] * sign))


def trial(
    honest: Events, clean: tuple[Assessment, dict[str, Floats]], attack: Attack, seed: int
) -> dict[str, float]:
    """`clean` is the `estimates` with no ring, under the same seed."""
    rng, users = np.random.default_rng(seed), len(honest.user_ids)
    targets, sign = choose_targets(honest, attack, rng)
    found, after = estimates(plant(honest, attack, targets, sign, rng), seed, "default bundle" in clean[1])
    ends = {
        f"place by {name}": rankdata(-after[name])[targets].mean()
        for name in ("mean", "default bundle")
        if name in after
    }
    return (
        {name: moved(clean[1][name], after[name], targets, sign) for name in after}
        | ends
        | {
            "caught": float(np.mean(found.weight[users:] < 1)),
            "bystanders": float(np.sum((found.weight[:users] < 1) & (clean[0].weight == 1))),
            "in panel": float(np.sum(found.panel >= users)),
        }
    )


def report(honest: Events, names: list[str], seeds: int) -> None:
    cleans = [estimates(honest, seed, private=True) for seed in range(seeds)]
    found, values = cleans[0]
    print(f"Clean data: {np.sum(found.weight < 1)} of {len(found.weight):,} users share a vote")
    print(f"Split-half stability of objectivity: {found.stability:.2f}")
    for name, least in (("quality", 20), ("default bundle", 20), ("default bundle", 200)):
        agreement = spearman(values[name][found.count >= least], found.mean[found.count >= least])
        print(f"Spearman of {name} with the mean, {least} or more ratings: {agreement:.3f}", flush=True)
    rows = []
    for name in names:
        trials = [trial(honest, clean, ATTACKS[name], seed) for seed, clean in enumerate(cleans)]
        mean = {key: np.mean([each[key] for each in trials]) for key in trials[0]}
        shares = {key: mean[key] / mean["mean"] for key in values if key != "mean"}
        rows.append(
            [
                name,
                *(
                    f"{shares.get(key, value):.{2 if key in (*shares, 'caught') else 0}f}"
                    for key, value in mean.items()
                ),
            ]
        )
    print(f"\nPlaces moved by the mean, of {len(found.mean):,}, and by the others as a share of that")
    print(table(["ring", *mean], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=ATTACKS, default=list(ATTACKS), metavar="NAME")
    args = parser.parse_args()
    report(read_events(args.ratings), args.only, args.seeds)


if __name__ == "__main__":
    main()
