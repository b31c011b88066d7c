"""Finding the table in a file's first rows: its separator, its header and which column is which."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import TypeAlias

from tacitrec_server.data.delimited import first_rows
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.errors import InputError, Option

Row: TypeAlias = Sequence[str]
Aliases: TypeAlias = Mapping[str, Sequence[str]]
SEPARATORS = ("::", "\t", ";", ",", "|", " ")  # of two that fit, the one rarer inside a cell comes first
MAX_COLUMNS = 1000
MAX_WORKBOOK = 2 << 30  # bytes unpacked; a full worksheet of a million events has about a tenth of this
SAMPLE_ROWS = 200  # read to find the layout
_HEADER_WITHIN = 50  # rows
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Schema:
    """The columns that a reader wants, each with its accepted aliases, best first.

    `unnamed` names the columns of a file with no header, given its first rows; without it, a header is
    needed. `flags` holds the names that `--column` knows by another word. `hints` matches the folded headers
    that are worth suggesting for a missing column. If `personal`, no row may decide how another is read.
    """

    required: Aliases
    optional: Aliases = field(default_factory=dict)
    unnamed: Callable[[Sequence[Row]], Sequence[str]] | None = None
    flags: Mapping[str, str] = field(default_factory=dict)
    separators: Sequence[str] = SEPARATORS
    hints: Mapping[str, str] = field(default_factory=dict)
    personal: bool = False

    @property
    def aliases(self) -> Aliases:
        """The required columns, then the optional ones."""
        return {**self.required, **self.optional}

    def option(self, name: str, header: str) -> Option:
        """The option that names this column."""
        return Option("columns", {self.flags.get(name, name): header})

    def likely(self, name: str, headers: Iterable[str]) -> list[str]:
        """Those of the headers whose words say that they hold this column."""
        return [header for header in headers if re.fullmatch(self.hints.get(name, "(?!)"), folded(header))]

    def overrides(self, options: ReadOptions) -> dict[str, str]:
        """What the operator said of these columns, by our names."""
        said = {name: options.columns.get(self.flags.get(name, name)) for name in self.aliases}
        return {name: header for name, header in said.items() if header is not None}


@dataclass(frozen=True)
class Layout:
    """`above` holds the rows before the data: titles, then the header if there is one."""

    headers: Sequence[str]  # "column 3" where the file gives none
    positions: Mapping[str, int]  # of our names
    above: Sequence[Row] = ()
    has_header: bool = True


@lru_cache(maxsize=4096)
def folded(header: str) -> str:
    """A header without its case, accents, punctuation, bracketed unit, and type as RecBole writes it."""
    if not header.strip("0123456789.,-"):  # the rows under a header are tried too, and many hold figures
        return header.replace(".", "").replace(",", "").replace("-", "")
    bare = re.sub(r"(?<=\w)\s*[(\[].*[)\]]\s*$|:(token|float)(_seq)?$", "", header)
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", bare).casefold()))


def split_layout(path: str, text: str, schema: Schema, options: ReadOptions) -> tuple[str, Layout]:
    """Of text that starts so: the separator that yields the best header, then the evenest rows."""
    split = cache(partial(first_rows, "\n".join(text.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS])))

    def filled(separator: str) -> list[Row]:
        return [row for row in split(separator) if any(row)]

    def divided_otherwise(number: int) -> bool:
        tables = (filled(separator)[number:] for separator in schema.separators if separator != " ")
        return any(rows and len(rows[0]) == _usual_width(rows) > 1 for rows in tables)

    def fit(separator: str) -> tuple[int, float]:
        rows = filled(separator)
        header = _header_row(rows, schema, options)
        matched = 0 if header is None else len(matches(rows[header], schema, schema.overrides(options)))
        if header is not None and separator == " " and divided_otherwise(header):
            return 0, 0  # "Product Ref,Name" starts with a familiar word, but its spaces separate nothing
        if not rows or (separator == " " and len(schema.required) < 2):
            return matched, 0
        width = _usual_width(rows)
        return matched, (width > 1) * min(sum(len(row) == width for row in rows) / len(rows), 0.8)

    if not ((best := options.separator) and any(len(row) > 1 for row in split(best))):
        best = max(schema.separators, key=fit)
        best = best if any(fit(best)) else ","
    return best, find_layout(path, split(best), schema, options)


def find_layout(path: str, rows: Sequence[Row], schema: Schema, options: ReadOptions) -> Layout:
    """The layout of a file with these first rows. Raises `InputError` if a column cannot be placed."""
    filled = [number for number, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{path}: the file is empty")
    if (header := _header_row(rows, schema, options)) is None:
        width = _usual_width([rows[number] for number in filled])
        wide = [number for number in filled if sum(map(bool, rows[number])) >= min(width, 2)]
        first = next((number for number in wide if not rows[number][0].startswith("# ")), filled[0])
        body = [row for row in rows[first:] if any(row)]
        named = _looks_like_header(body, schema) if options.header is None else options.header
        if schema.unnamed and not named:
            # A lone cell above the data is a title, unless it reads like the start of a row.
            first = next((n for n in filled if n < first and re.fullmatch(r"\S*\d\S*", rows[n][0])), first)
            return _unnamed_layout(path, rows[:first], body, schema, options)
        header, is_plain = first, False
    else:
        is_plain = _is_fullest(rows, header)
    layout = named_layout(path, rows[header], schema, options)
    if schema.personal and not (is_plain or options.header):
        advice = f"If it is the header, {Option('header', True):pass}. If not, put a header above the events"
        raise InputError(f"{path}: row {header + 1} could be a header or someone's event. {advice}")
    return replace(layout, above=rows[: header + 1])


def named_layout(path: str, header: Row, schema: Schema, options: ReadOptions) -> Layout:
    """The layout under this header. Raises `InputError` if a column is missing or named twice."""
    positions = matches(header, schema, overrides := schema.overrides(options))
    for name in schema.aliases:
        wanted = overrides.get(name)
        if name in positions or not (name in schema.required or wanted):
            continue
        free = [cell for n, cell in enumerate(header) if n not in positions.values()]
        nested = [cell for cell in free if name in matches([cell.rpartition(".")[2]], schema, {})]
        if len(nested) == 1 and name not in overrides:  # such as properties.product_id
            positions[name] = header.index(nested[0])
            continue
        hint = f"{schema.option(name, 'HEADER'):Pass}, or {Option('header', False)} if that row is data"
        if likely := nested or schema.likely(name, free):
            hint = f"If it is {likely[0]!r}, {schema.option(name, likely[0]):pass}"
        elif name == "user" and "item" in positions and not wanted:
            hint = "The file seems to be one person's history, and training needs many people's. "
            hint += f"If a column does tell them apart, name it with {schema.option(name, 'HEADER')}"
        found = ", ".join(repr(cell[:40]) for cell in header[:60] if cell)
        what = f"no column {wanted!r}" if wanted else f"no {name} column"
        raise InputError(f"{path}: {what} among {found}{f'. {hint}' if schema.unnamed else ''}")
    for name, position in positions.items():
        twins = [str(n + 1) for n, cell in enumerate(header) if folded(cell) == folded(header[position])]
        if len(twins) > 1 and name not in overrides:
            cause = f"columns {' and '.join(twins)} are both called {header[position]!r}"
            raise InputError(f"{path}: {cause}. Choose one with {schema.option(name, twins[0])}")
    return Layout([cell or f"column {n + 1}" for n, cell in enumerate(header)], positions)


def _unnamed_layout(
    path: str, above: Sequence[Row], body: Sequence[Row], schema: Schema, options: ReadOptions
) -> Layout:
    assert schema.unnamed
    width = _usual_width(body)
    headers = [f"column {n + 1}" for n in range(width)]
    chosen = matches(headers, schema, overrides := schema.overrides(options))
    # The first rows may all be one person's, so a column of events that they leave empty keeps its place.
    used = [n for n in range(width) if schema.personal or any(n < len(row) and row[n] for row in body)]
    names = schema.unnamed([[row[n] if n < len(row) else "" for n in used] for row in body])
    positions = {
        name: position
        for name, position in zip(names, used, strict=False)
        if position not in chosen.values() and overrides.get(name) != ""
    } | chosen
    for name in schema.aliases:
        if name in schema.required and name not in positions:
            advice = f"If the separator is unusual, {Option('separator'):pass}"
            raise InputError(f"{path}: no {name} column in rows of width {len(used)} and no header. {advice}")
        if overrides.get(name) and name not in chosen:
            advice = f"Give a position from 1 to {width}, or {Option('header', True):pass}"
            raise InputError(f"{path}: no column {overrides[name]!r}: there is no header. {advice}")
    return Layout(headers, positions, above, has_header=False)


def matches(header: Row, schema: Schema, overrides: Mapping[str, str]) -> dict[str, int]:
    """The position of each of our names that this row matches, or that the operator placed."""
    cells = [folded(cell) for cell in header[:MAX_COLUMNS]]
    positions: dict[str, int] = {}
    for name, wanted in overrides.items():
        if wanted and wanted in header:
            positions[name] = header.index(wanted)
        elif folded(wanted) and folded(wanted) in cells:
            positions[name] = cells.index(folded(wanted))
        elif wanted.isdecimal() and 0 < int(wanted) <= len(cells):
            positions[name] = int(wanted) - 1
    for name, aliases in schema.aliases.items():
        if name not in overrides:
            found = [cells.index(key) for key in map(folded, (*aliases, name)) if key in cells]
            if free := [position for position in found if position not in positions.values()]:
                positions[name] = free[0]
    return positions


def _header_row(rows: Sequence[Row], schema: Schema, options: ReadOptions) -> int | None:
    """The row with every required column and the most of our names. Of events, the first with two names."""
    overrides = schema.overrides(options)
    by_header = {name: wanted for name, wanted in overrides.items() if not wanted.isdecimal()}
    best, most = None, int(options.header is False or schema.personal)
    for number, row in enumerate(rows[:_HEADER_WITHIN]):
        matched = len(matches(row, schema, by_header))
        if matched <= most or not schema.required.keys() <= matches(row, schema, overrides).keys():
            continue
        below = [cells for cells in rows[number + 1 :] if any(cells)]
        fits = not below or (len(row) > 1) == (_usual_width(below) > 1)
        # Under rows as full as itself, one familiar word is more likely an id than a header.
        if (fits or number == 0) if matched > 1 else (fits and _is_fullest(rows, number)):
            best, most = number, matched
            if schema.personal:
                break  # every later row is someone's, whatever it holds
    return best


def _is_fullest(rows: Sequence[Row], number: int) -> bool:
    """Whether every row above this one has fewer filled cells, as a title has."""
    return all(sum(map(bool, cells)) < sum(map(bool, rows[number])) for cells in rows[:number])


def _looks_like_header(rows: Sequence[Row], schema: Schema) -> bool:
    """Whether the first row matches one of our names, or has only words above a column of figures."""
    first, *rest = rows
    if any(re.fullmatch(r"[\d.,+-]+", cell) for cell in first):
        return False
    columns = ([row[n] for row in rest if row[n:] and row[n]] for n in range(len(first)))
    figures = (
        cell and below and not _DIGIT.search(cell) and all(map(_DIGIT.search, below))
        for cell, below in zip(first, columns, strict=True)
    )
    return bool(matches(first, schema, {})) or (len(first) > 1 and any(figures))


def _usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))
