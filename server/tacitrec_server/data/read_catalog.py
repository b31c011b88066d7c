"""Reading an items file."""

import re
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tacitrec_server.console.progress import shown, working
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.cell_types import PROSE, split_tags, typed_columns
from tacitrec_server.data.events import Events
from tacitrec_server.data.ids import DATE, MISSING, PERSONAL, TOTALS, mostly
from tacitrec_server.data.layout import Schema, folded
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.survey import survey
from tacitrec_server.data.table import ITEM_SPELLINGS, USER_SPELLINGS, Frame, Reading, parse_condition
from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.archive import MAX_BUNDLE_BYTES, MAX_UNPACKED_BYTES, to_json
from tacitrec_shared.format.catalog import MAX_ITEMS, NEVER, Catalog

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
# Words for never, and the year 9999 as digits, as an epoch and as a spreadsheet's day.
_NEVER = re.compile(r"(?i)never|infinity|9999[-/.]?12.*|25340\d{7}(000)*(999)*(\.\d+)?|2958465(\.\d+)?")
_ESTIMATE_MARGIN = 1.1
_SAMPLE_EVERY = 2**26  # bytes
_EMAIL = re.compile(r"(.{0,99}<)?[^\s@/]{1,99}@(?!\dx\.)[\w.-]+\.\w+")  # but not logo@2x.png
_TITLE_WORDS = re.compile(r"(?i)name|title|description")


def read_catalog(
    path: Path, options: ReadOptions = INFER, progress: Progress = quiet, events: Events | None = None
) -> Catalog:
    """The items in the file's order. Raises `InputError` at the first bad row.

    `events` help to tell which column holds the items' ids, and which hold users.
    """
    refuse_oversized(path, options)
    with open_items(path, options, events.item_ids if events else None) as frame:
        return read_items(frame, options, progress, events)


def read_catalog_rows(
    path: Path, options: ReadOptions = INFER, events: Events | None = None, *, lenient: bool = False
) -> tuple[Catalog, Reading]:
    """The items, and how they were read. Raises `InputError`, though not for a bad row if `lenient`."""
    refuse_oversized(path, options)
    with open_items(path, options, events.item_ids if events else None, lenient=lenient) as frame:
        return _items(frame, options, events), frame.reading()


def refuse_oversized(
    path: Path, options: ReadOptions, most_packed: int = MAX_BUNDLE_BYTES, held: Catalog | None = None
) -> None:
    """Raises `InputError`, within seconds, if the file is past a limit. Nothing else about it is checked.

    `most_packed` is the room, in bytes, for those of its items that are not already `held`. Their size is
    estimated from a sample, so a file close to that limit passes here, and is refused once it is packed.
    """
    rows, judged, size, looked = 0, 0, 0, 0  # `judged` of the rows, and `looked` of the bytes, are in `taken`
    taken, limits = np.zeros(2), np.array([most_packed, MAX_UNPACKED_BYTES])
    with (
        tempfile.TemporaryDirectory(prefix="tacitrec-") as scratch,
        closing(survey(path, _schema(options), options, Path(scratch))) as stretches,
        shown(False),
    ):
        for stretch, following in pairwise(chain(stretches, [None])):
            assert stretch
            rows, size = rows + stretch.rows, size + stretch.size
            if rows > MAX_ITEMS:
                raise InputError(f"{path}: the catalog has more rows than the limit of {MAX_ITEMS:,}")
            # New items, or a long column that is left out, may lie anywhere. Else the start speaks for all.
            share = 1 if held or options.publish is not None else stretch.reached
            due = size - looked >= min(most_packed, _SAMPLE_EVERY) or not following
            if options.fold or size < share * most_packed or not (due and stretch.sample):
                continue
            stretch.sample(sample := Path(scratch, f"sample {size}"))
            taken += (rows - judged) * _bytes_a_row(sample, options, held)
            judged, looked = rows, size
            if (past := taken > _ESTIMATE_MARGIN * share * limits).any():
                raise InputError(
                    f"{path}: its {'new ' if held else ''}items would take more than the limit of "
                    f"{limits[past][0]:,} bytes{'' if past[0] else ', unpacked'}. Publish fewer columns, "
                    f"with --publish{', or train a new bundle with them' if held else ''}"
                )


def _bytes_a_row(path: Path, options: ReadOptions, held: Catalog | None) -> Floats:
    """Packed and unpacked, in format 1, which every site publishes too. Zeros if the file cannot be read."""
    try:
        with open_items(path, options, held.ids if held else None, lenient=True) as frame:
            items, rows = _items(frame, options, None), len(frame)
    except InputError:
        return np.zeros(2)
    text = to_json((items.take(np.flatnonzero(held.rows_of(items.ids) < 0)) if held else items).to_json())
    return np.array([size / max(rows, 1) for size in (len(zlib.compress(text)), len(text))])


