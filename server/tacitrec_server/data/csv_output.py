"""Writing CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# A leading apostrophe keeps a cell as text (OWASP, "CSV Injection"). Text that already starts with
# apostrophes gets one more, so that the reader can always take exactly one off.
FORMULA = r"'*[ \t\r\n]*[=+\-@]"
_FORMULA = re.compile(FORMULA)
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?")


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """A UTF-8 file in which no text can run as a formula. None is an empty cell."""
    out = io.StringIO()
    plain = csv.writer(out, lineterminator="\n")
    quoted = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in (header, *rows):
        cells = [_inert(cell) for cell in row]
        # In much of Europe a spreadsheet splits at semicolons, which would start a new cell mid-text.
        splits = any(isinstance(cell, str) and re.search("[;\t\r]", cell) for cell in cells)
        (quoted if splits else plain).writerow(cells)
    return out.getvalue().encode()


def _inert(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE.fullmatch(cell):
        return "'" + cell
    return cell
