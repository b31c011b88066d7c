"""The tables and the entropy plot, from finished runs."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tacitrec_server.console import text as terminal

from . import baselines
from .metrics import Floats, accuracy, entropy, mean_with_margin
from .results import Results, Run
from .splits import Ids, Split

MIN_SUPPORT = 5  # An item with so many training clicks is "supported".
LABELS = {
    "none": "CFNet",
    "rows": "MetaCFNet, rows",
    "columns": "MetaCFNet, columns",
    "both": "MetaCFNet, both",
    "default": "tacitrec",
}
COLOURS = {"none": "#555555", "rows": "#0072b2", "columns": "#009e73", "both": "#d55e00"}
FEWEST_IN_A_POINT = 100


def accuracy_table(split: Split, results: Results) -> str:
    """HR@10 / NDCG@10 for each model, and its lead in NDCG@10 over CFNet and ours on the same users.

    The supported items are those with enough raters for a bundle to hold anything learned of them.
    """
    runs: dict[str, Run | None] = {
        "popularity": Run(baselines.popularity(split)),
        "never-seen first": Run(baselines.unseen_first(split)),
    }
    for model, label in LABELS.items():
        runs[label] = results.load(model)
        for branch in ("rl", "ml"):
            if run := results.load(f"{model}.{branch}"):
                runs[f"{label} ({branch})"] = run

    def lead(run: Run, other: Run | None, least_clicks: int) -> str:
        if other is None or other is run:
            return ""
        ours, theirs = (
            accuracy(split, each.scores, least_clicks=least_clicks).gains for each in (run, other)
        )
        return "{:+.3f} ± {:.3f}".format(*mean_with_margin(ours - theirs))

    def cells(run: Run | None) -> list[object]:
        if run is None:
            return ["not run", *[""] * 6]
        return [
            *(accuracy(split, run.scores, least_clicks=least) for least in (0, 1, MIN_SUPPORT)),
            lead(run, runs["CFNet"], 1),
            *(lead(run, runs["tacitrec"], least) for least in (1, MIN_SUPPORT)),
            "" if run.epoch is None else run.epoch,
        ]

    header = ["model", "all items", "seen items", "supported items"]
    header += ["seen: over CFNet", "seen: over tacitrec", "supported: over tacitrec", "epoch"]
    return terminal.table(header, ([label, *cells(run)] for label, run in runs.items()))


def leak(split: Split) -> str:
    unseen = split.item_counts[split.candidates] == 0
    return (
        f"{unseen[:, 0].mean():.1%} of test items and {unseen[:, 1:].mean():.1%} of negatives are never seen"
    )


def means_by_count(counts: Ids, values: Floats) -> tuple[Floats, Floats]:
    """The mean count and the mean value in bins of 0, 1, 2 to 3, 4 to 7 and so on."""
    bins = np.frexp(counts)[1]
    sizes = np.bincount(bins)
    full = sizes >= FEWEST_IN_A_POINT
    return np.bincount(bins, counts)[full] / sizes[full], np.bincount(bins, values)[full] / sizes[full]


def plot_entropy(splits: Mapping[str, tuple[Split, Results]], path: Path) -> None:
    """Mean entropy over every test candidate, against the clicks of its user and of its item."""
    figure = Figure(figsize=(8, 2.8 * len(splits)), layout="constrained")
    panels = figure.subplots(len(splits), 2, sharey="row", squeeze=False)
    for (name, (split, results)), pair in zip(splits.items(), panels, strict=True):
        histories = {
            "user": np.repeat(split.user_counts[split.users], split.candidates.shape[1]),
            "item": split.item_counts[split.candidates].ravel(),
        }
        for axes, (owner, counts) in zip(pair, histories.items(), strict=True):
            axes.set_xscale("symlog", linthresh=1, linscale=0.3)
            for model, colour in COLOURS.items():
                if run := results.load(model):
                    points = means_by_count(counts, entropy(run.scores).ravel())
                    axes.plot(*points, marker="o", markersize=4, color=colour, label=LABELS[model])
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set_xlabel(f"{name}: the {owner}'s training clicks")
            axes.spines[["top", "right"]].set_visible(False)
        pair[0].set_ylabel("mean entropy (bits)")
        pair[0].set_ylim(0, 1)
        if pair[0].lines:
            pair[0].legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=100)
