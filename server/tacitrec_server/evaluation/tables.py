"""An evaluation as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tacitrec_server.evaluation.comparison import Comparison
from tacitrec_server.evaluation.estimates import Estimate
from tacitrec_server.evaluation.results import HISTORIES, Evaluation, Figures
from tacitrec_server.terminal import plain, table

ACCURACY = {
    "ndcg": "nDCG",
    "ndcg_over_ease": "nDCG / EASE",
    "recall": "recall",
    "precision": "precision",
    "f": "F",
    "mrr": "MRR",
}
BREADTH = {"long_tail": "long tail", "rating_fairness": "rating fairness", "coverage": "coverage"}
PREDICTION = {
    "rmse": "RMSE",
    "interval_90": "in 90% interval",
    "calibration_error": "calibration error",
    "log_loss": "log loss (bits)",
    "uncertainty": "uncertainty (bits)",
}
READING = "± is the reach of a 95% confidence interval over test users."


@dataclass(frozen=True)
class TextTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def cell(found: Estimate | None, form: str = ".3f") -> str:
    if found is None:
        return "-"
    return f"{found.value:{form}} ±{max(found.high - found.value, found.value - found.low):.3f}"


def _table_of(title: str, first: str, rows: Mapping[str, Figures], labels: Mapping[str, str]) -> TextTable:
    """A figure that no row has gets no column."""
    names = [name for name in labels if any(figures[name] for figures in rows.values())]
    cells = [[label, *(cell(figures[name]) for name in names)] for label, figures in rows.items()]
    return TextTable(title, [first, *(labels[name] for name in names)], cells)


def events_label(history: str) -> str:
    return "1 event" if history == "1" else f"{history} events"


def page_tables(found: Evaluation, history: str) -> list[TextTable]:
    rows = {row.ranker: row.figures for row in found.pages if row.history == history}
    where = f"of pages of {found.k}, with a history of {events_label(history)}"
    return [
        _table_of(f"Accuracy {where}", "mode", rows, ACCURACY),
        _table_of(f"Breadth {where}", "mode", rows, BREADTH),
    ]


def ndcg_table(found: Evaluation) -> TextTable:
    rankers = dict.fromkeys(row.ranker for row in found.pages)
    rows = {
        ranker: {name: found.page(ranker, name).figures["ndcg"] for name in HISTORIES} for ranker in rankers
    }
    labels = {name: events_label(name) for name in HISTORIES}
    return _table_of(f"nDCG@{found.k} by the length of the history", "mode", rows, labels)


def prediction_table(found: Evaluation) -> TextTable:
    rows = {f"{row.predictor}, {events_label(row.history)}": row.figures for row in found.predictions}
    return _table_of("Predictions of the hidden events", "predictor", rows, PREDICTION)


def uncertainty_table(found: Evaluation) -> TextTable:
    rows: dict[str, dict[str, Estimate | None]] = {}
    for row in found.uncertainty:
        rows.setdefault(row.support, {})[row.history] = row.figures["uncertainty"]
    labels = {name: events_label(name) for name in HISTORIES}
    return _table_of("Uncertainty in bits, by the item's raters and the history", "raters", rows, labels)


def comparison_table(comparison: Comparison) -> TextTable:
    rows = [
        [
            each.mode,
            events_label(each.history),
            f"{each.before:.3f}",
            cell(each.change, "+.3f") if each.change else "the mode is gone",
            "WORSE" if each.worse else "ok",
        ]
        for each in comparison.changes
    ]
    header = "mode", "history", "nDCG before", "change", "verdict"
    return TextTable(f"Against bundle {comparison.against}", header, rows)


def verdict(comparison: Comparison) -> str:
    said = (
        f"The new bundle is worse: nDCG fell by over {comparison.tolerance * 100:g}%, beyond chance."
        if comparison.worse
        else "The new bundle is not measurably worse."
    )
    caveat = " The two had different test cases, so a change may come from the data and not the bundle."
    return said if comparison.paired else said + caveat


def as_text(found: Evaluation, comparison: Comparison | None = None, every_history: bool = False) -> str:
    grids = [ndcg_table(found)]
    grids += [grid for name in (HISTORIES if every_history else ["all"]) for grid in page_tables(found, name)]
    grids += [prediction_table(found), uncertainty_table(found)]
    if comparison:
        grids.append(comparison_table(comparison))
    parts = [f"{plain(grid.title)}\n{table(grid.header, grid.rows)}" for grid in grids]
    return "\n\n".join(
        ["\n".join([*found.notes, READING]), *parts, *([verdict(comparison)] if comparison else [])]
    )
