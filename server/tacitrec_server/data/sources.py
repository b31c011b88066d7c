"""Each kind of file, data frame or query as one SQL query that yields its cells as text."""

import glob
import gzip
import io
import json
import math
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeVar, cast
from urllib.parse import unquote

import pyarrow
from charset_normalizer import from_bytes

from tacitrec_server.console.progress import tracked
from tacitrec_server.data.csv_output import FORMULA
from tacitrec_server.data.database import Database, literal
from tacitrec_server.data.delimited import BREAK, CELL, GOOD, LEFT, UNCLOSED, staged_text
from tacitrec_server.data.layout import Layout, Schema, matches, named_layout, split_layout
from tacitrec_server.data.options import DataFrame, Opened, Query, ReadOptions, name_of
from tacitrec_server.errors import EmptyInput, InputError, Option
from tacitrec_server.workers import Workers

MAX_LINE = 1_000_000  # characters
GZIP = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLANKS = " \t\n\u00a0\u200b\u3000"
_BLOCK, _RUN = 1 << 22, 1 << 16  # Workers take turns at so many characters of text, or rows of a table.
_SPARE_CELLS = 4  # read past the last column, to notice rows that are too long
_PREAMBLE = re.compile(r'\A(```\w*|"?sep=."?)$', re.MULTILINE)  # a code fence, or Excel's hint
JSON_START = re.compile(r"""\s*((#|//).*\n\s*)?(\[\s*)?\{\s*["'}]""")  # a GUID starts with a brace too
_XML_START = re.compile(r"(?i)\s*<(\?xml|!doctype|!--|[\w:]+(\s[^<>]*)?>\s*<)")
_ENCODING = Option("encoding")
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_HIDDEN = re.compile(r"[.~].*|_[^=]*|Thumbs\.db|desktop\.ini")
# These tables keep deleted rows in their files, and only their own log says which.
_TABLE_LOGS = {"_delta_log": "Delta", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}
_Named = dict[str, str]
_Blocks = Iterator[str]
_Source = TypeVar("_Source", bound=Opened)
FAULTS = {
    1: "there are more cells than columns. Put quotes around a cell that holds the separator",
    2: "a quotation mark is never closed",
    3: "the line is not a JSON object",
}


@dataclass(frozen=True)
class Cells:
    """`query` yields `line`, `fault` (0, or a key of FAULTS), and the layout's columns as `c0`, `c1`, ..."""

    query: str
    layout: Layout
    format: str
    encoding: str | None = None
    separator: str | None = None

    def share(self, workers: Workers) -> "Cells":
        """This worker's rows. Delimited text was already shared out as it was staged."""
        if self.separator or workers.size == 1:
            return self
        ours = f"line // {_RUN} % {workers.size} = {workers.rank}"
        return replace(self, query=f"FROM ({self.query}) WHERE {ours}")


def cleaned(cell: str) -> str:
    """Without padding, and without the guards that keep a cell as text in a spreadsheet: '=x and ="0012"."""
    trimmed = f"trim({cell}, '{_BLANKS}')"
    padding = ", ".join(str(ord(blank)) for blank in _BLANKS)
    # Trimming is slow, and most cells need none.
    return f"""CASE
        WHEN {cell} IS NULL THEN ''
        WHEN unicode({cell}) NOT IN ({padding}, {ord("'")}, {ord("=")})
            AND unicode(right({cell}, 1)) NOT IN ({padding}) THEN {cell}
        WHEN regexp_matches({trimmed}, {literal("^'" + FORMULA)}) THEN {trimmed}[2:]
        WHEN regexp_full_match({trimmed}, '="[0-9A-Za-z-]*"') THEN {trimmed}[3:-2]
        ELSE {trimmed} END"""


def list_files(path: _Source) -> Iterator[tuple[_Source | Path, _Named]]:
    """The source, or a folder's Parquet files or else all of them, each with its folders' key=value names.

    Hidden files and folders are left out. Raises `InputError` for a folder that cannot be read as it lies.
    """
    if not (isinstance(path, Path) and path.is_dir()):
        yield path, {}
        return
    for log, kind in _TABLE_LOGS.items():
        if any(path.rglob(log)) or any(any(above.glob(log)) for above in path.resolve().parents):
            raise InputError(f"{path}: the files of {kind} tables hold deleted rows. Export the table first")
    below = {file: file.relative_to(path).parts for file in sorted(path.rglob("*")) if file.is_file()}
    files = [file for file, parts in below.items() if not any(map(_HIDDEN.fullmatch, parts))]
    files = [file for file in files if file.suffix == ".parquet"] or [f for f in files if f.stat().st_size]
    if not files:
        raise InputError(f"{path}: this is a folder, and it holds no file to read")
    for file in files:
        named = (unquote(part).partition("=") for part in below[file][:-1] if "=" in part)
        yield file, {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, value in named}


