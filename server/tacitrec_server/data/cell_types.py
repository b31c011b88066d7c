"""What a catalog's cells are: text, numbers, true or false, dates or lists."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from tacitrec_server.console.progress import tracked
from tacitrec_server.data.ids import MISSING, mostly
from tacitrec_server.data.layout import folded
from tacitrec_server.data.numbers import Parsed
from tacitrec_server.data.table import Frame
from tacitrec_server.data.times import DATE, DAY
from tacitrec_server.errors import Option
from tacitrec_shared.arrays import Mask
from tacitrec_shared.format.catalog import EARLIEST, Cell

TEXT_HEADER = re.compile(r"^(title|name)|description|summary|synopsis|abstract|overview|plot|(text|html)$")
_BATCH_CELLS = 500_000
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_NO_TAGS = (*MISSING, "(no genres listed)")
_ENTRY = r"""'([^']*)'|"([^"]*)"|([^\s,:'"\[\]{}][^,:"\[\]{}]*)"""
# What stands before a number, the number, and what follows it.
_QUANTITY = re.compile(
    r"((?:[A-Z]{0,2}[$€£¥₹₩]|[A-Z]{3}\s)?)\s?([-−]?[\d.,]+(?:[\s'’][\d.,]+)*)(\s?[$€£¥₹₩%円]|\s[^\W\d]{1,4}\.?|)"
)
_CODE = re.compile(r"0\d+|\d{16,}")  # as a number it would lose its zeros or its last digits
_FIGURE = re.compile(r"(?i)\W{0,2}\d.{0,20}|true|false|yes|no")
# macOS stores an accent apart from its letter, and the same word would then not match itself.
_composed = partial(unicodedata.normalize, "NFC")


def split_tags(cells: Sequence[str], separator: str | None = None) -> list[tuple[str, ...]]:
    """Each cell's tags. One separator serves the whole column, so that "salt, fat|heat" is two tags."""
    distinct = set(cells)
    text = "".join(distinct)
    separator = separator or next((mark for mark in "|;,\n" if mark in text), "|")
    tags_of = {cell: _entries(_listed(cell) or cell.split(separator)) for cell in distinct}
    return [tags_of[cell] for cell in cells]


def _entries(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_composed(text) for text in map(str.strip, texts) if text not in _NO_TAGS))


def _listed(cell: str) -> list[str] | None:
    """The entries of a list as JSON, Python or PostgreSQL prints it, or None for any other text."""
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    try:
        if isinstance(entries := json.loads(cell), list):
            return [str(entry) for entry in entries if entry is not None] or [""]
    except (ValueError, RecursionError):
        pass
    if re.sub(_ENTRY, "", cell[1:-1]).strip(", \n") or re.fullmatch(r"""\[[^,'"]*""", cell):
        return None
    return ["".join(groups) for groups in re.findall(_ENTRY, cell[1:-1])] or [""]


def typed_columns(frame: Frame, names: Sequence[str], as_text: Collection[str]) -> Iterator[Sequence[Cell]]:
    """A column has a type if all its filled cells do, and is otherwise text. An empty cell is None."""
    size = _BATCH_CELLS // (len(frame) + 1) + 1  # short columns share a query, whose planning is slow
    for batch in tracked("Reading the catalog", [names[at : at + size] for at in range(0, len(names), size)]):
        cells = {name: frame.text(name) for name in batch}
        free = [name for name in batch if not (name in as_text or TEXT_HEADER.search(folded(name)))]
        given = {name: set(cells[name]).difference(MISSING) for name in free}
        units = {name: unit for name in free if (unit := _unit(given[name])) is not None}
        parsed = dict(zip(units, frame.try_numbers_of(units) if units else (), strict=True))
        for name in batch:
            typed = given.get(name) and _typed(frame, name, cells[name], given[name], parsed.get(name))
            yield typed or [_composed(cell) or None for cell in cells[name]]


def _unit(given: Collection[str]) -> str | None:
    """The one unit of cells that may be numbers, such as " USD" or "". None if they cannot be."""
    found = _QUANTITY.fullmatch(next(iter(given), ""))
    unit = found[1] or found[3] if found else ""
    figures = (cell.replace(unit, "", 1) if unit in cell else "" for cell in given)
    numeric = all(re.match(r"\s?[-+−.,．，\d]", each) and not _CODE.fullmatch(each) for each in figures)
    return unit if numeric else None


def _typed(frame: Frame, name: str, cells: list[str], given: set[str], numbers: Parsed | None) -> list[Cell]:
    """Empty for text. `given` has the distinct cells that are not missing."""
    if all(cell.casefold() in _TRUTH for cell in given):
        return list(map({cell: _TRUTH[cell.casefold()] for cell in given}.get, cells))
    filled = np.fromiter(map(given.__contains__, cells), bool)
    if numbers and (~np.isnan(numbers.values) | numbers.ambiguous)[filled].all():
        frame.accept_numbers(name, numbers)
        return [None if math.isnan(number) else number for number in numbers.values.tolist()]
    if all(DATE.fullmatch(cell) and re.search(r"\d{4}|/\d+/", cell) for cell in given):
        return _dates(frame, name, filled & ~frame.matches(name, "0000.*"))
    if any(cell[0] in "[{" and _listed(cell) and re.search("""[,'"]""", cell) for cell in given):
        lists = {cell: _entries(entries) for cell in given if (entries := _listed(cell))}
        return [lists.get(cell, _composed(cell) or None) for cell in cells]
    if mostly(_FIGURE, given) and not any(map(_CODE.fullmatch, given)):
        # A filter such as price < 10 cannot run on text, so the operator should hear of a near miss.
        truths = np.array([cell.casefold() in _TRUTH for cell in cells])
        fits = max(truths, ~np.isnan(frame.try_numbers(name).values), key=np.count_nonzero)
        if 2 * fits.sum() > filled.sum() or mostly(_QUANTITY, given):
            odd = filled & ~fits
            if not fits.any() and (unit := _unit([cells[odd.argmax()]])):
                odd &= [unit not in cell for cell in cells]
            row = int(odd.argmax())
            frame.doubts.append(
                f"{frame.path}, row {frame.row_number(row)}: {cells[row][:60]!r} keeps the column {name!r} "
                "as text. Write only numbers in one unit, or only true and false, to compare them"
            )
    return []


def _dates(frame: Frame, name: str, filled: Mask) -> list[Cell]:
    """As ISO 8601 text in UTC, which sorts as the dates do. Empty unless every filled cell is a date."""
    dates = frame.try_dates(name)
    if dates.ambiguous.any():
        frame.doubt(f"the dates in {name!r} stay text. To compare them, {Option('date_order'):pass}")
    if np.isnan(dates.values[filled]).any():
        return []
    known = dates.values >= EARLIEST
    seconds = np.where(known, dates.values, 0).astype(np.int64)
    texts = np.datetime_as_string(seconds.astype("M8[s]"), "s" if (seconds % DAY).any() else "D", "UTC")
    return [text if dated else None for text, dated in zip(texts.tolist(), known, strict=True)]
