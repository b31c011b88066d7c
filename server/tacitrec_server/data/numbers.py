"""Numbers as people write them: 4.5, 4,5, 1 234, 1,234.5."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tacitrec_server.data.database import Database
from tacitrec_server.data.options import Decimal
from tacitrec_shared.arrays import Floats, Mask

_GAPS = "[ '’\u00a0\u202f\u2009]"
_TO_ASCII = "'−．，０１２３４５６７８９', '-.,0123456789'"
_PLAIN = r"-?[0-9]+(\.[0-9]([0-9]([0-9][0-9]+)?)?)?"  # any decimals but three, which could be thousands
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # a thousand, or one and a bit


def _pattern(mark: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}((\{group}\d\d)*\{group}\d{{3}})+|[1-9]\d{{0,2}}({_GAPS}\d{{3}})+"
    return rf"[+-]?(({whole})(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?"


_POINT, _COMMA = _pattern(".", ","), _pattern(",", ".")


@dataclass(frozen=True)
class Parsed:
    """Each array is `(rows,)`. `values` is NaN where a cell is empty, unreadable or `ambiguous`."""

    values: Floats
    ambiguous: Mask
    form: str = ""


def parse_numbers(
    db: Database, columns: Sequence[str], decimal: Decimal | None, semicolons: bool
) -> list[Parsed]:
    """Columns of `cells`. The clear cells of each settle its doubtful ones, such as 1,234.

    They are stacked as one, since planning these queries takes longer than running them on a short column.
    """
    stacked = f"SELECT {columns[0]} AS cell, 0 AS place FROM cells"
    if columns[1:]:
        places = f"unnest(range({len(columns)}))"
        stacked = f"SELECT unnest([{', '.join(columns)}]) AS cell, {places} AS place FROM cells"
    point, comma, either = (f"regexp_full_match(text, $${form}$$)" for form in (_POINT, _COMMA, _EITHER))
    # Numbers such as 12 and 9.99 are nearly all of a large file, and need none of the patterns.
    cells = f"""(
        SELECT place, regexp_full_match(cell, '{_PLAIN}') AS plain,
            CASE WHEN plain THEN cell ELSE translate(cell, {_TO_ASCII}) END AS text FROM ({stacked}))"""
    points, commas = np.zeros((2, len(columns)), bool)
    for place, *found in db.sql(f"""
        SELECT place, bool_or(CASE WHEN plain THEN '.' IN text ELSE {point} AND NOT {comma} END),
            bool_or(CASE WHEN plain THEN false ELSE {comma} AND NOT {point} END)
        FROM {cells} GROUP BY place""").fetchall():
        points[place], commas[place] = found
    by_comma = np.full(len(columns), decimal == "comma") if decimal else commas & ~points
    unsettled = (points == commas) & (decimal is None)
    bare = f"regexp_replace(text, $${_GAPS}$$, '', 'g')"
    with_comma = f"replace(replace({bare}, '.', ''), ',', '.')"
    number = f"""CASE WHEN plain THEN text WHEN {_among(by_comma)} AND {comma} THEN {with_comma}
        WHEN {point} THEN replace({bare}, ',', '') WHEN {comma} THEN {with_comma} END"""
    doubtful = f"{_among(unsettled)} AND {either} AND ({_among(commas | semicolons)} OR ',' IN text)"
    read = db.sql(f"""
        SELECT CASE WHEN doubtful OR NOT isfinite(number) THEN 'nan' ELSE coalesce(number, 'nan') END
            AS number, doubtful
        FROM (SELECT TRY_CAST({number} AS DOUBLE) AS number,
            CASE WHEN plain THEN false ELSE {doubtful} END AS doubtful FROM {cells})""").fetchnumpy()
    values, ambiguous = (
        np.asarray(read[name]).reshape(-1, len(columns)).T for name in ("number", "doubtful")
    )
    forms = np.where(by_comma & commas, "decimal commas", "").tolist()
    return list(map(Parsed, values, ambiguous, forms))


def _among(chosen: Mask) -> str:
    """The test that a stacked cell is from one of these columns."""
    if chosen.all() or not chosen.any():
        return str(chosen.all())
    return f"place IN ({', '.join(map(str, np.flatnonzero(chosen)))})"
