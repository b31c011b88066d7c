"""Numbers as people write them: 4.5, 4,5, 1 234, 1,234.5."""

from dataclasses import dataclass

import numpy as np

from tacitrec_server.data.database import Database
from tacitrec_server.data.options import Decimal
from tacitrec_shared.arrays import Floats, Mask

_GAPS = "[ '’\u00a0\u202f\u2009]"
_TO_ASCII = "'−．，０１２３４５６７８９', '-.,0123456789'"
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


def parse_numbers(db: Database, column: str, decimal: Decimal | None, semicolons: bool) -> Parsed:
    """A column of `cells`. Its clear cells settle its doubtful ones, such as 1,234."""
    text = f"CASE WHEN whole THEN {column} ELSE translate({column}, {_TO_ASCII}) END"
    point, comma, either = (f"regexp_full_match(text, $${form}$$)" for form in (_POINT, _COMMA, _EITHER))
    # Whole numbers are nearly all of a large file, and need none of the patterns.
    cells = f"(SELECT regexp_full_match({column}, '-?[0-9]+') AS whole, {text} AS text FROM cells)"
    ((points, commas),) = db.sql(f"""
        SELECT count(*) FILTER ({point} AND NOT {comma}), count(*) FILTER ({comma} AND NOT {point})
        FROM {cells} WHERE NOT whole""").fetchall()
    if decimal is None and bool(points) != bool(commas):
        decimal = "point" if points else "comma"
    doubtful = "false" if decimal else either if semicolons or commas else f"{either} AND ',' IN text"
    bare = f"regexp_replace(text, $${_GAPS}$$, '', 'g')"
    readings = [
        f"WHEN {point} THEN replace({bare}, ',', '')",
        f"WHEN {comma} THEN replace(replace({bare}, '.', ''), ',', '.')",
    ]
    ordered = " ".join(reversed(readings) if decimal == "comma" else readings)
    found = db.sql(f"""
        SELECT CASE WHEN doubtful OR NOT isfinite(number) THEN 'nan' ELSE coalesce(number, 'nan') END
            AS number, doubtful
        FROM (SELECT TRY_CAST(CASE WHEN whole THEN text {ordered} END AS DOUBLE) AS number,
            CASE WHEN whole THEN false ELSE {doubtful} END AS doubtful FROM {cells})""").fetchnumpy()
    form = "decimal commas" if decimal == "comma" and commas else ""
    return Parsed(np.asarray(found["number"]), np.asarray(found["doubtful"]), form)