def open_items(
    path: Path, options: ReadOptions, known: Iterable[str] | None, *, lenient: bool = False
) -> Frame:
    """Of the columns that could be the id, the one with the most `known` ids is. Raises `InputError`."""
    schema = _schema(options)
    frame = Frame(path, schema, options, lenient=True)
    with ExitStack() as on_leaving:
        on_leaving.callback(frame.close)
        if len(frame) > MAX_ITEMS:
            raise InputError(f"{path}: the catalog has {len(frame):,} rows, and the limit is {MAX_ITEMS:,}")
        aliases, chosen = set(map(folded, schema.required["item"])), options
        rivals = [name for name in frame.other_columns if folded(name) in aliases]
        if rivals and known is not None and "id" not in options.columns:
            hits = {name: len(set(frame.text(name)).intersection(known)) for name in ("item", *rivals)}
            if hits[best := max(hits, key=hits.__getitem__)] > 2 * hits["item"]:
                chosen = replace(options, columns={**options.columns, "id": best})
        if (skip := _skipped_orders(frame, options)) or chosen is not options:
            return Frame(path, schema, chosen, lenient=lenient, skip=skip or None)
        if not lenient:
            frame.stop_at_bad_rows()
        on_leaving.pop_all()
    return frame


def _schema(options: ReadOptions) -> Schema:
    """The header that holds the events' items may hold the catalog's too."""
    header = options.columns.get("item", "")
    if not folded(header) or header.isdecimal():
        return ITEM_COLUMNS
    return replace(ITEM_COLUMNS, required={"item": (*ITEM_COLUMNS.required["item"], header)})


def _skipped_orders(frame: Frame, options: ReadOptions) -> list[str]:
    """The conditions that hold for a catalog that is folded from an export of orders.

    A fee that is skipped is no item, and a write-off gives no title or price. A guest's row still does.
    """
    users = {"user", *map(folded, (*USER_SPELLINGS, options.columns.get("user", "user")))}
    headers = set(map(folded, frame.other_columns))
    if not (options.fold and users & headers):
        return []
    headers |= {folded(name) for pair in frame.reading().columns.items() for name in pair}
    return [text for text in options.skip if folded(parse_condition(text)[0]) in headers - users]


def read_items(
    frame: Frame, options: ReadOptions, progress: Progress, events: Events | None = None
) -> Catalog:
    """As `read_catalog`, from what `open_items` gave."""
    catalog, reading = _items(frame, options, events), frame.reading()
    if not len(catalog):
        raise InputError(f"{frame.path}: the file has a header and no items")
    progress(f"Read a catalog of {len(catalog):,} items with {len(set().union(*set(catalog.tags))):,} tags")
    progress(f"Columns that are published: {', '.join([*reading.columns, *catalog.columns])}")
    for doubt in reading.doubts:
        progress(f"Warning: {doubt}")
    return catalog


def _items(frame: Frame, options: ReadOptions, events: Events | None) -> Catalog:
    with working("Reading the catalog's columns", 2 + 2 * len(frame.other_columns)) as advance:
        ids, titles = frame.text("item"), frame.text("title")
        for row in range(1, len(ids)) if options.fold else ():
            ids[row] = ids[row] or ids[row - 1]
        nameless = ~np.fromiter(map(bool, ids), bool)
        frame.refuse(nameless, "is empty. If the row continues the one above, pass --fold", "item")
        if ids and ids[-1].casefold() in TOTALS and not titles[-1]:
            frame.refuse(np.arange(len(ids)) == len(ids) - 1, "looks like a row of totals. Delete it", "item")
        named = next(filter(_TITLE_WORDS.search, frame.other_columns), "")
        if events and named and not frame.has("title") and "title" not in options.columns:
            frame.doubt(f"if {named!r} holds the titles, pass {ITEM_COLUMNS.flag('title', named)}")
        people, personal = _People(ids if not options.fold else frame.text("item"), events), []
        for name, cells in zip(frame.other_columns, frame.texts(frame.other_columns), strict=True):
            advance()
            personal += [name] * people.fill(name, cells)
        names = _published(frame, personal, options.publish)
        columns: list[Sequence[Any]] = [titles, _tags(frame, options), _expiries(frame)]
        advance(2)
        for column in typed_columns(frame, names, options.text):
            columns.append(column)
            advance()
    rows = len(ids)
    if nameless.any() or len(set(ids)) < rows:
        ids, columns = _one_row_each(frame, ids, columns, options.fold, gather=not personal)
    if options.fold:
        frame.doubt(f"folded {rows - len(ids):,} rows into an earlier row of the same item")
    return Catalog(ids, columns[0], columns[1], columns[2], dict(zip(names, columns[3:], strict=True)))


