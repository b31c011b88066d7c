"""An evaluation as one HTML file, which runs no script and fetches nothing."""

import base64
import html
import io
from collections.abc import Iterable, Iterator

from matplotlib import rc_context
from matplotlib.figure import Figure

from tacitrec import MODES
from tacitrec_server.console.text import plain
from tacitrec_server.evaluation import tables
from tacitrec_server.evaluation.comparison import Comparison
from tacitrec_server.evaluation.glossary import READING
from tacitrec_server.evaluation.plots import plots
from tacitrec_server.evaluation.results import BASELINE, BASELINE_SUMMARIES, WHOLE, Evaluation

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 16px/1.45 system-ui, sans-serif; max-width: 50rem; margin: 1.25rem auto; padding: 0 1rem;
  color: #1c1c1c; background: #fff; overflow-wrap: break-word }
h1 { font-size: 1.4rem } h2 { font-size: 1.2rem; margin-top: 2rem }
h3 { font-size: 1rem; margin: 1.5rem 0 .3rem }
#verdict { background: #eef5fa; border-left: 4px solid #0072b2; padding: .1rem 1rem }
#verdict p:first-child { font-size: 1.2rem; font-weight: 600 }
summary { cursor: pointer; padding: .7rem 0; font-weight: 600 } details { border-top: 1px solid #ddd }
figure { display: inline-block; margin: 1rem 1rem 0 0; max-width: 100% } img { max-width: 100% }
figcaption, dt { font-weight: 600 } dd { margin: 0 0 .6rem } dl, small { color: #4a4a4a }
dl { font-size: .9rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .9rem; min-width: 100% }
th, td { text-align: left; padding: .25rem .5rem .25rem 0; border-bottom: 1px solid #ddd }
thead th { vertical-align: bottom }
tr > :first-child { position: sticky; left: 0; background: #fff }
tbody th { font-weight: 500 }
.bar { width: 100%; min-width: 6rem; vertical-align: middle } .bar div { height: .8rem; background: #0072b2 }
.bar .baseline { background: #999 } .bars th, .bars td { white-space: nowrap }
@media (max-width: 40rem) { .scroll small { display: block } table { font-size: .8rem } }
</style>"""


def _text(text: str) -> str:
    return html.escape(plain(text))


def _definitions(meanings: Iterable[tuple[str, str]]) -> str:
    return f"<dl>{''.join(f'<dt>{_text(name)}</dt><dd>{_text(text)}</dd>' for name, text in meanings)}</dl>"


def _cell(text: str) -> str:
    value, sign, reach = _text(text).partition(" ±")
    return f"<td>{value} <small>±{reach}</small></td>" if sign else f"<td>{value}</td>"


def _table(grid: tables.TextTable, explained: bool = True) -> str:
    header = "".join(f'<th scope="col">{_text(name)}</th>' for name in grid.header)
    rows = "\n".join(
        f'<tr><th scope="row">{_text(name)}</th>{"".join(map(_cell, cells))}</tr>'
        for name, *cells in grid.rows
    )
    definitions = _definitions(grid.measures) if explained and grid.measures else ""
    body = f"<table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>"
    return f'<h3>{_text(grid.title)}</h3><div class="scroll">{body}</div>{definitions}'


def _bars(found: Evaluation) -> str:
    """nDCG with whole histories, the best first."""
    measured = [
        (row.ranker, each) for row in found.pages if row.history == WHOLE and (each := row.figures["ndcg"])
    ]
    measured.sort(key=lambda pair: -pair[1].value)
    most = max((each.value for _, each in measured), default=0) or 1
    rows = []
    for name, each in measured:
        kind = "baseline" if name.startswith(BASELINE) else "mode"
        bar = f'<td class="bar"><div class="{kind}" style="width: {each.value / most:.0%}"></div></td>'
        label = _text(tables.row_name(found, name))
        rows.append(f'<tr><th scope="row">{label}</th>{bar}{_cell(tables.cell(each))}</tr>')
    return f'<table class="bars">{"".join(rows)}</table>'


def _image(caption: str, figure: Figure) -> str:
    drawn = io.BytesIO()
    with rc_context({"svg.hashsalt": "tacitrec"}):  # the same evaluation gives the same bytes
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"
    return f'<figure><figcaption>{caption}</figcaption><img alt="{caption}" src="{source}"></figure>'


def _details(summary: str, *parts: str) -> str:
    return "\n".join([f"<details><summary>{_text(summary)}</summary>", *parts, "</details>"])


def _row_meanings(found: Evaluation) -> Iterator[tuple[str, str]]:
    for name in dict.fromkeys(row.ranker for row in found.pages):
        meaning = BASELINE_SUMMARIES.get(name) or f"“{MODES[name].label}”. {MODES[name].summary}"
        if name == found.default_mode:
            meaning += " Apps get this from recommend(). It is measured before any click has taught it."
        yield tables.row_name(found, name), meaning


def as_html(found: Evaluation, name: str, comparison: Comparison | None = None) -> bytes:
    """`name` is what to call the data."""
    title, compared = (
        _text(f"Evaluation on {name}"),
        [tables.comparison_text(comparison)] if comparison else [],
    )
    shown = [(each.title or each.item_id, each.item_id, f"{each.share:.1%}") for each in found.most_shown]
    most_shown = tables.TextTable(f'Shown most by "{found.default_mode}"', ("item", "id", "of pages"), shown)
    notes = (f"Bundle {found.bundle_id}.", *found.notes)
    verdict = "".join(f"<p>{_text(each)}</p>" for each in (*compared, *found.verdict))
    parts = [
        f"{_HEAD}\n<title>{title}</title>\n<h1>{title}</h1>",
        f'<section id="verdict">{verdict}</section>',
        *([_table(tables.comparison_table(comparison))] if comparison else []),
        "<h2>Accuracy</h2>",
        f"<p>How high a page of {found.k} puts what the user went on to like (nDCG). Blue bars are "
        f"the bundle's modes, and grey ones simpler methods. {READING}</p>",
        _bars(found),
        _details("What each mode and baseline is", _definitions(_row_meanings(found))),
        _table(tables.headline_table(found, WHOLE)),
        *(_image(*plot) for plot in plots(found)),
        "<h2>More</h2>",
        _details("How it was measured", "<ul>", *(f"<li>{_text(note)}</li>" for note in notes), "</ul>"),
        _details(
            "Other measures of the pages", *map(_table, tables.page_tables(found, WHOLE)), _table(most_shown)
        ),
        _details(
            "Predictions", _table(tables.prediction_table(found)), _table(tables.uncertainty_table(found))
        ),
    ]
    if shorter := [each for each in found.histories if each != WHOLE]:
        grids = [grid for each in reversed(shorter) for grid in tables.page_tables(found, each)]
        parts.append(
            _details(
                "Shorter histories", *(_table(grid, False) for grid in (tables.ndcg_table(found), *grids))
            )
        )
    return "\n".join([*parts, "</html>\n"]).encode(
        errors="backslashreplace"
    )  # a file's name may not be Unicode
