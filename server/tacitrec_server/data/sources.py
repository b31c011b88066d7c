"""Each kind of file as one SQL query that yields its cells as text."""

import glob
import gzip
import io
import json
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, cast

from charset_normalizer import from_bytes

from tacitrec_server.data.database import Database
from tacitrec_server.data.delimited import BREAK, CELL, GOOD, UNCLOSED, first_rows, staged_text
from tacitrec_server.data.layout import (
    SAMPLE_ROWS,
    Layout,
    Schema,
    choose_separator,
    find_layout,
    named_layout,
)
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.errors import InputError

MAX_LINE = 1_000_000  # characters
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK = 1 << 22
_SPARE_CELLS = 4  # read past the last column, to notice rows that are too long
_PREAMBLE = re.compile(r'\A(```\w*|"?sep=."?)$', re.MULTILINE)  # a code fence, or Excel's hint
_JSON = re.compile(r"""\s*((#|//).*\n\s*)?(\[\s*)?\{\s*["'}]""")  # a GUID starts with a brace too
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
FAULTS = {
    1: "there are more cells than columns. Put quotes around a cell that holds the separator",
    2: "a quotation mark is never closed",
    3: "the line is not a JSON object",
}


@dataclass(frozen=True)
class Source:
    """`query` yields `line`, `fault` (0, or a key of FAULTS), and the layout's columns as `c0`, `c1`, ..."""

    query: str
    layout: Layout
    format: str
    encoding: str | None = None
    separator: str | None = None


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def open_source(db: Database, path: Path, scratch: Path, schema: Schema, options: ReadOptions) -> Source:
    """Tells the format by content, since names such as .dat say nothing. Raises `InputError` or `OSError`."""
    if path.is_dir():
        parts = [part for part in sorted(path.rglob("*.parquet")) if part.name[0] not in "._"]
        if not parts:
            raise InputError(f"{path}: this is a folder, and it holds no .parquet file")
        return _parquet(db, path, parts, schema, options)
    staged = scratch / "cells"
    with path.open("rb") as file:
        magic = file.peek(4)[:4]
        if magic == b"PAR1":
            return _parquet(db, path, [path], schema, options)
        if magic == b"PK\x03\x04":
            from tacitrec_server.data.workbook import stage_workbook  # openpyxl is slow to import

            title, layout = stage_workbook(path, staged, schema, options)
            return Source(_staged_cells(staged, layout), layout, f"worksheet {title!r}")
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError(
                f"{path}: this is an .xls or password-protected workbook. Save it as .xlsx or CSV"
            )
        try:
            stream = cast("IO[bytes]", gzip.GzipFile(fileobj=file)) if magic[:2] == b"\x1f\x8b" else file
            return _text(db, path, stream, staged, schema, options)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path}: the gzip file is damaged or cut short ({error})") from None
        except UnicodeError as error:
            raise InputError(f"{path}: cannot read the text ({error}). Pass --encoding") from None
        except io.UnsupportedOperation:
            raise InputError(f"{path}: this is a pipe. Save it to a file first") from None


def _text(
    db: Database, path: Path, stream: IO[bytes], staged: Path, schema: Schema, options: ReadOptions
) -> Source:
    head = stream.read(_BLOCK)
    stream.seek(0)
    lines = head if len(head) < _BLOCK else head.rpartition(b"\n")[0]
    # The library's own ranking takes UTF-8 with symbols such as ™ for Windows-1252, so ours is used.
    fits = from_bytes(lines, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    encoding = options.encoding or min((fit.encoding for fit in fits), key=_ENCODINGS.index, default="utf_8")
    try:
        text = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise InputError(f"--encoding: {encoding!r} is not a known encoding") from None
    with text:
        blocks = _blocks(path, text)
        first = _PREAMBLE.sub("", next(blocks, ""))
        blocks = chain([first], blocks)
        if _JSON.match(first):
            return replace(_json(db, path, blocks, staged, schema, options), encoding=encoding)
        sample = "\n".join(first.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS])
        separator = choose_separator(lambda candidate: first_rows(sample, candidate), schema, options)
        layout = find_layout(path, first_rows(sample, separator), schema, options)
        with staged.open("w", encoding="utf-8", newline="") as out:
            out.writelines(staged_text(block, separator) for block in blocks)
    name = _SEPARATOR_NAMES.get(separator, repr(separator))
    return Source(_staged_cells(staged, layout), layout, f"text separated by {name}", encoding, separator)


