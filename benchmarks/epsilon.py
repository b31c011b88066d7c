"""What does the default's privacy cost in accuracy, by the number of contributors?

    python benchmarks/epsilon.py EVENTS --items FILE [--config FILE] [--test-share S] --out plot.png

The split is that of `tacitrec evaluate`. Every point trains on a random part of its training users, and is
tested on the same cases. The figure is the nDCG@10 of `accurate` pages.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tacitrec import Ranker
from tacitrec_server.commands._training import add_training_arguments, training_config, training_data
from tacitrec_server.evaluation.devices import BEFORE_ANY_EXPIRY, as_bundle, history
from tacitrec_server.evaluation.holdout import divide
from tacitrec_server.evaluation.metrics import hits, ndcg
from tacitrec_server.evaluation.protocol import Protocol
from tacitrec_server.evaluation.splits import moment, only
from tacitrec_server.training import train

SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # of the training users


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, metavar="PNG")
    parser.add_argument("--title", default="", help="of the plot")
    parser.add_argument("--split", default="auto")
    parser.add_argument("--test-share", type=float, default=0.2)
    parser.add_argument("--max-users", type=int, default=500, help="the most test users")
    add_training_arguments(parser)
    args = parser.parse_args()
    config = training_config(args)
    data = training_data(args, config)
    split = divide(data.whole_events(), Protocol(args.split, args.test_share, max_users=args.max_users))
    events, repeats = split.events, split.timed and config.repeat_after_days is not None
    number = {item_id: item for item, item_id in enumerate(events.item_ids)}
    histories = [history(events, c.given, events.log if split.timed else None)[::-1] for c in split.cases]

    def accuracy(users: np.ndarray, epsilon: float | str) -> float:
        contents = train(replace(data, events=only(split.training, users)), replace(config, epsilon=epsilon))
        ranker, pages = Ranker(as_bundle(contents)), np.full((len(histories), 10), -1)
        for row, (case, given) in enumerate(zip(split.cases, histories, strict=True)):
            seen = [] if repeats else [event.item_id for event in given]
            now = moment(case.now) if case.now else BEFORE_ANY_EXPIRY
            page = ranker.recommend(given, mode="accurate", exclude=seen, now=now)
            pages[row, : len(page)] = [number.get(item.item_id, -1) for item in page]
        found, likes = hits(pages, split.likes["every"])
        print(
            f"{len(users):,} people, ε = {epsilon}: {(gain := ndcg(found, likes)[likes > 0].mean()):.3f}",
            flush=True,
        )
        return float(gain)

    order = np.random.default_rng(0).permutation(len(split.training.user_ids))
    sizes = [int(share * len(order)) for share in SHARES]
    figure = Figure((4.4, 3.2), layout="constrained")
    axes = figure.add_subplot()
    for epsilon, label, style in (
        ("off", "--epsilon off", "s--C1"),
        (config.epsilon, f"default, ε = {config.epsilon:g}", "o-C0"),
    ):
        axes.plot(sizes, [accuracy(order[:size], epsilon) for size in sizes], style, label=label)
    axes.set(xscale="log", xlabel="contributors", ylabel="nDCG@10", title=args.title)
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
