"""Any supported file as named columns whose rows can be traced back to the file."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import duckdb
import numpy as np

from tacitrec_server.data.csv_output import FORMULA
from tacitrec_server.data.database import Database, connect, distinct_text
from tacitrec_server.data.ids import DESTROYED, ID_COLUMNS, MISSING, are_floats, id_warnings
from tacitrec_server.data.layout import Aliases, Schema, folded
from tacitrec_server.data.numbers import Parsed, parse_numbers
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.sources import FAULTS, literal, open_source
from tacitrec_server.data.times import from_epochs, parse_dates
from tacitrec_server.errors import InputError
from tacitrec_server.terminal import Progress, quiet
from tacitrec_shared.arrays import Array, Floats, Ints, Mask


def _with_keys(*nouns: str) -> tuple[str, ...]:
    forms = ("{} id", "id {}", "{} no", "{} number", "{} key", "{} code", "{}")
    return tuple(form.format(noun) for noun in nouns for form in forms)


USER_SPELLINGS = (
    *_with_keys("user"), "uid", "username",
    *_with_keys("customer", "member", "visitor", "client", "person"),
    *_with_keys("rater", "reviewer", "profile", "account"),
)  # fmt: skip
ITEM_SPELLINGS = (
    *_with_keys("item"), "iid", "sku", "asin", "isbn",
    *_with_keys("product", "movie", "film", "article", "book", "recipe", "track", "song", "video", "game"),
    *_with_keys("content", "show", "anime", "business", "artist"),
)  # fmt: skip
_BLANKS = " \t\n\u00a0\u200b\u3000"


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
    """A file's rows, without titles, blank rows and repeats of the header.

    A column is named by one of the schema's names, or by its header if it is among `other_columns`. Arrays
    are `(rows,)`. A bad row raises `InputError`; a `lenient` frame notes it in `problems` and `bad` instead.
    """

    def __init__(
        self,
        path: Path,
        schema: Schema,
        options: ReadOptions = INFER,
        *,
        lenient: bool = False,
        keep_others: bool = True,
    ) -> None:
        self.path, self._options, self._lenient = Path(path), options, lenient
        self.problems: list[str] = []
        self.doubts: list[str] = []
        self._forms: dict[str, str] = {}
        scratch = Path(tempfile.mkdtemp(prefix="tacitrec-"))
        self._db = connect(scratch)
        self.close = weakref.finalize(self, _discard, self._db, scratch)
        try:
            self._source = open_source(self._db, self.path, scratch, schema, options)
            self._load(keep_others)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise InputError(f"{error.filename or path}: {error.strerror or error}") from None
            if isinstance(error, duckdb.Error):
                raise InputError(f"{path}: cannot be read: {str(error).splitlines()[0]}") from None
            raise
        (scratch / "cells").unlink(missing_ok=True)
        if self._source.encoding == "cp1252" and not options.encoding:
            self.doubts.append(f"{path}: read as Windows-1252. If its letters look wrong, pass --encoding")

    def _load(self, keep_others: bool) -> None:
        layout = self._source.layout
        self._positions = dict(sorted(layout.positions.items(), key=lambda entry: entry[1]))
        others = {}
        for position, header in enumerate(layout.headers):
            if position not in layout.positions.values():
                taken = header in self._positions or header in others
                others[f"{header} {position + 1}" if taken else header] = position
        if keep_others:
            self._positions |= others
        kept = sorted(self._positions.values())
        cells = ", ".join(f"{_cleaned(f'c{n}')} AS c{n}" for n in kept)
        # Exports that were joined end to end repeat their titles and header. Pasted ones end in a fence.
        unwanted = {
            tuple(row[n] if n < len(row) else "" for n in kept) for row in ((), ("```",), *layout.above)
        }
        is_unwanted = " OR ".join(
            " AND ".join(f"c{n} = {literal(cell)}" for n, cell in zip(kept, row, strict=True))
            for row in unwanted
        )
        self._db.execute(f"""
            CREATE TABLE cells AS FROM (
                SELECT line::UINTEGER AS line, fault::UTINYINT AS fault, {cells} FROM ({self._source.query}))
            WHERE fault > 0 OR NOT ({is_unwanted})""")
        faults = self._fetch("fault")
        self.bad: Mask = np.zeros(len(faults), bool)
        self.other_columns: list[str] = [
            name
            for name, position in others.items()
            if name != f"column {position + 1}" or not keep_others or not self.is_empty(name).all()
        ]
        for fault, cause in FAULTS.items():
            self.refuse(faults == fault, cause)
        for name in ID_COLUMNS:
            if name in layout.positions:
                self._check_ids(name)

    def _check_ids(self, name: str) -> None:
        column = self._column(name)
        ids = [id_ for (id_,) in self._db.sql(f"SELECT DISTINCT {column} FROM cells ORDER BY 1").fetchall()]
        for cause, form in DESTROYED.items():
            if any(map(form.fullmatch, ids)):
                self.refuse(self._fetch(f"regexp_full_match({column}, {literal(form.pattern)})"), cause, name)
        if are_floats(ids):
            self._db.execute(rf"UPDATE cells SET {column} = regexp_replace({column}, '\.0$', '')")
            self.doubts.append(f"{self.path}: every {name} ends in .0, so 12.0 is read as 12")
        self.doubts += [f"{self.path}, column {self.header(name)!r}: {sign}" for sign in id_warnings(ids)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self.bad)

    def has(self, name: str) -> bool:
        """Whether the file has this column."""
        return name in self._positions

    def header(self, name: str) -> str:
        """What the file calls this column."""
        return self._source.layout.headers[self._positions[name]]

    def row_number(self, index: int) -> int:
        """The line of a text file, or the row of a worksheet, from 1."""
        return int(self._at(index, "line"))

    def text(self, name: str) -> list[str]:
        """The column's cells, all empty if the file lacks it."""
        return self._fetch(self._column(name)).tolist() if self.has(name) else [""] * len(self)

    def distinct(self, name: str) -> tuple[list[str], Ints]:
        """The column's values, sorted, and each row's index among them."""
        return distinct_text(self._db, "cells", self._column(name))

    def is_empty(self, name: str, texts: Sequence[str] = ("",)) -> Mask:
        """The rows whose cell is one of these."""
        return self._fetch(f"{self._column(name)} IN ({', '.join(map(literal, texts))})")

    def try_numbers(self, name: str) -> Parsed:
        """The cells that are numbers, with no row refused."""
        semicolons = self._source.separator == ";"
        return parse_numbers(self._db, self._column(name), self._options.decimal, semicolons)

    def numbers(self, name: str, optional: "Mask | bool" = False) -> Floats:
        """Finite numbers. The rows that are `optional` may be missing, and give NaN."""
        parsed = self.try_numbers(name)
        self._forms[name] = parsed.form
        self.refuse(parsed.ambiguous, "can be read two ways. Pass --decimal point or --decimal comma", name)
        if (unread := np.isnan(parsed.values)).any():
            self.refuse(self.is_empty(name) & np.logical_not(optional), "is empty", name)
            self.refuse(unread & ~(self.is_empty(name, MISSING) & optional), "is not a number", name)
        return parsed.values

    def times(self, name: str, missing: Sequence[str] = MISSING) -> Floats:
        """Seconds since 1970, and NaN where the time is missing."""
        seconds, self._forms[name] = from_epochs(self.try_numbers(name).values)
        unread = np.isnan(seconds) & ~self.is_empty(name, missing)
        if unread.any():
            dates = parse_dates(self._db, self._column(name), self._options.date_order)
            seconds, self._forms[name] = np.where(unread, dates.values, seconds), dates.form
            advice = "can be read day first or month first. Pass --date-order dmy or --date-order mdy"
            self.refuse(dates.ambiguous, advice, name)
            self.refuse(unread & np.isnan(seconds), "is not a date or an epoch", name)
        return seconds

    def join_clock(self, name: str, clock: str) -> None:
        """Add a column with the time of day to a column of bare dates."""
        day, hour = self._column(name), self._column(clock)
        self._db.execute(f"""
            UPDATE cells SET {day} = {day} || ' ' || {hour}
            WHERE regexp_matches({hour}, '^[0-9]{{1,2}}:')
                AND regexp_full_match({day}, '[^:]+[-/. ][^:]+')""")

    def refuse(self, rows: Mask, cause: str, name: str | None = None) -> None:
        """Name the first of these rows, with its cell in the column `name`. A row is refused only once."""
        rows = rows & ~self.bad
        if not rows.any():
            return
        first, more = int(rows.argmax()), int(rows.sum()) - 1
        line = self.row_number(first)
        if name is not None:
            cell = self._at(first, self._column(name))
            cause = f"the {name} {cell[:60]!r} {cause}" if cell else f"the {name} {cause}"
        message = f"{self.path}, row {line}{f' (and {more:,} more)' if more else ''}: {cause}"
        if not self._lenient:
            raise InputError(message)
        self.problems.append(message)
        self.bad |= rows

    def warn(self, progress: Progress) -> None:
        """Report the doubts."""
        for doubt in self.doubts:
            progress(f"Warning: {doubt}")

    def reading(self) -> Reading:
        """How the file has been read so far."""
        layout = self._source.layout
        return Reading(
            format=self._source.format,
            encoding=self._source.encoding,
            header_row=len(layout.above) if layout.has_header and layout.above else None,
            skipped_rows=max(sum(map(any, layout.above)) - layout.has_header, 0),
            rows=len(self),
            columns={name: self.header(name) for name in self._positions if name in layout.positions},
            other_columns=self.other_columns,
            forms={name: form for name, form in self._forms.items() if form},
            problems=self.problems,
            doubts=self.doubts,
        )

    def _at(self, index: int, column: str) -> Any:
        return self._db.sql(f"SELECT {column} FROM cells LIMIT 1 OFFSET {index}").fetchall()[0][0]

    def _column(self, name: str) -> str:
        return f"c{self._positions[name]}"

    def _fetch(self, expression: str) -> Array:
        return np.asarray(self._db.sql(f"SELECT {expression} AS value FROM cells").fetchnumpy()["value"])


