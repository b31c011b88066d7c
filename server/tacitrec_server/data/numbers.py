"""Numbers as people write them: 4.5, 4,5, 1 234, 1,234.5."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tacitrec_server.data.database import Database
from tacitrec_shared.arrays import Floats, Mask

_GAPS = "[ '’\u00a0\u202f\u2009]"
_TO_ASCII = "'−．，０１２３４５６７８９', '-.,0123456789'"
_PLAIN = r"-?[0-9]+(\.[0-9]([0-9]([0-9][0-9]+)?)?)?"  # any decimals but three, which could be thousands


@dataclass(frozen=True)
class Parsed:
    """Each array is `(rows,)`. `values` is NaN where a cell is empty, unreadable or `ambiguous`."""

    values: Floats
    ambiguous: Mask
    form: str = ""


def both_readings(db: Database, columns: Sequence[str]) -> Iterator[tuple[Floats, Floats]]:
    """Each of these columns of `cells` with a decimal point and with a decimal comma, or NaN.

    They are stacked as one, since planning this query takes longer than running it on a short column.
    """

    def reading(mark: str, group: str, plain: str) -> str:
        whole = rf"\d+|[1-9]\d{{0,2}}((\{group}\d\d)*\{group}\d{{3}})+|[1-9]\d{{0,2}}({_GAPS}\d{{3}})+"
        form = rf"[+-]?(({whole})(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?"
        bare = f"replace(replace(regexp_replace(text, $${_GAPS}$$, '', 'g'), '{group}', ''), ',', '.')"
        text = f"CASE WHEN plain THEN {plain} WHEN regexp_full_match(text, $${form}$$) THEN {bare} END"
        return f"coalesce(TRY_CAST({text} AS DOUBLE), 'nan')"

    # Numbers such as 12 and 9.99 are nearly all of a large file, and need none of the patterns.
    read = db.sql(f"""
        SELECT {reading(".", ",", "text")} AS point,
            {reading(",", ".", "CASE WHEN '.' NOT IN text THEN text END")} AS comma
        FROM (SELECT regexp_full_match(cell, '{_PLAIN}') AS plain,
            CASE WHEN plain THEN cell ELSE translate(cell, {_TO_ASCII}) END AS text
            FROM (SELECT unnest([{", ".join(columns)}]) AS cell FROM cells))""").fetchnumpy()
    finite = (np.where(np.isinf(each), np.nan, each).reshape(-1, len(columns)).T for each in read.values())
    return zip(*finite, strict=True)


def settle(point: Floats, comma: Floats, decimal: str | None, semicolons: bool, strict: bool) -> Parsed:
    """A column's numbers. A cell that reads two ways takes the mark of the clear cells, if they agree.

    With no clear cell 1.234 has a decimal point, unless `semicolons` separate the cells. If `strict`, a
    further row never gives such a cell another value: it can only make it ambiguous.
    """
    points, commas = (~np.isnan(point) & np.isnan(comma)).any(), (np.isnan(point) & ~np.isnan(comma)).any()
    presumed = (np.abs(point) < np.abs(comma)) & (not semicolons)
    by_comma = decimal == "comma" if decimal else commas and not points
    ambiguous = (np.abs(point - comma) > 0) & (decimal is None)
    if points != commas:
        ambiguous &= presumed & (strict and by_comma)
    elif not points:
        ambiguous &= ~presumed
    first, second = (comma, point) if by_comma else (point, comma)
    values = np.where(ambiguous, np.nan, np.where(np.isnan(first), second, first))
    return Parsed(values, ambiguous, "decimal commas" if by_comma and commas else "")
