"""The worksheet of an xlsx file that holds the table, in the staged form of delimited text."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl

from tacitrec_server.console.progress import tracked
from tacitrec_server.data.delimited import staged_row
from tacitrec_server.data.layout import MAX_WORKBOOK, SAMPLE_ROWS, Layout, Schema, find_layout
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.errors import InputError, Option

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, OSError, SyntaxError, TypeError, ValueError)


def stage_workbook(path: Path, staged: Path, schema: Schema, options: ReadOptions) -> tuple[str, Layout]:
    """Write the rows to `staged`, and return the worksheet's title and layout. Raises `InputError`."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of the styles and extensions that it drops
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK:
                    raise InputError(f"{path}: the workbook unpacks to over {MAX_WORKBOOK >> 30} GB. Use CSV")
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                sizes = {sheet.title: sheet.max_row for sheet in book.worksheets}  # as recorded, if at all
                title, layout = _choose(path, book, schema, options)
                rows = tracked(f"Reading {path.name}", _rows(book[title]), sizes[title])
                with staged.open("w", encoding="utf-8", newline="") as out:
                    out.writelines(map(staged_row, rows))
        except _DAMAGE as error:
            advice = "If it is a zip archive, unpack it first"
            raise InputError(f"{path}: not a readable xlsx workbook ({error}). {advice}") from None
    return title, layout


def _choose(path: Path, book: Any, schema: Schema, options: ReadOptions) -> tuple[str, Layout]:
    """The one worksheet whose header matches the most of our names."""
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if options.sheets:
        sheets = [sheet for sheet in book.worksheets if sheet.title in options.sheets]
    if not sheets:
        raise InputError(f"{path}: {Option('sheets'):pass} with one of {str(book.sheetnames)[1:-1]}")
    layouts, refusals = {}, []
    for sheet in sheets:
        rows = list(islice(_rows(sheet), SAMPLE_ROWS))
        width = max((n + 1 for row in rows for n, cell in enumerate(row) if cell), default=0)
        padded = [list(islice(chain(row, [""] * width), width)) for row in rows]
        try:
            layouts[sheet.title] = find_layout(str(path), padded, schema, options)
        except InputError as refusal:
            refusals.append(refusal)
    if not layouts:
        raise refusals[0]
    matched = {title: layout.has_header * len(layout.positions) for title, layout in layouts.items()}
    best = [title for title in layouts if matched[title] == max(matched.values())]
    if len(best) > 1:
        raise InputError(f"{path}: worksheets {str(best)[1:-1]} all fit. {Option('sheets'):Pass}")
    return best[0], layouts[best[0]]


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table short
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    value: Any = "" if cell.value is None else cell.value
    if type(value) in (int, float):
        if abs(value) < 1e18 and value == int(value):
            zeros = cell.number_format or ""  # a format of 0000 shows the id 12 as 0012
            return str(int(value)).zfill(len(zeros) if set(zeros) == {"0"} else 0)
        return f"{value:.15g}"  # a spreadsheet shows 15 digits
    return str(value).strip().removesuffix(" 00:00:00")
