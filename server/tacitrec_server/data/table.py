"""Any source as named columns whose rows can be traced back to it."""

import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import duckdb
import numpy as np

from tacitrec_server.console.progress import working
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.database import distinct_text, execute_long, literal, scratch_database
from tacitrec_server.data.ids import DESTROYED, FLOAT, ID_COLUMNS, MISSING, id_warnings, whole
from tacitrec_server.data.layout import MAX_COLUMNS, Aliases, Schema, folded
from tacitrec_server.data.numbers import Parsed, parse_numbers
from tacitrec_server.data.options import INFER, ReadOptions, Source, Sources, listed
from tacitrec_server.data.options import name_of as name_of
from tacitrec_server.data.sources import FAULTS, Cells, cleaned, list_files, open_source
from tacitrec_server.data.times import DAY, from_numbers, parse_dates
from tacitrec_server.errors import EmptyInput, InputError, Option
from tacitrec_server.workers import ALONE, Workers
from tacitrec_shared.arrays import Array, Floats, Ints, Mask

_NO_ROW = 255  # in place of a fault, until such lines are deleted
_DECIMAL, _SECONDS = ("decimal", "point", "comma"), Option("time_unit", "seconds")
_YEAR_1905, _SHORT = -2_051_222_400, 2000  # seconds, rows
_KEYS = ("{} id", "id {}", "{} no", "{} number", "{} key", "{} code", "{}")
_USERS = "customer member visitor client person rater reviewer profile account"
_ITEMS = "product movie film article book recipe track song video game content show anime business artist"
USER_SPELLINGS = [key.format("user") for key in _KEYS] + ["uid", "username"]
USER_SPELLINGS += [key.format(noun) for noun in _USERS.split() for key in _KEYS]
ITEM_SPELLINGS = [key.format("item") for key in _KEYS] + ["iid", "sku", "asin", "isbn"]
ITEM_SPELLINGS += [key.format(noun) for noun in _ITEMS.split() for key in _KEYS]
ITEM_HINTS = r".*(sku|isbn\d*|asin|gtin|(item|product|article|stock|object)(ids?|code|ref|no))|handle"
ITEM_HINTS += "|ean|upc|slug"


@dataclass(frozen=True)
class Reading:
    """How a file was read. `columns` maps our names to the file's, and `forms` says how each was written.

    `problems` names the bad rows that a lenient frame let pass. `doubts` are guesses worth a warning.
    """

    format: str
    encoding: str | None
    header_row: int | None
    skipped_rows: int
    rows: int
    columns: Mapping[str, str]
    other_columns: Sequence[str]
    forms: Mapping[str, str]
    problems: Sequence[str]
    doubts: Sequence[str]