def read_columns(
    path: Path, required: Aliases, optional: Aliases | None = None, options: ReadOptions = INFER
) -> Frame:
    """A file with a header. The mappings give each column's aliases. Raises `InputError`."""
    return Frame(path, Schema(required, optional or {}), options)


def read_ids(path: Path, options: ReadOptions = INFER, progress: Progress = quiet) -> list[str]:
    """The distinct ids of a list, or of a table whose header names them, in order. Raises `InputError`."""
    aliases = (*USER_SPELLINGS, *ITEM_SPELLINGS, "id", "ids", "users", "items")
    schema = Schema({"id": aliases}, unnamed=lambda _: ["id"], separators=("\t", ";", ","))
    with Frame(path, schema, ReadOptions(encoding=options.encoding, sheets=options.sheets)) as frame:
        if frame.other_columns and frame.header("id") == "column 1":
            raise InputError(f"{path}: expected one id on each line, or a header such as user_id or item_id")
        frame.refuse(frame.is_empty("id"), "is empty", "id")
        ids = frame.text("id")
        # The rows above a late header may be a title, or people who asked to be left out.
        headers = {folded(alias) for alias in aliases if alias.endswith(" id")}
        late = np.array([folded(id_) in headers for id_ in ids], bool)
        frame.refuse(late, "looks like a header. Delete it, and any title above it", "id")
        frame.warn(progress)
        return list(dict.fromkeys(ids))


def _cleaned(cell: str) -> str:
    """Without padding, and without the guards that keep a cell as text in a spreadsheet: '=x and ="0012"."""
    trimmed = f"trim({cell}, '{_BLANKS}')"
    return f"""CASE
        WHEN {cell} IS NULL THEN ''
        WHEN ascii({cell}) BETWEEN 48 AND 57 AND ascii(right({cell}, 1)) BETWEEN 48 AND 57 THEN {cell}
        WHEN regexp_matches({trimmed}, {literal("^'" + FORMULA)}) THEN {trimmed}[2:]
        WHEN regexp_full_match({trimmed}, '="[0-9]+"') THEN {trimmed}[3:-2]
        ELSE {trimmed} END"""


def _discard(db: Database, scratch: Path) -> None:
    db.close()
    shutil.rmtree(scratch, ignore_errors=True)