def _one_row_each(
    frame: Frame, ids: list[str], columns: list[Sequence[Any]], fold: bool, gather: bool
) -> tuple[list[str], list[Sequence[Any]]]:
    """In an export of orders the further values are other people's, so they are not to `gather`."""
    first: dict[str, int] = {}
    repeated: dict[str, list[int]] = {}
    for row, item_id in enumerate(ids):
        if first.setdefault(item_id, row) != row:
            repeated.setdefault(item_id, [first[item_id]]).append(row)
    # Two different rows for one item may disagree on an allergen, so neither is chosen silently.
    differs = np.zeros(len(ids), bool)
    for earliest, *later in () if fold else repeated.values():
        differs[later] = [any(column[earliest] != column[row] for column in columns) for row in later]
    if differs.any():
        cause = f"is already in row {frame.row_number(first[ids[differs.argmax()]])}, with other values"
        frame.refuse(differs, f"{cause}. To make them one item, pass --fold", "item")
    first.pop("", None)

    def folded_column(column: Sequence[Any], gathered: bool) -> list[Any]:
        rows = first.items()
        return [
            _fold(column, repeated[id_], gathered) if id_ in repeated else column[row] for id_, row in rows
        ]

    return list(first), [folded_column(each, n == 1 or (n > 2 and gather)) for n, each in enumerate(columns)]


class _People:
    """Tells the columns that identify people. `ids` has each row's item."""

    def __init__(self, ids: Sequence[str], events: Events | None) -> None:
        self._ids, self._events = ids, events
        self._user_of = {user: n for n, user in enumerate(events.user_ids)} if events else {}

    @cached_property
    def _acted(self) -> tuple[Ints, Any]:
        """Each row's item, `(rows,)`, and who has acted on what, `(users, items)`."""
        assert self._events
        item_of = {item: n for n, item in enumerate(self._events.item_ids)}
        items = np.array([item_of.get(item_id, 0) for item_id in self._ids])
        return items, self._events.matrix(np.ones(len(self._events), np.float32))

    def fill(self, name: str, cells: Sequence[str]) -> bool:
        """Whether they fill the column with this header and these cells."""
        emails = (_EMAIL.match(cell.removesuffix(".0")) for cell in cells if "@" in cell)
        if PERSONAL.fullmatch(folded(name)) or any(emails):
            return True
        if not self._user_of:
            return False
        cells = [cell.removesuffix(".0") for cell in cells]
        known = [row for row, cell in enumerate(cells) if cell in self._user_of]
        if 2 * len(known) <= sum(map(bool, cells)):
            return False
        if not all(cells[row].isdecimal() for row in known):
            return True
        # A price may equal a user's number by chance. A buyer also has an event on that item.
        items, acted = self._acted
        user, item = np.array([self._user_of[cells[row]] for row in known]), items[known]
        return bool(acted[user, item].sum() > max(len(known) / 2, 2 * acted[user[::-1], item].sum() + 5))


def _published(frame: Frame, personal: Sequence[str], wanted: Sequence[str] | None) -> list[str]:
    if wanted is None and personal:
        frame.doubt(
            f"{', '.join(map(repr, personal))}: left out, as this seems to identify people. If other columns "
            "describe their orders, pass --publish '' to publish none, or name each that is fit to publish"
        )
    if unknown := sorted(set(filter(None, wanted or ())).difference(frame.other_columns)):
        raise InputError(f"{frame.path}: --publish names {unknown[0]!r}, not one of {frame.other_columns}")
    chosen = set(frame.other_columns).difference(personal) if wanted is None else wanted
    return [name for name in frame.other_columns if name in chosen]


def _fold(column: Sequence[Any], rows: Sequence[int], gather: bool) -> Any:
    """The first filled cell of an item's rows or, to `gather`, all their words as one list."""
    cells = list(dict.fromkeys(column[row] for row in rows if column[row] not in (None, "", ())))
    if not (cells[1:] and gather) or isinstance(cells[0], float | bool) or PROSE.match(str(cells[0])[:300]):
        return cells[0] if cells else column[rows[0]]
    return tuple(dict.fromkeys(chain(*([cell] if isinstance(cell, str) else cell for cell in cells))))


def _expiries(frame: Frame) -> list[float | None]:
    if not any(cells := frame.text("expires")):
        return [None] * len(cells)
    never = {cell for cell in set(cells) if _NEVER.fullmatch(cell)}
    moments = frame.times("expires", [*MISSING, *never]).tolist()
    return [at if at < NEVER and cell not in never else None for at, cell in zip(moments, cells, strict=True)]


def _tags(frame: Frame, options: ReadOptions) -> list[tuple[str, ...]]:
    tags = split_tags(frame.text("tags"), options.tag_separator)
    distinct = set().union(*set(tags))
    words = Counter(word for tag in distinct for word in set(tag.split()))
    if mostly(DATE, distinct):
        frame.doubt(f"tags such as {min(distinct)!r} look like dates. To read no tags, pass --column tags=")
    elif max(map(len, tags), default=0) == 1 and 2 * sum(n > 1 for n in words.values()) > len(words):
        longest = max(sorted(distinct), key=len)[:60]
        frame.doubt(f"{longest!r} is read as one tag. If it is several, pass --tag-separator space")
    return tags
