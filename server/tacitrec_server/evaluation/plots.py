"""The report's plots. They hold no text from the data."""

from collections.abc import Sequence

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tacitrec_server.evaluation.estimates import Estimate
from tacitrec_server.evaluation.results import EASE, HISTORIES, POPULARITY, Evaluation

_BASELINES = {EASE: "#000000", POPULARITY: "#777777"}


def _line(axes: Axes, label: str, points: Sequence[Estimate | None], color: object, style: str = "-") -> None:
    """One figure at each length of history, in a band that is its interval."""
    places = [place for place, point in enumerate(points) if point]
    known = [point for point in points if point]
    (line,) = axes.plot(places, [each.value for each in known], style, marker=".", color=color, label=label)
    lows, highs = [each.low for each in known], [each.high for each in known]
    axes.fill_between(places, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)


def _by_history(axes: Axes, label: str) -> None:
    axes.set_xticks(range(len(HISTORIES)), list(HISTORIES))
    axes.set(xlabel="events in the history", ylabel=label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)


def pages_plot(found: Evaluation) -> Figure:
    """Accuracy and the long tail against the length of the history, for each mode and baseline."""
    figure = Figure((10, 4), layout="constrained")
    rankers = list(dict.fromkeys(row.ranker for row in found.pages))
    for place, (name, label) in enumerate({"ndcg": f"nDCG@{found.k}", "long_tail": "long-tail rate"}.items()):
        axes = figure.add_subplot(1, 2, place + 1)
        for number, ranker in enumerate(rankers):
            points = [found.page(ranker, history).figures[name] for history in HISTORIES]
            color = _BASELINES.get(ranker, f"C{number + (number > 6)}")  # C7 is grey, like a baseline
            _line(axes, ranker, points, color, "--" if ranker in _BASELINES else "-")
        _by_history(axes, label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def uncertainty_plot(found: Evaluation) -> Figure:
    """Uncertainty against the length of the history, with a line for each band of support."""
    figure = Figure((10, 4), layout="constrained")
    labels = {"uncertainty": "uncertainty (bits)"}
    if any(row.figures["rating_sd"] for row in found.uncertainty):
        labels["rating_sd"] = "standard deviation of the rating"
    bands = list(dict.fromkeys(row.support for row in found.uncertainty))
    for place, (name, label) in enumerate(labels.items()):
        axes = figure.add_subplot(1, len(labels), place + 1)
        for number, band in enumerate(bands):
            points = [row.figures[name] for row in found.uncertainty if row.support == band]
            _line(axes, band, points, colormaps["plasma"](0.8 - 0.8 * number / max(len(bands) - 1, 1)))
        _by_history(axes, label)
    lines, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(lines, names, loc="outside right center", title="the item's raters", frameon=False)
    return figure
