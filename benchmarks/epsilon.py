"""What does differential privacy cost in accuracy, by ε and by the number of contributors?

    python benchmarks/epsilon.py EVENTS --items FILE [--scale LO HI] [--config FILE] --out plot.png

The splits are those of `tacitrec evaluate`: by time where the log has times, and otherwise by user.
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tacitrec import Ranker
from tacitrec_server.commands._training import add_training_arguments, training_config, training_data
from tacitrec_server.evaluation.devices import BEFORE_ANY_EXPIRY, as_bundle, history
from tacitrec_server.evaluation.evaluate import consenting
from tacitrec_server.evaluation.splits import by_time, by_user, moment
from tacitrec_server.training import train

EPSILONS, USUAL_EPSILON = (1, 2, 4, 8, 16), 4
SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # of the training users
DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, metavar="PNG")
    parser.add_argument("--runs", type=int, default=3, help="draws of the noise at each point")
    parser.add_argument("--max-users", type=int, default=500, help="the most test users")
    add_training_arguments(parser)
    args = parser.parse_args()
    config = training_config(args)
    data = training_data(args, config)
    events, rng = consenting(data), np.random.default_rng(0)
    if events.time is None:
        split = by_user(events, 0.2, args.max_users, rng)
    else:
        split = by_time(events, 0.1, args.max_users, rng, None)
    training, repeats = split.training, split.timed and config.repeat_after_days is not None
    everyone, cases = len(training.user_ids), []
    place = rng.permutation(everyone)
    for case in split.cases:
        given = history(events, case.given, events.log if split.timed else None)[::-1]
        seen = set() if repeats else {event.item_id for event in given}
        liked = {events.item_ids[item] for item in split.rows.item[case.hidden[split.liked[case.hidden]]]}
        if liked - seen:
            cases.append((given, seen, liked - seen, moment(case.now) if case.now else BEFORE_ANY_EXPIRY))

    def ndcg(pages: Iterable[list[str]]) -> float:
        gains = [
            DISCOUNTS[: len(page)] @ [item in liked for item in page] / DISCOUNTS[: len(liked)].sum()
            for page, (_, _, liked, _) in zip(pages, cases, strict=True)
        ]
        return float(np.mean(gains))

    def accuracy(epsilon: float, people: int) -> list[float]:
        found, some = [], replace(data, events=training.of_users(place < people), forget=None)
        for _ in range(args.runs):
            ranker = Ranker(as_bundle(train(some, replace(config, epsilon=epsilon))))
            pages = (
                ranker.recommend(h, 10, mode="accurate", exclude=seen, now=now) for h, seen, _, now in cases
            )
            found.append(ndcg([item.item_id for item in page] for page in pages))
        print(f"ε = {epsilon}, {people:,} people: {np.mean(found):.3f}, {min(found):.3f} to {max(found):.3f}")
        return found

    by_epsilon = {epsilon: accuracy(epsilon, everyone) for epsilon in EPSILONS}
    by_people = {
        people: accuracy(USUAL_EPSILON, people) for people in (int(everyone * s) for s in SHARES[:-1])
    }
    by_people[everyone] = by_epsilon[USUAL_EPSILON]
    most_liked = [events.item_ids[item] for item in np.argsort(-training.per_item(training.liked))]
    popular = ndcg(list(islice((item for item in most_liked if item not in case[1]), 10)) for case in cases)
    print(f"Exact popularity: {popular:.3f}, on {len(cases):,} cases")

    figure = Figure((8, 3.2), layout="constrained")
    labels = f"ε, with {everyone:,} contributors", f"Contributors, at ε = {USUAL_EPSILON}"
    for axes, points, label in zip(
        figure.subplots(1, 2, sharey=True), (by_epsilon, by_people), labels, strict=True
    ):
        runs = np.array(list(points.values()))
        axes.plot(list(points), runs.mean(axis=1), "o-", color="#0072b2", label="private")
        axes.fill_between(list(points), runs.min(axis=1), runs.max(axis=1), color="#0072b2", alpha=0.2)
        axes.axhline(popular, linestyle=":", color="#555555", label="exact popularity, from everyone")
        axes.set(xscale="log", xlabel=label)
        axes.set_xticks(list(points), [f"{point:,}" for point in points])
        axes.minorticks_off()
    figure.axes[0].set(ylabel="nDCG@10", ylim=(0, None))
    figure.axes[1].legend(loc="lower right", frameon=False)
    figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
