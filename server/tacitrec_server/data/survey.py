"""A quick pass over a large items file, so that one past a limit is refused before it is read.

DuckDB's own readers do it. They drop the rows that puzzle them, so the count is never high.
"""

import glob
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import duckdb

from tacitrec_server.data.database import literal, scratch_database
from tacitrec_server.data.layout import MAX_WORKBOOK, Schema, split_layout
from tacitrec_server.data.options import DataFrame, ReadOptions
from tacitrec_server.data.sources import GZIP, JSON_START, decoded, list_files
from tacitrec_server.errors import InputError
from tacitrec_shared.format.catalog import MAX_ITEMS

_SMALL = 100_000  # bytes. Reading so small a file is quick, however it is packed
_RUNS, _RUN = 64, 128  # A sample has runs of neighbouring rows, so that it packs as the whole does.


def survey(path: Path, schema: Schema, options: ReadOptions, room: int) -> tuple[int, list[DataFrame]]:
    """The rows, counted until they pass the limit, and a sample of them if they might not fit in `room`."""
    rows, samples = 0, list[DataFrame]()
    faults = InputError, OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile, duckdb.Error
    with suppress(*faults), scratch_database() as (db, _):  # the reader will name the fault
        files = [file for file, _ in list_files(path)]
        if (size := sum(file.stat().st_size for file in files)) < _SMALL:
            return 0, []
        if zipfile.is_zipfile(path):
            return _worksheet_rows(path), []
        tables = [_query(file, schema, options) for file in files]
        for table in tables:
            rows += len(db.sql(table).limit(max(MAX_ITEMS + 1 - rows, 0)))
        if rows <= MAX_ITEMS and 8 * size > room:
            runs = f"QUALIFY row_number() OVER () % {rows // _RUNS + 1} < {_RUN}"
            samples = [db.sql(f"FROM ({table}) {runs}").to_arrow_table() for table in tables]
    return rows, samples


def _query(path: Path, schema: Schema, options: ReadOptions) -> str:
    name = literal(glob.escape(str(path.resolve())))
    with path.open("rb") as file:
        if file.peek(4)[:4] == b"PAR1":
            return f"FROM read_parquet({name}, hive_partitioning = false)"
        name += f", ignore_errors = true, compression = '{'gzip' if file.peek(2)[:2] == GZIP else 'none'}'"
        with decoded(path, file, options) as (encoding, first, _):
            if JSON_START.match(first):
                return f"FROM read_json({name})"
            separator, layout = split_layout(str(path), first, schema, options)
    known = {"utf_16": "utf-16", "cp1252": "latin-1"}.get(encoding, "utf-8")
    place = layout.positions["item"]
    no_ids = ", ".join(literal("".join(row[place : place + 1])) for row in ((), *layout.above))
    return f"""
        FROM read_csv({name}, auto_detect = false, header = false, delim = {literal(separator)},
            quote = '"', escape = '"', encoding = '{known}', strict_mode = false,
            columns = {{{", ".join(f"{literal(header)}: 'VARCHAR'" for header in layout.headers)}}})
        WHERE #{place + 1} NOT IN ({no_ids})"""


def _worksheet_rows(path: Path) -> int:
    """Of the largest worksheet, if a script made it longer than a spreadsheet program would."""
    with zipfile.ZipFile(path) as archive:
        largest = max(archive.infolist(), key=lambda entry: entry.file_size)
        if not len("</row>") * MAX_ITEMS < largest.file_size <= MAX_WORKBOOK:
            return 0
        rows, block = 0, b""
        with archive.open(largest) as sheet:
            while more := sheet.read(2**22):
                rows += (block := block[-5:] + more).count(b"</row>")
    return rows - 1  # less the header