class Frame:
    """The rows of a file, or of several, without titles, blank rows and repeats of the header.

    A column is named by one of the schema's names, or by its header if it is among `other_columns` and any
    `keep` accepts it. Arrays are `(rows,)`. A bad row raises `InputError`; a `lenient` frame notes it in
    `problems` and `bad` instead. `skip` holds the conditions of `--skip`, where that flag applies.
    `samples` has the first filled cells of each column that `keep` refused.
    """

    people: Sequence[str] = ()  # of a catalog, the columns that name people
    _whole: Mapping[str, Any] | None = None

    def __init__(
        self,
        path: Sources,
        schema: Schema,
        options: ReadOptions = INFER,
        *,
        lenient: bool = False,
        keep: Callable[[str], object] | None = None,
        skip: Sequence[str] | None = None,
        workers: Workers = ALONE,
    ) -> None:
        paths, self._personal = listed(path), schema.personal
        self.path, self._options, self._lenient, self._skips = name_of(paths), options, lenient, skip
        self.samples: dict[str, list[str]] = {}
        self.problems: list[str] = []
        self.doubts: list[str] = []
        self._forms: dict[str, str] = {}
        self._clues: set[tuple[str, str, str]] = set()  # a column, an option, and one of `Parsed.clues`
        self._headers: dict[str, str] = {}
        self._columns: dict[str, str] = {}  # in the table `cells`
        self._sources: list[tuple[str, Cells]] = []
        stack = ExitStack()
        self._db, scratch = stack.enter_context(scratch_database())
        self.close, staged = weakref.finalize(self, stack.close), scratch / "cells"
        self._db.execute("CREATE TABLE cells (file UINTEGER, line UINTEGER, fault UTINYINT)")
        file, conditions = self.path, [parse_condition(text) for text in skip or ()]
        try:
            tested = [folded(header) for header, _, _ in conditions]
            parts = [part for each in paths for part in list_files(each)]
            with working(f"Reading {Path(self.path).name}", 2 * len(parts)) as advance:
                for part, folders in parts:
                    file = name_of(part)
                    try:
                        source = open_source(self._db, part, folders, staged, schema, options, workers)
                    except EmptyInput:  # A query that has no rows yet must not silence the other sources.
                        if self._sources or part is not parts[-1][0]:
                            continue
                        raise
                    advance()
                    self._append(
                        file,
                        source.share(workers),
                        keep and (lambda name: keep(name) or folded(name) in tested),
                    )
                    advance()
                    staged.unlink(missing_ok=True)
                    if folders and source.format != "Parquet":
                        self.doubt("only beside Parquet are folders' names read as columns")
            self._db.execute(f"DELETE FROM cells WHERE fault = {_NO_ROW}")
            self._check(conditions)
        except BaseException as error:
            self.__exit__(None, error, None)
            if isinstance(error, OSError):
                raise InputError(f"{error.filename or file}: {error.strerror or error}") from None
            if isinstance(error, duckdb.Error):
                raise InputError(f"{file}: cannot be read: {str(error).splitlines()[0]}") from None
            raise

    def _append(self, file: str, source: Cells, keep: Callable[[str], object] | None) -> None:
        layout, kept = source.layout, {}
        if (width := len(layout.headers)) > MAX_COLUMNS:
            raise InputError(f"{file}: the file has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
        ours = {position: name for name, position in layout.positions.items()}
        for n, header in enumerate(layout.headers):
            taken = header in layout.positions or header in layout.headers[:n]
            name = ours.get(n) or (f"{header} {n + 1}" if taken else header)
            self._headers.setdefault(name, header)
            if name not in self._columns and (n in ours or not keep or keep(name)):
                self._columns[name] = f"v{len(self._columns)}"
                self._db.execute(f"ALTER TABLE cells ADD {self._columns[name]} VARCHAR DEFAULT ''")
            if name in self._columns:
                kept[n] = self._columns[name]
        if len(kept) < width and not self._sources:
            first = self._db.sql(f"FROM ({source.query}) LIMIT 200").fetchall()
            for n, header in enumerate(layout.headers):
                if n not in kept:
                    self.samples[header] = [row[n + 2] for row in first if row[n + 2] not in (None, *MISSING)]
        # The cells are cleaned as one list, since an expression for each column is slow to plan.
        texts = f"list_transform([{', '.join(f'c{n}' for n in kept)}], lambda cell: {cleaned('cell')})"
        cell = {n: f"texts[{place}]" for place, n in enumerate(kept, 1)}

        def reads(row: Sequence[str]) -> str:
            written = {n: literal("".join(row[n : n + 1])) for n in kept}
            test = " AND ".join(f"{cell[n]} = {written[n]}" for n in ours)
            whole = f"CASE WHEN {test} THEN texts = [{', '.join(written.values())}] ELSE false END"
            return test if keep else whole

        # Exports that were joined end to end repeat their titles and header. Pasted ones end in a fence.
        unwanted = " OR ".join(map(reads, {(), ("```",), *map(tuple, layout.above)}))
        statement = f"""
            INSERT INTO cells BY NAME SELECT {len(self._sources)} AS file, line,
                CASE WHEN fault = 0 AND ({unwanted}) THEN {_NO_ROW} ELSE fault END AS fault,
                {", ".join(f"{cell[n]} AS {column}" for n, column in kept.items())}
            FROM (SELECT line, fault, {texts} AS texts FROM ({source.query}))"""
        execute_long(self._db, f"Reading {Path(file).name}", statement)
        self._sources.append((file, source))
        if layout.positions.keys() != self._sources[0][1].layout.positions.keys():
            self.doubts.append(f"{file}: its columns differ from those of {self._sources[0][0]}")
        if source.encoding == "cp1252" and not self._options.encoding:
            self.doubts.append(f"{file}: read as Windows-1252. If that is wrong, {Option('encoding'):pass}")

    def _skip(self, header: str, sign: str, value: str) -> None:
        named = [name for name in self._columns if folded(header) in map(folded, (name, self.header(name)))]
        if not named:
            raise InputError(f"{self.path}: {Option('skip')} names the column {header!r}, and there is none")
        if sign == "=":
            rows = self.is_empty(named[0], [value, f"{value}.0"] if value else MISSING)
        else:
            if (parsed := self.try_numbers(named[0])).ambiguous.any():
                raise InputError(f"{self.path}: a number in {header!r} {_two_ways(*_DECIMAL)}")
            rows = (np.less if sign == "<" else np.greater)(parsed.values, float(value))
        self._db.register("skipped", {"row": self._fetch("rowid")[rows]})
        self._db.execute("DELETE FROM cells WHERE rowid IN (FROM skipped)")
        self.doubt(f"skipped {rows.sum():,} {'item ' * (not self._personal)}rows with {header}{sign}{value}")

    def _check(self, conditions: Sequence[tuple[str, str, str]]) -> None:
        for each in conditions:
            self._skip(*each)
        faults = self._fetch("fault")
        self.bad: Mask = np.zeros(len(faults), bool)
        self._ours = ours = {name for _, source in self._sources for name in source.layout.positions}
        unnamed = [name for name in self._columns if name.startswith("column ")]
        blank = {name for name in unnamed if self.is_empty(name).all()}
        self.other_columns = [name for name in self._headers if name not in ours and name not in blank]
        for fault, cause in FAULTS.items():
            self.refuse(faults == fault, cause)
        for name in filter(ours.__contains__, ID_COLUMNS):
            if not {name, self.header(name)}.intersection(self._options.text):
                self._check_ids(name)

    def _check_ids(self, name: str) -> None:
        column = self._columns[name]
        ids = self._db.sql(f"SELECT DISTINCT {column} FROM cells ORDER BY 1").fetchnumpy()[column].tolist()
        for cause, form in DESTROYED.items():
            if any(map(form.fullmatch, ids)):
                self.refuse(self.matches(name, form.pattern), cause, name)
        if number := next(filter(FLOAT.fullmatch, ids), None):  # as pandas writes ids once one is missing
            floats = f"regexp_full_match({column}, '{FLOAT.pattern}')"
            self._db.execute(f"UPDATE cells SET {column} = {column}[:-3] WHERE {floats}")
            self.doubt(f"the {name} {number} ends in .0, and is read as {number[:-2]}, as are any like it")
            ids = sorted(set(map(whole, ids)))
        remedy = "delete its rows" if self._skips is None else f"{Option('skip', [f'{name}=']):pass}"
        for sign in id_warnings(ids, remedy):
            self.doubts.append(f"{self.path}, column {self.header(name)!r}: {sign}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: object, __: object) -> None:
        self.close()
        if isinstance(error, duckdb.OutOfMemoryException):
            raise MemoryError from None

    def __len__(self) -> int:
        return len(self.bad)

    def has(self, name: str, beside: str = "") -> bool:
        """Whether a file has this column and, if one is named, another `beside` it."""
        together = ({name, beside} <= source.layout.positions.keys() for _, source in self._sources)
        return any(together) if beside else name in self._columns

    def header(self, name: str) -> str:
        """What the file calls this column."""
        return self._headers[name]

    def text(self, name: str) -> list[str]:
        """The column's cells, all empty if the file lacks it."""
        if self.has(name) and len(self) <= _SHORT:  # a query for each column would be most of the work
            self._whole = self._whole or self._db.table("cells").fetchnumpy()
            return list(self._whole[self._columns[name]])
        return self._fetch(self._columns[name]).tolist() if self.has(name) else [""] * len(self)

    def distinct(self, name: str) -> tuple[list[str], Ints]:
        """The column's values, sorted, and each row's index among them."""
        return distinct_text(self._db, "cells", self._columns[name])

    def is_empty(self, name: str, texts: Sequence[str] = ("",)) -> Mask:
        """The rows whose cell is one of these."""
        return self._fetch(f"{self._columns[name]} IN ({', '.join(map(literal, texts))})")

    def matches(self, name: str, pattern: str) -> Mask:
        """The rows whose whole cell matches."""
        return self._fetch(f"regexp_full_match({self._columns[name]}, {literal(pattern)})")

    def lacks(self, name: str) -> Mask:
        """The rows of the files that have no such column."""
        having = [name in source.layout.positions for _, source in self._sources]
        return ~np.array(having)[self._fetch("file") if len(having) > 1 else np.zeros(len(self), np.int8)]

    def try_numbers(self, name: str) -> Parsed:
        """The cells that are numbers, with no row refused. A log's parts must agree on the decimal mark."""
        parsed = self.try_numbers_of({name: ""})[0]
        self._clues.update((name, "decimal", clue) for clue in parsed.clues)
        return parsed

    def try_numbers_of(self, units: Mapping[str, str]) -> list[Parsed]:
        """As `try_numbers`, for several short columns at once, each without its unit."""
        semicolons = any(source.separator == ";" for _, source in self._sources)
        columns = [
            f"trim(replace({self._columns[name]}, {literal(unit)}, ''))" if unit else self._columns[name]
            for name, unit in units.items()
        ]
        return [*parse_numbers(self._db, columns, self._options.decimal, semicolons, self._personal)]

    def accept_numbers(self, name: str, parsed: Parsed) -> None:
        """Note that the column is read as these numbers, and refuse the rows that could be two."""
        self._forms[name] = parsed.form
        self.refuse(parsed.ambiguous, _two_ways(*_DECIMAL), name)

    def numbers(self, name: str, optional: "Mask | bool" = False) -> Floats:
        """Finite numbers. The rows that are `optional` may be missing, and give NaN."""
        parsed = self.try_numbers(name)
        self.accept_numbers(name, parsed)
        if (unread := np.isnan(parsed.values)).any():
            self.refuse(self.is_empty(name) & np.logical_not(optional), "is empty", name)
            self.refuse(unread & ~(self.is_empty(name, MISSING) & optional), "is not a number", name)
        return parsed.values

    def try_dates(self, name: str) -> Parsed:
        """The cells that are written dates, with no row refused."""
        parsed = parse_dates(self._db, self._columns[name], self._options.date_order)
        self._clues.update((name, "date_order", clue) for clue in parsed.clues)
        return parsed

    def times(self, name: str, missing: Sequence[str] = MISSING) -> Floats:
        """Seconds since 1970. NaN where the time is missing, or is a program's zero, such as 0001-01-01."""
        numbers = from_numbers(self.try_numbers(name).values, self._options.time_unit)
        self.refuse(numbers.ambiguous, f"is a date or a counter. For a counter, {_SECONDS:pass}", name)
        seconds, self._forms[name] = numbers.values, numbers.form
        zero = ((seconds == 0) | (seconds < _YEAR_1905)) & (not self._options.time_unit)
        if (unread := np.isnan(seconds) & ~self.is_empty(name, missing)).any():
            dates = self.try_dates(name)
            np.copyto(seconds, dates.values, where=unread)
            self._forms[name] = dates.form
            zero |= unread & ((seconds < DAY) | self.matches(name, "(0000.00.00|00.00.0000|0?1.0?1.0001).*"))
            self.refuse(dates.ambiguous & ~zero, _two_ways("date_order", "dmy", "mdy"), name)
            cause = "is not a date or an epoch. Write it as 2024-05-01, or as 2024-05-01T18:00:00+08:00"
            self.refuse(unread & np.isnan(seconds) & ~zero, cause, name)
        if zero.any():
            self.doubt(f"{zero.sum():,} rows have a zero date in {self.header(name)!r}, read as no date")
        seconds[zero] = np.nan
        return seconds

    def join_clock(self, name: str, clock: str) -> None:
        """Add a column with the time of day to a column of bare dates."""
        day, hour = self._columns[name], self._columns[clock]
        self._db.execute(f"""
            UPDATE cells SET {day} = {day} || ' ' || {hour}
            WHERE regexp_matches({hour}, '^[0-9]{{1,2}}:')
                AND regexp_full_match({day}, '[^:]+[-/. ][^:]+')""")

    def refuse(self, rows: Mask, cause: str, name: str | None = None) -> None:
        """Name the first of these rows, with its cell in the column `name`. A row is refused only once."""
        if not (rows := rows & ~self.bad).any():
            return
        first, more = int(rows.argmax()), int(rows.sum()) - 1
        line, (file, _) = self._at(first, "line"), self._sources[self._at(first, "file")]
        if name is not None:
            cell = self._at(first, self._columns[name])
            cause = f"the {name} {cell[:60]!r} {cause}" if cell else f"the {name} {cause}"
        self.fail(f"{file}, row {line}{f' (and {more:,} more)' if more else ''}: {cause}")
        self.bad |= rows

    def fail(self, problem: str) -> None:
        """Raise `InputError` or, if `lenient`, note the problem."""
        if not self._lenient:
            raise InputError(problem)
        self.problems.append(problem)

    def doubt(self, guess: str) -> None:
        """Note a guess that the operator should know of."""
        self.doubts.append(f"{self.path}: {guess}")

    def warn(self, progress: Progress) -> None:
        """Report the doubts."""
        for doubt in self.doubts:
            progress(f"Warning: {doubt}")

    def reading(self) -> Reading:
        """How the file has been read so far."""
        source, files, layout = self._sources[0][1], len(self._sources), self._sources[0][1].layout
        return Reading(
            format=source.format if files == 1 else f"{files:,} files, the first of them {source.format}",
            encoding=source.encoding,
            header_row=len(layout.above) if layout.has_header and layout.above else None,
            skipped_rows=max(sum(map(any, layout.above)) - layout.has_header, 0),
            rows=len(self),
            columns={name: header for name, header in self._headers.items() if name in self._ours},
            other_columns=self.other_columns,
            forms={name: form for name, form in self._forms.items() if form},
            problems=self.problems,
            doubts=list(dict.fromkeys(self.doubts)),
        )

    def row_number(self, index: int) -> int:
        """The line of a text file, or the row of a worksheet, from 1."""
        return int(self._at(index, "line"))

    def _at(self, index: int, column: str) -> Any:
        return self._db.sql(f"SELECT {column} FROM cells LIMIT 1 OFFSET {index}").fetchall()[0][0]

    def _fetch(self, expression: str) -> Array:
        return np.asarray(self._db.sql(f"SELECT {expression} AS value FROM cells").fetchnumpy()["value"])


def _two_ways(key: str, one: str, other: str) -> str:
    return f"can be read two ways. {Option(key, one):Pass} or {Option(key, other)}"


def read_columns(
    path: Source, required: Aliases, optional: Aliases | None = None, options: ReadOptions = INFER
) -> Frame:
    """A file with a header. The mappings give each column's aliases. Raises `InputError`."""
    return Frame(path, Schema(required, optional or {}), options)


def read_ids(path: Source, options: ReadOptions = INFER, progress: Progress = quiet) -> list[str]:
    """The distinct ids of a list, or of a table whose header names them, in order. Raises `InputError`."""
    aliases = (*USER_SPELLINGS, *ITEM_SPELLINGS, "id", "ids", "users", "items")
    schema = Schema({"id": aliases}, unnamed=lambda _: ["id"], separators=("\t", ";", ","))
    options = ReadOptions(encoding=options.encoding, sheets=options.sheets, text=options.text)
    with Frame(path, schema, options) as frame:
        if frame.other_columns and frame.header("id") == "column 1":
            raise InputError(f"{frame.path}: expected one id on each line, or a header such as user_id")
        frame.refuse(frame.is_empty("id"), "is empty", "id")
        ids = frame.text("id")
        # The rows above a late header may be a title, or people who asked to be left out.
        headers = {folded(alias) for alias in aliases if alias.endswith(" id")}
        late = np.array([folded(id_) in headers for id_ in ids], bool)
        frame.refuse(late, "looks like a header. Delete it, and any title above it", "id")
        frame.warn(progress)
        return list(dict.fromkeys(ids))


def parse_condition(text: str) -> tuple[str, str, str]:
    """The header, sign and value of a `--skip`. Raises `InputError`."""
    if not (found := re.fullmatch(r"(.+?) *(=|[<>](?= *-?\d*\.?\d+$)) *(.*)", text)):
        raise InputError(f"{Option('skip')}: {text!r} is not HEADER=TEXT, HEADER<NUMBER or HEADER>NUMBER")
    return found[1], found[2], found[3]
