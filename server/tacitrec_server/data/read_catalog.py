"""Reading an items file."""

import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tacitrec_server.data.ids import MISSING, TOTALS
from tacitrec_server.data.layout import Schema
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.table import ITEM_SPELLINGS, Frame, Reading
from tacitrec_server.errors import InputError
from tacitrec_server.terminal import Progress, quiet
from tacitrec_shared.format.catalog import MAX_ITEMS, Catalog, Cell

ITEM_COLUMNS = Schema(
    # In a catalog of songs "artist" is a column to filter on, and a plain "id" is the song.
    required={"item": ("item id", "item", "id", *ITEM_SPELLINGS)},
    optional={
        "title": ("title", "name", "item name", "item title", "product name", "movie title", "headline"),
        "tags": ("tags", "tag", "genres", "genre", "categories", "keywords", "labels", "topics", "category"),
        "expires": ("expires", "expires at", "expiry", "expiry date", "expiration", "valid until"),
    },
    unnamed=lambda _: ("item", "title", "tags"),
    flags={"item": "id"},
)
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_NO_TAGS = (*MISSING, "(no genres listed)")
_NEVER = (*MISSING, "never", "Never")
_FIGURE = re.compile(r"[$€£¥]? ?[\d.,]+ ?([$€£¥%]|[^\W\d]{1,7})?")  # a number with its unit
_CODE = re.compile(r"0\d+|\d{16,}")  # as a number it would lose its zeros or its last digits


def read_catalog(path: Path, options: ReadOptions = INFER, progress: Progress = quiet) -> Catalog:
    """The items in the file's order. Raises `InputError` at the first bad row."""
    catalog, reading = read_catalog_rows(path, options)
    if not len(catalog):
        raise InputError(f"{path}: the file has a header and no items")
    progress(f"Read a catalog of {len(catalog):,} items with {len(set().union(*catalog.tags)):,} tags")
    for doubt in reading.doubts:
        progress(f"Warning: {doubt}")
    return catalog


def read_catalog_rows(
    path: Path, options: ReadOptions = INFER, *, lenient: bool = False
) -> tuple[Catalog, Reading]:
    """The items, and how they were read. Raises `InputError`, though not for a bad row if `lenient`."""
    with Frame(path, ITEM_COLUMNS, options, lenient=lenient) as frame:
        if len(frame) > MAX_ITEMS:
            raise InputError(f"{path}: the catalog has {len(frame):,} rows, and the limit is {MAX_ITEMS:,}")
        frame.refuse(frame.is_empty("item"), "is empty", "item")
        ids, titles = frame.text("item"), frame.text("title")
        if ids and ids[-1].casefold() in TOTALS and not titles[-1]:
            frame.refuse(np.arange(len(ids)) == len(ids) - 1, "looks like a row of totals. Delete it", "item")
        tags = split_tags(frame.text("tags"))
        moments = frame.times("expires", _NEVER) if frame.has("expires") else np.full(len(frame), np.nan)
        expires = [None if np.isnan(moment) else moment for moment in moments.tolist()]
        columns = {name: _typed(frame, name) for name in frame.other_columns}

        # Two different rows for one item may disagree on an allergen, so neither is chosen silently.
        records = list(zip(titles, tags, expires, *columns.values(), strict=True))
        first: dict[str, int] = {}
        differs = np.array(
            [records[first.setdefault(id_, n)] != records[n] for n, id_ in enumerate(ids)], bool
        )
        if differs.any():
            earlier = frame.row_number(first[ids[differs.argmax()]])
            frame.refuse(differs, f"is already in row {earlier}, with other values", "item")
        return Catalog(ids, titles, tags, expires, columns).select(list(filter(None, first))), frame.reading()


def split_tags(cells: Sequence[str]) -> list[tuple[str, ...]]:
    """Each cell's tags. One separator serves the whole column, so that "salt, fat|heat" is two tags."""
    distinct = set(cells)
    separator = next((mark for mark in "|;,\n" if any(mark in cell for cell in distinct)), "|")

    def split(cell: str) -> tuple[str, ...]:
        tags = (_composed(tag.strip()) for tag in _listed(cell) or cell.split(separator))
        return tuple(dict.fromkeys(tag for tag in tags if tag not in _NO_TAGS))

    tags_of = {cell: split(cell) for cell in distinct}
    return [tags_of[cell] for cell in cells]


def _listed(cell: str) -> list[str] | None:
    """The entries of a list as JSON or Python prints it, or None for any other text."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        return [str(entry) for entry in json.loads(cell) if entry is not None] or [""]
    except (ValueError, RecursionError):
        quoted = r"""'([^']*)'|"([^"]*)\""""
        if re.sub(quoted, "", cell[1:-1]).strip(", \n"):
            return None
        return [single or double for single, double in re.findall(quoted, cell)]


def _typed(frame: Frame, name: str) -> Sequence[Cell]:
    """Booleans or numbers where the whole column is such, and otherwise text. An empty cell is None."""
    cells = frame.text(name)
    given = ~frame.is_empty(name, MISSING)
    truths = [_TRUTH.get(cell.casefold()) for cell in cells]
    typed = np.array([truth is not None for truth in truths], bool)
    if given.any() and typed[given].all():
        return truths
    if given.any() and not any(map(_CODE.fullmatch, cells)):
        parsed = frame.try_numbers(name)
        numeric = ~np.isnan(parsed.values) | parsed.ambiguous
        if numeric[given].all():
            return [None if np.isnan(number) else number for number in frame.numbers(name, True).tolist()]
        # A filter such as price < 10 would match nothing, so the operator should hear of a near miss.
        figures = np.array([bool(_FIGURE.fullmatch(cell)) for cell in cells])
        nearest, kind = max((numeric, "a number"), (typed, "true or false"), key=lambda fit: fit[0].sum())
        if max(figures.sum(), nearest.sum()) > given.sum() / 2:
            row = int((given & ~nearest).argmax())
            frame.doubts.append(
                f"{frame.path}, row {frame.row_number(row)}: {cells[row][:60]!r} is not {kind}, "
                f"so the column {name!r} is read as text"
            )
    return [_composed(cell) or None for cell in cells]


def _composed(text: str) -> str:
    """macOS stores an accent apart from its letter, and the same word would then not match itself."""
    return unicodedata.normalize("NFC", text)
