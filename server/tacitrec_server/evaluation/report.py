"""An evaluation as tables, for the terminal and for one HTML file that runs no script and fetches nothing."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader

from tacitrec import MODES
from tacitrec_server.console.text import plain, table
from tacitrec_server.evaluation.comparison import Comparison
from tacitrec_server.evaluation.estimates import Estimate
from tacitrec_server.evaluation.results import BASELINE_SUMMARIES, WHOLE, Evaluation, Figures

READING = "± is the reach of a 95% confidence interval over test users. It leaves out the luck of training."
# Each table's headings, by the figure's key in the JSON. report.html explains them.
HEADLINE = {"ndcg": "nDCG", "ndcg_over_best": "/ best baseline"}
BY_VISIT = HEADLINE | {"ndcg": "next visit", "ndcg_new": "new items", "ndcg_new_over_best": "new / best"}
ACCURACY = {"ndcg_over_ease": "nDCG / EASE", "hit_rate": "hit rate", "recall": "recall"}
ACCURACY |= {"precision": "precision", "f": "F", "mrr": "MRR"}
BREADTH = {"long_tail": "long tail", "rating_fairness": "rating fairness", "coverage": "coverage"}
PREDICTION = {"rmse": "RMSE", "interval_90": "in 90% interval", "calibration_error": "calibration error"}
PREDICTION |= {"log_loss": "log loss (bits)", "uncertainty": "uncertainty (bits)"}


@dataclass(frozen=True)
class Grid:
    """A table of text, each of whose rows starts with its name."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def as_text(found: Evaluation, comparison: Comparison | None = None, every_history: bool = False) -> str:
    """The verdict, the tables, and how it was measured. A comparison comes last, where a log ends."""

    def wrapped(texts: Sequence[str]) -> str:
        return "\n".join(textwrap.fill(t, 100, subsequent_indent="  ", break_on_hyphens=False) for t in texts)

    def drawn(grid: Grid) -> str:
        return f"{plain(grid.title)}\n{table(grid.header, grid.rows)}"

    parts = [wrapped(found.verdict), *map(drawn, _grids(found, every_history))]
    parts.append(wrapped([*found.notes, READING]))
    return "\n\n".join(parts + ([drawn(_changes(comparison)), _outcome(comparison)] if comparison else []))


def as_html(found: Evaluation, name: str, comparison: Comparison | None = None) -> bytes:
    """The report. `name` is what to call the data, and may be a file's name that is not Unicode."""
    loader = PackageLoader(__package__, "")
    template = Environment(loader=loader, autoescape=True, finalize=lambda value: plain(str(value)))
    shown = [(each.title or each.item_id, each.item_id, f"{each.share:.1%}") for each in found.most_shown]
    meanings = {mode: each.summary for mode, each in MODES.items()} | BASELINE_SUMMARIES
    whole = [row for row in found.pages if row.history == WHOLE]
    page = template.get_template("report.html").render(
        name=name,
        found=found,
        verdict=[*([_outcome(comparison)] if comparison else []), *found.verdict],
        changes=comparison and _changes(comparison),
        bars={_label(found, row.ranker): ndcg.value for row in whole if (ndcg := row.figures["ndcg"])},
        grids=[*_grids(found, True), Grid("Shown most by the default", ("item", "id", "of pages"), shown)],
        meanings={row.ranker: meanings[row.ranker] for row in whole if row.ranker in meanings},
        reading=READING,
    )
    return page.encode(errors="backslashreplace")


def _grids(found: Evaluation, every_history: bool) -> Iterator[Grid]:
    lengths = {name: "1 event" if name == "1" else f"{name} events" for name in found.histories}
    pages: dict[str, dict[str, Figures]] = {name: {} for name in lengths}
    gains: dict[str, dict[str, Estimate | None]] = {}
    bits: dict[str, dict[str, Estimate | None]] = {}
    for row in found.pages:
        pages[row.history][_label(found, row.ranker)] = row.figures
        gains.setdefault(_label(found, row.ranker), {})[row.history] = row.figures["ndcg"]
    for band in found.uncertainty:
        bits.setdefault(band.support, {})[band.history] = band.figures["uncertainty"]
    headline = BY_VISIT | {"ndcg_repeat": "repeats"} if found.test_visits else HEADLINE
    yield _grid(f"nDCG of pages of {found.k}, with whole histories", "mode", pages[WHOLE], headline)
    if len(lengths) > 1:
        measured = {name: row for name, row in gains.items() if len(row) > 1}
        yield _grid("nDCG by the length of the history", "mode", measured, lengths)
    for name in reversed(lengths) if every_history else [WHOLE]:
        yield _grid(f"Accuracy with {lengths[name]}", "mode", pages[name], ACCURACY)
        yield _grid(f"Breadth with {lengths[name]}", "mode", pages[name], BREADTH)
    predictors = {f"{row.predictor}, history {row.history}": row.figures for row in found.predictions}
    yield _grid("Predictions of the hidden events", "predictor", predictors, PREDICTION)
    yield _grid("Uncertainty in bits, by the item's raters and the history", "raters", bits, lengths)


def _grid(title: str, first: str, rows: Mapping[str, Figures], headings: Mapping[str, str]) -> Grid:
    """A figure that no row has gets no column."""
    keys = [key for key in headings if any(figures.get(key) for figures in rows.values())]
    cells = [[name, *(_cell(figures.get(key)) for key in keys)] for name, figures in rows.items()]
    return Grid(title, [first, *(headings[key] for key in keys)], cells)


def _cell(found: Estimate | None, form: str = ".3f") -> str:
    reach = found and max(found.high - found.value, found.value - found.low)
    return f"{found.value:{form}} ±{reach:.3f}" if found else "-"


def _label(found: Evaluation, ranker: str) -> str:
    return f"{ranker} (default)" if ranker == found.default_mode else ranker


def _changes(comparison: Comparison) -> Grid:
    rows = [
        [c.mode, c.history, f"{c.before:.3f}", _cell(c.change, "+.3f"), "WORSE" if c.worse else "ok"]
        for c in comparison.changes
    ]
    header = "mode", "history", "nDCG before", "change", "verdict"
    return Grid(f"Against bundle {comparison.against}", header, rows)


def _outcome(comparison: Comparison) -> str:
    worse = f"worse: nDCG fell by over {comparison.tolerance * 100:g}%, beyond chance, or a mode is gone"
    said = f"The new bundle is {worse if comparison.worse else 'not measurably worse'}."
    caveat = " The two had different test cases, so a change may come from the data and not the bundle."
    return said if comparison.paired else said + caveat
