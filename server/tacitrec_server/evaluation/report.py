"""An evaluation as one HTML file, which runs no script and fetches nothing."""

import base64
import html
import io

from matplotlib import rc_context
from matplotlib.figure import Figure

from tacitrec_server.evaluation import tables
from tacitrec_server.evaluation.comparison import Comparison
from tacitrec_server.evaluation.plots import pages_plot, uncertainty_plot
from tacitrec_server.evaluation.results import HISTORIES, Evaluation
from tacitrec_server.terminal import plain

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { overflow-wrap: anywhere } h2 { margin-top: 2.5rem } img { width: 100% } summary { cursor: pointer }
div { overflow-x: auto; margin: 1.25rem 0 }
caption { text-align: left; font-weight: 600; white-space: nowrap }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #ddd }
</style>"""


def _text(text: str) -> str:
    return html.escape(plain(text))


def _table(grid: tables.TextTable) -> str:
    header = "".join(f"<th>{_text(name)}</th>" for name in grid.header)
    rows = "".join(f"\n<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in grid.rows)
    return f"<div><table><caption>{_text(grid.title)}</caption><tr>{header}</tr>{rows}</table></div>"


def _image(figure: Figure, description: str) -> str:
    drawn = io.BytesIO()
    with rc_context({"svg.hashsalt": "tacitrec"}):  # the same evaluation gives the same bytes
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"
    return f'<img alt="{_text(description)}" src="{source}">'


def as_html(found: Evaluation, name: str, comparison: Comparison | None = None) -> bytes:
    """`name` is what to call the data."""
    title = _text(f"Evaluation on {name}")
    notes = (f"Bundle {found.bundle_id}.", *found.notes, tables.READING)
    parts = [_HEAD, f"<title>{title}</title>", f"<h1>{title}</h1>"]
    parts += ["<ul>", *(f"<li>{_text(note)}</li>" for note in notes), "</ul>"]
    if comparison:
        parts += ["<h2>Comparison</h2>", f"<p><strong>{_text(tables.verdict(comparison))}</strong></p>"]
        parts.append(_table(tables.comparison_table(comparison)))
    parts += [
        "<h2>Pages</h2>",
        _image(pages_plot(found), "nDCG and the long-tail rate against the length of the history"),
        _table(tables.ndcg_table(found)),
    ]
    for history in reversed(list(HISTORIES)):
        opening = "<details open>" if history == "all" else "<details>"
        parts += [opening, f"<summary>Every figure, with {tables.events_label(history)}</summary>"]
        parts += [*map(_table, tables.page_tables(found, history)), "</details>"]
    shown = [(each.item_id, each.title, f"{each.share:.1%}") for each in found.most_shown]
    parts += [
        _table(tables.TextTable("The default mode's most shown items", ("item", "title", "of pages"), shown)),
        "<h2>Predictions</h2>",
        "<p>An honest model's uncertainty equals its log loss, and its interval holds 0.9 of ratings.</p>",
        _table(tables.prediction_table(found)),
        "<h2>Uncertainty</h2>",
        _image(
            uncertainty_plot(found), "Uncertainty against the length of the history and the item's support"
        ),
        _table(tables.uncertainty_table(found)),
        "</html>\n",
    ]
    return "\n".join(parts).encode(errors="backslashreplace")  # a file's name need not be valid Unicode
