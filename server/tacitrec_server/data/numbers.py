"""Numbers as people write them: 4.5, 4,5, 1 234, 1,234.5."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tacitrec_server.data.database import Database
from tacitrec_shared.arrays import Floats, Mask

_GAPS = "[ '’\u00a0\u202f\u2009]"
_TO_ASCII = "'−．，０１２３４５６７８９', '-.,0123456789'"
_PLAIN = r"-?[0-9]+(\.[0-9]([0-9]([0-9][0-9]+)?)?)?"  # any decimals but three, which could be thousands
_POINT, _COMMA, _EITHER_POINT, _EITHER_COMMA = 1, 2, 3, 4  # cells such as 4.5, 4,5, 1.234 and 1,234


@dataclass(frozen=True)
class Parsed:
    """Each array is `(rows,)`. `values` is NaN where a cell is empty, unreadable or `ambiguous`.

    `clues` names each convention that some cell plainly follows, and has "either" if one could follow both.
    """

    values: Floats
    ambiguous: Mask
    form: str = ""
    clues: Sequence[str] = ()


def parse_numbers(
    db: Database, columns: Sequence[str], decimal: str | None, semicolons: bool, strict: bool
) -> Iterator[Parsed]:
    """These columns of `cells`. A cell that reads two ways takes the mark of the clear cells, if they agree.

    With no clear cell 1.234 has a decimal point, unless `semicolons` separate the cells. If `strict`, a
    further row never gives such a cell another value: it can only make it ambiguous.
    """

    def reading(mark: str, group: str, plain: str) -> str:
        whole = rf"\d+|[1-9]\d{{0,2}}((\{group}\d\d)*\{group}\d{{3}})+|[1-9]\d{{0,2}}({_GAPS}\d{{3}})+"
        form = rf"[+-]?(({whole})(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?"
        bare = f"replace(replace(regexp_replace(text, $${_GAPS}$$, '', 'g'), '{group}', ''), ',', '.')"
        text = f"CASE WHEN plain THEN {plain} WHEN regexp_full_match(text, $${form}$$) THEN {bare} END"
        return f"TRY_CAST({text} AS DOUBLE)"

    # The columns are stacked as one, since planning this takes longer than running it on a short column.
    # Numbers such as 12 and 9.99 are nearly all of a large file, and need none of the patterns.
    read = db.sql(f"""
        SELECT coalesce(point, comma, 'nan'), CASE WHEN coalesce(point, comma) IS NULL OR point = comma THEN 0
            WHEN comma IS NULL THEN {_POINT} WHEN point IS NULL THEN {_COMMA}
            WHEN '.' IN text THEN {_EITHER_POINT} ELSE {_EITHER_COMMA} END::TINYINT
        FROM (SELECT text, {reading(".", ",", "text")} AS point,
            {reading(",", ".", "CASE WHEN '.' NOT IN text THEN text END")} AS comma
        FROM (SELECT regexp_full_match(cell, '{_PLAIN}') AS plain,
            CASE WHEN plain THEN cell WHEN ':' NOT IN cell THEN translate(cell, {_TO_ASCII}) END AS text
        FROM (SELECT unnest([{", ".join(columns)}]) AS cell FROM cells)))""").fetchnumpy()
    for values, mark in zip(*(np.reshape(each, (-1, len(columns))).T for each in read.values()), strict=True):
        points, commas = _POINT in mark, _COMMA in mark
        by_comma = decimal == "comma" if decimal else commas and not points
        presumed = (mark == _EITHER_POINT) & (not semicolons)
        ambiguous = (mark >= _EITHER_POINT) & (decimal is None)
        clues = [*compress(("point", "comma", "either"), (points, commas, ambiguous.any()))]
        if points != commas:
            ambiguous &= presumed & (strict and by_comma)
        elif not points:
            ambiguous &= ~presumed
        if by_comma:
            values[mark == _EITHER_POINT] = np.round(1000 * values[mark == _EITHER_POINT], 6)
            values[mark == _EITHER_COMMA] /= 1000
        values[ambiguous | np.isinf(values)] = np.nan
        yield Parsed(values, ambiguous, "decimal commas" if by_comma and commas else "", clues)
