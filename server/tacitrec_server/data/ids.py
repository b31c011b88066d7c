"""What spreadsheets and data frames do to ids. Ids are opaque, so two that differ are never made one."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

ID_COLUMNS = ("user", "account", "item", "id")
# What R, pandas, SQL and spreadsheets write for a missing value.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "NaT", "\\N", "-")
TOTALS = ("total", "totals", "grand total", "sum")
# The id cannot be recovered from these, and different people or items would be merged under them.
DESTROYED = {
    "is a spreadsheet's or database's mark for no value": re.compile(
        r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)|\\N"
    ),
    "was rounded by a spreadsheet. Export the column again, as text": re.compile(r"\d[.,]\d+[Ee]\+\d\d"),
}
_FLOAT = re.compile(r"-?[0-9]+\.0")
_GROUPED = re.compile(r"[0-9]{1,3}([,. \u00a0\u202f][0-9]{3})*")


def are_floats(ids: Sequence[str]) -> bool:
    """Whether every id is written as 12.0, as pandas does to a column of integers once one is missing."""
    given = [id_ for id_ in ids if id_ not in MISSING]
    return bool(given) and all(map(_FLOAT.fullmatch, given))


def id_warnings(ids: Sequence[str]) -> Iterator[str]:
    """Signs of damage among these distinct ids, which could also be meant."""
    words = [id_ for id_ in ids if id_ and not (id_.isascii() and id_.isdecimal())]
    if not words:
        return
    if missing := [id_ for id_ in words if id_ in MISSING]:
        yield f"{missing[0]!r} is read as an id. If it stands for none, delete its rows"
    if all(_GROUPED.fullmatch(id_) for id_ in ids if id_):
        yield f"{words[0]!r} is read as written. If that is a thousands separator, export the ids as text"
    first: dict[str, str] = {}
    for id_ in ids:
        key = id_[:-2] if _FLOAT.fullmatch(id_) else unicodedata.normalize("NFKC", id_).casefold()
        if first.setdefault(key, id_) != id_:
            yield f"{first[key][:60]!a} and {id_[:60]!a} look alike, and are read as two different ids"
            return
