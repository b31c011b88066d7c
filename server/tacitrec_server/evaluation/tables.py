"""An evaluation as tables of text, for the terminal and the report alike."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tacitrec_server.console.text import plain, table
from tacitrec_server.evaluation import glossary
from tacitrec_server.evaluation.comparison import Comparison
from tacitrec_server.evaluation.estimates import Estimate
from tacitrec_server.evaluation.glossary import Measure, Measures
from tacitrec_server.evaluation.results import WHOLE, Evaluation, Figures

_WIDTH = 100  # of a paragraph in the terminal, about that of the tables


@dataclass(frozen=True)
class TextTable:
    """Each row starts with its name. `measures` explain the columns."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    measures: Sequence[Measure] = ()


def cell(found: Estimate | None, form: str = ".3f") -> str:
    """The figure, and the longer reach of its interval."""
    if found is None:
        return "-"
    return f"{found.value:{form}} ±{max(found.high - found.value, found.value - found.low):.3f}"


def row_name(found: Evaluation, ranker: str) -> str:
    """A mode or baseline, with the default marked."""
    return f"{ranker} (default)" if ranker == found.default_mode else ranker


def _table_of(title: str, first: str, rows: Mapping[str, Figures], measures: Measures) -> TextTable:
    """A figure that no row has gets no column."""
    kept = {key: each for key, each in measures.items() if any(figures.get(key) for figures in rows.values())}
    cells = [[name, *(cell(figures.get(key)) for key in kept)] for name, figures in rows.items()]
    explained = [each for each in kept.values() if each.meaning]
    return TextTable(title, [first, *(each.heading for each in kept.values())], cells, explained)


def events_label(history: str) -> str:
    """A length of history in words."""
    return "1 event" if history == "1" else f"{history} events"


def _by_history(found: Evaluation) -> Measures:
    return {name: Measure(events_label(name), "") for name in found.histories}


def _of_pages(found: Evaluation, history: str, what: str, measures: Measures) -> TextTable:
    rows = {row_name(found, row.ranker): row.figures for row in found.pages if row.history == history}
    held = "whole histories" if history == WHOLE else f"a history of {events_label(history)}"
    return _table_of(f"{what} of pages of {found.k}, with {held}", "mode", rows, measures)


def headline_table(found: Evaluation, history: str) -> TextTable:
    """nDCG: with times, of the next visit, of new items and of repeats apart."""
    return _of_pages(found, history, "nDCG", glossary.BY_VISIT if found.test_visits else glossary.HEADLINE)


def page_tables(found: Evaluation, history: str) -> list[TextTable]:
    """The other measures of the pages."""
    return [
        _of_pages(found, history, "Accuracy", glossary.ACCURACY),
        _of_pages(found, history, "Breadth", glossary.BREADTH),
    ]


def ndcg_table(found: Evaluation) -> TextTable:
    """nDCG at each length of history."""
    rows: dict[str, dict[str, Estimate | None]] = {}
    for row in found.pages:
        rows.setdefault(row_name(found, row.ranker), {})[row.history] = row.figures["ndcg"]
    return _table_of(f"nDCG@{found.k} by the length of the history", "mode", rows, _by_history(found))


def prediction_table(found: Evaluation) -> TextTable:
    """Of `predict`, and of each item's average."""
    rows = {f"{row.predictor}, {events_label(row.history)}": row.figures for row in found.predictions}
    return _table_of("Predictions of the hidden events", "predictor", rows, glossary.PREDICTION)


def uncertainty_table(found: Evaluation) -> TextTable:
    """A row for each band of support."""
    rows: dict[str, dict[str, Estimate | None]] = {}
    for row in found.uncertainty:
        rows.setdefault(row.support, {})[row.history] = row.figures["uncertainty"]
    title = "Uncertainty in bits, by the item's raters and the history"
    return _table_of(title, "raters", rows, _by_history(found))


def comparison_table(comparison: Comparison) -> TextTable:
    """A row for each watched mode and history."""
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


def comparison_text(comparison: Comparison) -> str:
    """Whether the new bundle is worse."""
    said = (
        f"The new bundle is worse: nDCG fell by over {comparison.tolerance * 100:g}%, beyond chance."
        if comparison.worse
        else "The new bundle is not measurably worse."
    )
    caveat = " The two had different test cases, so a change may come from the data and not the bundle."
    return said if comparison.paired else said + caveat


def as_text(found: Evaluation, comparison: Comparison | None = None, every_history: bool = False) -> str:
    """The verdict, the tables, and how it was measured. A comparison comes last, where a log ends."""
    grids = [headline_table(found, WHOLE), *([ndcg_table(found)] if len(found.histories) > 1 else [])]
    grids += [
        grid for name in (found.histories if every_history else [WHOLE]) for grid in page_tables(found, name)
    ]
    grids += [prediction_table(found), uncertainty_table(found)]
    parts = [_paragraphs(found.verdict), *map(_drawn, grids), _paragraphs([*found.notes, glossary.READING])]
    if comparison:
        parts += [_drawn(comparison_table(comparison)), comparison_text(comparison)]
    return "\n\n".join(parts)


def _paragraphs(texts: Sequence[str]) -> str:
    return "\n".join(
        textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False) for text in texts
    )


def _drawn(grid: TextTable) -> str:
    return f"{plain(grid.title)}\n{table(grid.header, grid.rows)}"
