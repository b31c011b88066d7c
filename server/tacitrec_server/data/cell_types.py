"""What a catalog's cells are: text, numbers, true or false, or lists."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from tacitrec_server.data.ids import MISSING, mostly
from tacitrec_server.data.layout import folded
from tacitrec_server.data.numbers import Parsed
from tacitrec_server.data.table import Frame
from tacitrec_shared.arrays import Mask
from tacitrec_shared.format.catalog import Cell

_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_NO_TAGS = (*MISSING, "(no genres listed)")
_SEPARATORS = "|;,\n"  # of a list; of two that occur, the earlier is taken
_ENTRY = r"""'([^']*)'|"([^"]*)"|([^\s,:'"\[\]{}][^,:"\[\]{}]*)"""
_PROSE_HEADER = re.compile(r"description|summary|synopsis|abstract|overview|plot|blurb|address|(text|html)$")
# A sentence's end, a link, a date, or five words on end.
PROSE = re.compile(r"(?s).*(\w[.!?](\s|$)|://|base64,|\d, \d{4}|(\w[^\s|;,]* +){4}\w).*")
_FIGURE = re.compile(r"[$€£¥]? ?[\d.,]+ ?([$€£¥%]|[^\W\d]{1,7})?")  # a number with its unit
# macOS stores an accent apart from its letter, and the same word would then not match itself.
_composed = partial(unicodedata.normalize, "NFC")
_MISSING = frozenset(MISSING)
_NUMBER_START = re.compile(r"[-+−.,．，\d]")
_LIKE_A_LIST = re.compile(rf"[{_SEPARATORS}\[{{]")
_CODE = re.compile(r"0\d+|\d{16,}")  # as a number it would lose its zeros or its last digits


def split_tags(cells: Sequence[str], separator: str | None = None) -> list[tuple[str, ...]]:
    """Each cell's tags. One separator serves the whole column, so that "salt, fat|heat" is two tags."""
    distinct = set(cells)
    separator = separator or _separator("".join(distinct))
    tags_of = {cell: _split(cell, separator) for cell in distinct}
    return [tags_of[cell] for cell in cells]


def _separator(text: str) -> str:
    return next((mark for mark in _SEPARATORS if mark in text), "|")


def _split(cell: str, separator: str) -> tuple[str, ...]:
    entries = (_composed(entry.strip()) for entry in _listed(cell) or cell.split(separator))
    return tuple(dict.fromkeys(entry for entry in entries if entry not in _NO_TAGS))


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
    """Booleans, numbers or lists where a column is such, and otherwise text. An empty cell is None."""
    for batch in frame.batches(names):
        cells = dict(zip(batch, frame.texts(batch), strict=True))
        given = {name: set(cells[name]) - _MISSING for name in batch}
        free = {name for name in batch if given[name] and not (name in as_text or _is_prose_header(name))}
        figures = [name for name in batch if name in free and _may_be_numbers(given[name])]
        parsed = dict(zip(figures, frame.try_numbers_of(figures), strict=True))
        for name in batch:
            yield (
                _typed(frame, name, cells[name], given[name], parsed.get(name))
                if name in free
                else _text(cells[name])
            )


def _is_prose_header(name: str) -> bool:
    return bool(_PROSE_HEADER.search(folded(name)))


def _may_be_numbers(given: Collection[str]) -> bool:
    return any(map(_NUMBER_START.match, given)) and not any(map(_CODE.fullmatch, given))


def _text(cells: Sequence[str]) -> list[Cell]:
    return [_composed(cell) or None for cell in cells]


def _typed(
    frame: Frame, name: str, cells: list[str], given: set[str], parsed: Parsed | None
) -> Sequence[Cell]:
    """`given` has the distinct cells that are not missing. Without `parsed`, none is a number."""
    if all(cell.casefold() in _TRUTH for cell in given):
        return list(map({cell: _TRUTH[cell.casefold()] for cell in given}.get, cells))
    if parsed or not any(map(_CODE.fullmatch, given)):
        filled = _rows_with(given, cells)
        numeric = ~np.isnan(parsed.values) | parsed.ambiguous if parsed else np.zeros(len(cells), bool)
        if parsed and numeric[filled].all():
            frame.accept_numbers(name, parsed)
            return [None if math.isnan(number) else number for number in parsed.values.tolist()]
        # A filter such as price < 10 would match nothing, so the operator should hear of a near miss.
        truths = _rows_with({cell for cell in given if cell.casefold() in _TRUTH}, cells)
        figures = _rows_with(set(filter(_FIGURE.fullmatch, given)), cells)
        nearest, kind = max((numeric, "a number"), (truths, "true or false"), key=lambda fit: fit[0].sum())
        if max(figures.sum(), nearest.sum()) > filled.sum() / 2:
            row = int((filled & ~nearest).argmax())
            frame.doubts.append(
                f"{frame.path}, row {frame.row_number(row)}: {cells[row][:60]!r} is not {kind}, "
                f"so the column {name!r} is read as text"
            )
            return _text(cells)
    lists = {cell: _split(cell, _separator(cell)) for cell in filter(_LIKE_A_LIST.search, given)}
    several = [cell for cell, entries in lists.items() if len(entries) > 1 or cell[:2] in ('["', "['")]
    unlisted = [cell[:300] for cell in several if not _listed(cell)]
    if not several or mostly(PROSE, unlisted) or any(cell.startswith(("{", "[{")) for cell in unlisted):
        return _text(cells)
    lists |= {cell: _split(cell, _separator(cell)) for cell in set(cells).difference(lists)}
    return [lists[cell] or None for cell in cells]


def _rows_with(chosen: Collection[str], cells: Sequence[str]) -> Mask:
    return np.fromiter(map(chosen.__contains__, cells), bool) if chosen else np.zeros(len(cells), bool)