def _blocks(path: Path, text: IO[str]) -> Iterator[str]:
    """Whole lines, a few megabytes at a time, not ending inside quotes."""
    done = 0
    while block := text.read(_BLOCK):
        block += text.readline(MAX_LINE + 1)
        if block.count('"') % 2:
            for line in islice(iter(lambda: text.readline(MAX_LINE + 1), ""), 1000):
                block += line
                if line.count('"') % 2:
                    break
        if "\0" in block:
            row = done + block.count("\n", 0, block.index("\0")) + 1
            raise InputError(f"{path}, row {row}: this is binary data, or text that needs --encoding")
        start = 0
        while len(block) - start > MAX_LINE and not block.lstrip().startswith("[{"):
            end = block.rfind("\n", start, start + MAX_LINE + 1)
            if end < 0:
                row = done + block.count("\n", 0, start) + 1
                raise InputError(f"{path}, row {row}: the line is longer than {MAX_LINE:,} characters")
            start = end + 1
        done += block.count("\n")
        yield block.replace("\ufeff", "").replace("\x1a", "")  # joined exports hold these marks mid-file


def _read_staged(staged: Path, width: int) -> str:
    columns = ", ".join(f"'{name}': 'VARCHAR'" for name in ("mark", *(f"c{n}" for n in range(width))))
    return f"""(
        SELECT row_number() OVER () AS line, * FROM read_csv(
            {literal(glob.escape(str(staged)))}, columns = {{{columns}}}, delim = '{CELL}', quote = '',
            escape = '', new_line = '\\n', header = false, auto_detect = false, null_padding = true,
            strict_mode = false, max_line_size = {5 * MAX_LINE}, buffer_size = {20 * MAX_LINE})
    )"""


def _staged_cells(staged: Path, layout: Layout) -> str:
    width = len(layout.headers)
    spare = ", ".join(f"c{width + n}" for n in range(_SPARE_CELLS))
    cells = ", ".join(f"replace(c{n}, '{BREAK}', chr(10)) AS c{n}" for n in range(width))
    return f"""
        SELECT line, CASE WHEN mark = '{UNCLOSED}' THEN 2 WHEN coalesce({spare}) IS NULL THEN 0
            WHEN trim(concat({spare})) != '' THEN 1 ELSE 0 END AS fault, {cells}
        FROM {_read_staged(staged, width + _SPARE_CELLS)} WHERE line > {len(layout.above)}"""


def _json(
    db: Database, path: Path, blocks: Iterator[str], staged: Path, schema: Schema, options: ReadOptions
) -> Source:
    first = next(blocks)
    is_array = first.lstrip().startswith("[")
    if is_array:
        try:
            first = "\n".join(map(json.dumps, json.loads(first + "".join(blocks))))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: the JSON is damaged: {error}") from None
    with staged.open("w", encoding="utf-8", newline="") as out:
        for block in chain([first], blocks):
            out.write(GOOD + CELL + block.removesuffix("\n").replace("\n", f"\n{GOOD}{CELL}") + "\n")
    objects = f"""(
        SELECT line, CASE WHEN json_valid(c0) AND starts_with(ltrim(c0, ' \t'), '{{') THEN c0 END AS object
        FROM {_read_staged(staged, 1)} WHERE trim(c0, ' \t') NOT IN ('', '```')
    )"""
    found = db.sql(f"""
        SELECT key FROM (SELECT line, unnest(keys) AS key, generate_subscripts(keys, 1) AS place FROM (
            SELECT json_keys(object) AS keys, min(line) AS line FROM {objects} GROUP BY keys))
        GROUP BY key ORDER BY min((line, place))""").fetchall()
    keys = [key for (key,) in found]
    if not keys:
        raise InputError(f"{path}: no line is a JSON object. JSON Lines has one whole object on each line")
    layout = named_layout(path, keys, schema, options)
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    cells = ", ".join(f"cells[{n + 1}] AS c{n}" for n in range(len(keys)))
    query = f"""
        SELECT line, 3 * (object IS NULL)::INT AS fault, {cells}
        FROM (SELECT *, json_extract_string(object, [{pointers}]) AS cells FROM {objects})"""
    return Source(query, layout, "a JSON array" if is_array else "JSON Lines")


def _parquet(db: Database, path: Path, parts: Sequence[Path], schema: Schema, options: ReadOptions) -> Source:
    names = ", ".join(literal(glob.escape(str(part.resolve()))) for part in parts)
    table = f"read_parquet([{names}], union_by_name = true, hive_partitioning = {path.is_dir()})"
    described = db.sql(f"DESCRIBE SELECT * FROM {table}").fetchall()
    layout = named_layout(path, [name for name, *_ in described], schema, options)

    def as_text(position: int, kind: str) -> str:
        if kind.endswith("]"):
            return f"to_json(#{position})::VARCHAR"
        if kind == "BLOB":
            return f"decode(#{position})"
        if kind in ("FLOAT", "DOUBLE"):  # pandas turns ids into floats when one is missing
            return rf"regexp_replace(#{position}::VARCHAR, '\.0$', '')"
        return f"#{position}::VARCHAR"

    cells = ", ".join(f"{as_text(n + 1, kind)} AS c{n}" for n, (_, kind, *_) in enumerate(described))
    query = f"SELECT row_number() OVER () AS line, 0 AS fault, {cells} FROM {table}"
    return Source(query, layout, "Parquet" if len(parts) == 1 else f"{len(parts)} Parquet files")