def open_source(
    db: Database,
    path: Opened,
    folders: _Named,
    staged: Path,
    schema: Schema,
    options: ReadOptions,
    workers: Workers,
) -> Cells:
    """Tells the format by content, since names such as .dat say nothing. Raises `InputError` or `OSError`."""
    if isinstance(path, Query):
        from tacitrec_server.data.postgres import json_lines

        with closing(json_lines(path)) as blocks:
            return replace(_json(db, str(path), blocks, staged, schema, options), format="PostgreSQL")
    if isinstance(path, DataFrame):
        frame = cast("Any", path)
        if hasattr(frame, "reset_index"):  # DuckDB reads pandas' mixed columns, but not its index
            frame = frame.reset_index([name for name in frame.index.names if name and name not in frame])
        db.register("given", frame if hasattr(frame, "reset_index") else pyarrow.table(frame))
        return _typed(db, name_of(path), "given", {}, schema, options)
    with path.open("rb") as file:
        magic = file.peek(4)[:4]
        if magic == b"PAR1":
            table = f"read_parquet({literal(glob.escape(str(path.resolve())))}, hive_partitioning = false)"
            return replace(_typed(db, str(path), table, folders, schema, options), format="Parquet")
        if magic == b"PK\x03\x04":
            from tacitrec_server.data.workbook import stage_workbook  # openpyxl is slow to import

            title, layout = stage_workbook(path, staged, schema, options)
            return Cells(_staged_cells(staged, layout), layout, f"worksheet {title!r}")
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError(f"{path}: this is an .xls or encrypted workbook. Save it as .xlsx or CSV")
        try:
            return _text(db, path, file, staged, schema, options, workers)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path}: the gzip file is damaged or cut short ({error})") from None
        except UnicodeError as error:
            raise InputError(f"{path}: cannot read the text ({error}). {_ENCODING:Pass}") from None
        except io.UnsupportedOperation:
            raise InputError(f"{path}: this is a pipe. Save it to a file first") from None


