"""The report's plots, each narrow enough for a phone. They hold no text from the data."""

from collections.abc import Iterator, Mapping, Sequence

from matplotlib.figure import Figure

from tacitrec_server.evaluation.estimates import Estimate
from tacitrec_server.evaluation.results import BASELINE, POPULARITY, WHOLE, Evaluation

_INCHES = (3.7, 3.7)  # at 96 pixels an inch, the width that a phone of 390 leaves, so text keeps its size
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#555555")  # Okabe and Ito's, for colour blindness


def plots(found: Evaluation) -> Iterator[tuple[str, Figure]]:
    """Each with its caption. They set figures against the length of the history, so need several lengths."""
    if len(found.histories) < 2:
        return
    baselines = [row for row in found.pages if row.history == WHOLE and row.ranker.startswith(BASELINE)]
    best = [row.ranker for row in sorted(baselines, key=lambda row: -sum(row.blocks))[:1]]
    rankers = [
        found.default_mode,
        found.ship,
        *best,
        *(POPULARITY for row in baselines if row.ranker == POPULARITY),
    ]
    lines = {name: [found.page(name, each).figures["ndcg"] for each in found.histories] for name in rankers}
    yield "Accuracy as the history grows", _plot(found, f"nDCG@{found.k}", lines, None)
    bands = dict.fromkeys(row.support for row in found.uncertainty)
    lines = {
        band: [row.figures["uncertainty"] for row in found.uncertainty if row.support == band]
        for band in bands
    }
    if lines:
        yield (
            "Uncertainty as the history grows",
            _plot(found, "uncertainty (bits)", lines, "the item's raters"),
        )


def _plot(
    found: Evaluation, label: str, lines: Mapping[str, Sequence[Estimate | None]], legend: str | None
) -> Figure:
    """Each line is one figure at each length of history, in a band that is its interval."""
    figure = Figure(_INCHES, layout="constrained")
    axes = figure.add_subplot()
    for (name, points), color in zip(lines.items(), _COLORS, strict=False):
        places, known = (
            [place for place, point in enumerate(points) if point],
            [each for each in points if each],
        )
        style = "--" if name.startswith(BASELINE) else "-"
        axes.plot(places, [each.value for each in known], style, marker=".", color=color, label=name)
        lows, highs = [each.low for each in known], [each.high for each in known]
        axes.fill_between(places, lows, highs, color=color, alpha=0.12, linewidth=0)
    axes.set_xticks(range(len(found.histories)), found.histories)
    axes.set(xlabel="events in the history", ylabel=label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, title=legend, frameon=False, columnspacing=1)
    return figure
