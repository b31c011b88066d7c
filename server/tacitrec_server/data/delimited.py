"""Rewriting delimited text in one strict form, with a line for each line of the file.

DuckDB's own CSV reader skips blank lines and guesses at quotes, so its rows cannot be traced back to the
file. In the staged form nothing is quoted, and each line starts with a mark, so none is blank.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

CELL = "\x1f"  # between cells
BREAK = "\x1e"  # a line break inside a cell
GOOD, UNCLOSED, LEFT = "r", "q", "s"  # A line has one of these marks. The last leaves it to another worker.


def staged_row(cells: Iterable[str], mark: str = GOOD) -> str:
    """One row as a line of the staged form."""
    return CELL.join((mark, *cells)).replace("\r\n", BREAK).replace("\n", BREAK).replace("\r", BREAK) + "\n"


def staged_text(text: str, separator: str) -> str:
    """Whole lines of a file, in the staged form."""
    text = text.replace(CELL, " ").replace(BREAK, " ").removesuffix("\n")
    if separator == " ":
        text = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text).replace("\t", " ")
    if '"' in text and separator != "::":  # MovieLens never quotes, and its titles hold quotation marks
        return "".join(_unquoted(text.split("\n"), separator))
    text = re.sub(" +", CELL, text) if separator == " " else text.replace(separator, CELL)
    start = GOOD + CELL
    return start + text.replace("\n", "\n" + start) + "\n"


def first_rows(text: str, separator: str) -> list[Sequence[str]]:
    """The cells of a file's first lines."""
    if separator == " ":
        text = re.sub(r"\A#\s+", "", text)  # as numpy.savetxt writes a header
    lines = staged_text(text, separator).split("\n")[:-1]
    return [[cell.replace(BREAK, "\n").strip() for cell in line.split(CELL)[1:]] for line in lines]


def _unquoted(lines: Sequence[str], separator: str) -> Iterator[str]:
    if len(separator) > 1:
        lines, separator = [line.replace(separator, CELL) for line in lines], CELL
    done = 0
    while done < len(lines):
        start = done
        rest = (lines[number] + "\n" for number in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                spanned = start + reader.line_num - done
                yield staged_row(cells) + f"{GOOD}\n" * (spanned - 1)
                done += spanned
        except csv.Error:
            yield _loosely(lines[done], separator)
            done += 1


def _loosely(line: str, separator: str) -> str:
    """A line that breaks the rules of quoting, read as its author most likely meant it."""
    tidy = re.sub(f'" +(?={re.escape(separator)}|$)', '"', line).replace('\\"', '""')
    try:
        (cells,) = islice(csv.reader([tidy], delimiter=separator, skipinitialspace=True, strict=True), 1)
    except csv.Error:
        cells = line.split(separator)
        whole = separator == "\t" or all(cell.count('"') % 2 == 0 for cell in cells)
        return staged_row(cells, GOOD if whole else UNCLOSED)
    return staged_row(cells)