@contextmanager
def decoded(path: Path, file: io.BufferedReader, options: ReadOptions) -> Iterator[tuple[str, str, _Blocks]]:
    """The encoding, the first block of lines, and the later blocks."""
    stream = cast("IO[bytes]", gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == GZIP else file
    head = stream.read(_BLOCK)
    stream.seek(0)
    lines = head if len(head) < _BLOCK else head.rpartition(b"\n")[0]
    # The library's own ranking takes UTF-8 with symbols such as ™ for Windows-1252, so ours is used.
    fits = from_bytes(lines, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    encoding = options.encoding or min((fit.encoding for fit in fits), key=_ENCODINGS.index, default="utf_8")
    try:
        text = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise InputError(f"{_ENCODING}: {encoding!r} is not a known encoding") from None
    with text:
        blocks = _blocks(path, text)
        if encoding == "cp1252" and not options.encoding:
            blocks = map(partial(_unmixed, path), blocks)
        yield encoding, _PREAMBLE.sub("", next(blocks, "")), blocks


def _unmixed(path: Path, block: str) -> str:
    """Raises `InputError` at a line of UTF-8, which another row's stray byte would otherwise garble."""
    for line in block.encode("cp1252").split(b"\n"):
        if not line.isascii() and (text := line.decode(errors="ignore")).encode() == line:
            raise InputError(f"{path}: {text[:60]!r} is UTF-8, and other rows are not. {_ENCODING:Pass}")
    return block


def _text(
    db: Database,
    path: Path,
    file: io.BufferedReader,
    staged: Path,
    schema: Schema,
    options: ReadOptions,
    workers: Workers,
) -> Cells:
    with decoded(path, file, options) as (encoding, first, rest):
        blocks = tracked(f"Reading {path.name}", chain([first], rest), path.stat().st_size, file.tell)
        if _XML_START.match(first):
            raise InputError(f"{path}: XML and HTML are not read. Export the feed as TSV or CSV")
        if JSON_START.match(first):
            return replace(_json(db, str(path), blocks, staged, schema, options), encoding=encoding)
        separator, layout = split_layout(str(path), first, schema, options)
        with staged.open("w", encoding="utf-8", newline="") as out:
            for number, block in enumerate(blocks):
                ours = number % workers.size == workers.rank
                out.write(staged_text(block, separator) if ours else f"{LEFT}\n" * block.count("\n"))
    name = _SEPARATOR_NAMES.get(separator, repr(separator))
    return Cells(_staged_cells(staged, layout), layout, f"text separated by {name}", encoding, separator)


def _blocks(path: Path, text: IO[str]) -> Iterator[str]:
    """Whole lines, a few megabytes at a time, not ending inside quotes."""
    done, array = 0, None
    while block := text.read(_BLOCK):
        if array is None:  # a JSON array may be one long line
            array = block.lstrip("\ufeff \t\n").startswith("[{")
        block += text.readline(MAX_LINE + 1)
        if block.count('"') % 2:
            for line in islice(iter(lambda: text.readline(MAX_LINE + 1), ""), 1000):
                block += line
                if line.count('"') % 2:
                    break
        if "\0" in block:
            row = done + block.count("\n", 0, block.index("\0")) + 1
            raise InputError(f"{path}, row {row}: this is binary data, or text that needs {_ENCODING}")
        start = 0
        while len(block) - start > MAX_LINE and not array:
            if (end := block.rfind("\n", start, start + MAX_LINE + 1)) < 0:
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
        FROM {_read_staged(staged, width + _SPARE_CELLS)}
        WHERE line > {len(layout.above)} AND mark != '{LEFT}'"""


def _json(
    db: Database, path: str, blocks: _Blocks, staged: Path, schema: Schema, options: ReadOptions
) -> Cells:
    if not (first := next(blocks, "")):
        raise EmptyInput(f"{path}: there are no rows")
    if is_array := first.lstrip().startswith("["):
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
    shapes = db.sql(f"SELECT json_keys(object), min(line) FROM {objects} GROUP BY 1 ORDER BY 2").fetchall()
    if not (found := dict.fromkeys(key for keys, _ in shapes for key in keys or ())):
        raise InputError(f"{path}: no line is a JSON object. JSON Lines has one whole object on each line")
    pointers = {key: "/" + key.replace("~", "~0").replace("/", "~1") for key in found}

    def nested() -> dict[str, str]:
        found = db.sql(f"""
            SELECT DISTINCT fullkey FROM (FROM {objects} WHERE len(object) < 1e4 LIMIT 999), json_tree(object)
            WHERE type != 'OBJECT' AND path != '$' AND '[' NOT IN fullkey ORDER BY 1""").fetchall()
        return {key[2:].replace('"', ""): key for (key,) in found}

    layout, paths = _nested_layout(path, pointers, nested, schema, options)
    for keys, line in shapes if schema.personal else ():
        for name, place in matches(keys or (), schema, {}).items():
            chosen = layout.headers[layout.positions[name]] if name in layout.positions else keys[place]
            if chosen not in keys and name not in options.columns:
                cause = f"the {name} is under {keys[place]!r}, and in other rows under {chosen!r}"
                raise InputError(f"{path}, row {line}: {cause}. Choose with {Option('columns')}")
    cells = ", ".join(f"cells[{n + 1}] AS c{n}" for n in range(len(paths)))
    wanted = ", ".join(map(literal, paths))
    query = f"""
        SELECT line, 3 * (object IS NULL)::INT AS fault, {cells}
        FROM (SELECT *, json_extract_string(object, [{wanted}]) AS cells FROM {objects})"""
    return Cells(query, layout, "a JSON array" if is_array else "JSON Lines")


def _nested_layout(
    path: str, top: _Named, nested: Callable[[], _Named], schema: Schema, options: ReadOptions
) -> tuple[Layout, list[str]]:
    """The layout, and each column's source. Nested fields count only where the top ones fall short."""
    try:
        return named_layout(path, list(top), schema, options), list(top.values())
    except InputError:
        columns = top | nested()
        return named_layout(path, list(columns), schema, options), list(columns.values())


def _typed(
    db: Database, path: str, table: str, folders: _Named, schema: Schema, options: ReadOptions
) -> Cells:
    def as_text(cell: str, kind: object) -> str:
        if str(kind).endswith("]"):
            return f"to_json({cell})::VARCHAR"
        if str(kind) in ("FLOAT", "DOUBLE"):  # pandas turns ids into floats when one is missing
            return rf"regexp_replace({cell}::VARCHAR, '\.0$', '')"
        return f"decode({cell})" if str(kind) == "BLOB" else f"{cell}::VARCHAR"

    top, nested, found = {}, {}, db.sql(f"FROM {table}")
    for n, (name, kind) in enumerate(zip(found.columns, found.types, strict=True), 1):
        top[name] = as_text(f"#{n}", kind)
        for field, inner in kind.children if kind.id == "struct" else ():
            nested[f"{name}.{field}"] = as_text(f"(#{n})[{literal(field)}]", inner)
    top |= {key: literal(value) for key, value in folders.items() if key.lower() not in map(str.lower, top)}
    layout, texts = _nested_layout(path, top, lambda: nested, schema, options)
    cells = ", ".join(f"{text} AS c{n}" for n, text in enumerate(texts))
    return Cells(f"SELECT row_number() OVER () AS line, 0 AS fault, {cells} FROM {table}", layout, "a table")
