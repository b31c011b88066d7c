"""Reading a catalog. It is published, so one person's events may get it refused, and never change it."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from tacitrec_server.console.progress import shown
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.cell_types import TEXT_HEADER, split_tags, typed_columns
from tacitrec_server.data.disclosure import draft_rows, handles_of, is_withheld, without_stock_counts
from tacitrec_server.data.events import Events
from tacitrec_server.data.ids import MISSING, PERSONAL, TOTALS, mostly
from tacitrec_server.data.layout import Schema, folded, matches
from tacitrec_server.data.options import INFER, ReadOptions, Source, Sources, listed
from tacitrec_server.data.parts import Parts
from tacitrec_server.data.survey import survey
from tacitrec_server.data.table import ITEM_HINTS, ITEM_SPELLINGS, USER_SPELLINGS, Frame, parse_condition
from tacitrec_server.data.times import DATE
from tacitrec_server.errors import EmptyInput, InputError, Option
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.archive import MAX_BUNDLE_BYTES, MAX_UNPACKED_BYTES
from tacitrec_shared.format.catalog import MAX_ITEMS, NEVER, Catalog

# Beside people, "Name" and "Tags" may be a customer's. These headers can only be an item's.
_OF_ITEMS = {
    "title": ("item name", "item title", "product name", "product title", "lineitem name", "movie title"),
    "tags": ("genres", "genre", "product tags", "product category", "product category name", "item category"),
    "expires": (),
}
_TAGS = ("tags", "tag", "genres", "genre", "categories", "keywords", "labels", "topics", "category")
_EXPIRES = (
    "expires", "expires at", "expires on", "expiry", "expiry date", "expiration", "expiration date",
    "expire date", "expire at", "valid until", "valid through", "valid to", "available until",
)  # fmt: skip
ITEM_COLUMNS = Schema(
    # In a catalog of songs "artist" is a column to filter on, and a plain "id" is the song.
    required={"item": ("item id", "item", "id", *ITEM_SPELLINGS, "variant sku")},
    optional={
        "title": ("title", "name", *_OF_ITEMS["title"], "headline"),
        "tags": (*_TAGS, *_OF_ITEMS["tags"]),
        "expires": _EXPIRES,
    },
    unnamed=lambda _: ("item", "title", "tags"),
    flags={"item": "id"},
    hints={
        "item": ITEM_HINTS,
        "title": r"(?!.*(categ|type|group|brand)).*(title|description)"
        r"|(prod|article|book|display).?name|column\d+",
        "expires": r".*(expir|until|deadline|bestbefore|useby).*|(ends?|clos(es|ing))(at|on|date|time)?",
    },
)
# Words for never, and the year 9999 as digits, as an epoch and as a spreadsheet's day.
_NEVER = re.compile(r"(?i)never|infinity|9999[-/.]?12.*|25340\d{7}(000)*(999)*(\.\d+)?|2958465(\.\d+)?")
_FIRST_CHOICE = 1.5  # what a vote for the column with the likeliest header is worth
_FOLD = Option("fold", True)
_ESTIMATE_MARGIN = 1.1
_LOOKS = {"title": re.compile(r"(?!.*://).*[^\W\d].*"), "expires": re.compile(DATE.pattern + r"|\d{8,13}")}
_SINGLE = re.compile(rf"{DATE.pattern}|.*://.*")  # dates and links are never gathered
_EMAIL = re.compile(r"(.{0,99}<)?[^\s@/]{1,99}@(?!\dx\.)[\w.-]+\.\w+").match  # but not logo@2x.png


@dataclass(frozen=True)
class CatalogFromEvents(Catalog):
    """A catalog whose source names people or was folded. Its list of items may tell what was bought.

    It `is_orders` if the source both names people and has an item twice.
    """

    is_orders: bool = False


def read_catalog(
    path: Source,
    options: ReadOptions = INFER,
    progress: Progress = quiet,
    events: Events | Parts | None = None,
) -> Catalog:
    """The items, in the source's order.

    Args:
        path: One source, as for `train`.
        options: How to read the files, as a `ReadOptions`.
        progress: A function called with each step and warning, as text.
        events: They decide which of several columns is the id. The catalog is refused if a published column
            holds their users.

    Raises:
        InputError: At the first bad row.
    """
    refuse_oversized(path, options)
    with open_items(path, options, events) as frame:
        return read_items(frame, options, progress, events)


def refuse_oversized(
    source: Source, options: ReadOptions, most_packed: int = MAX_BUNDLE_BYTES, held: Catalog | None = None
) -> None:
    """Raises `InputError`, within seconds, if the file is past a limit. Nothing else about it is checked.

    `most_packed` is the room, in bytes, for those of its items that are not already `held`. Their size is
    estimated from a sample, so a file close to that limit passes here, and is refused once it is packed.
    """
    if not isinstance(path := listed([source])[0], Path):
        return
    rows, samples = survey(path, _schema(options), options, most_packed)
    if rows > MAX_ITEMS:
        raise InputError(f"{path}: the catalog has more rows than the limit of {MAX_ITEMS:,}")
    if options.fold or not samples:
        return
    data, share = b"", 1.0
    with suppress(InputError), shown(False), open_items(samples, options, held) as frame:
        items, share = catalog_of(frame, options, None), len(frame) / rows
        _, data = (items.take(np.flatnonzero(held.rows_of(items.ids) < 0)) if held else items).to_columns()
    for form, limit, unit in (zlib.compress(data), most_packed, ""), (data, MAX_UNPACKED_BYTES, ", unpacked"):
        if len(form) > _ESTIMATE_MARGIN * share * limit:
            cause = f"its {'new ' * bool(held)}items would take more than the limit of {limit:,} bytes{unit}"
            advice = f"Publish fewer columns, with {Option('publish')}"
            raise InputError(f"{path}: {cause}. {advice}{', or train a new bundle with them' * bool(held)}")


def open_items(path: Sources, options: ReadOptions, known: Catalog | Events | Parts | None = None) -> Frame:
    """A lenient frame. Of the columns that could be the id, one that holds the `known` items is."""
    schema, columns, skip = _schema(options), {}, []
    frame = Frame(path, schema, options, lenient=True)
    if len(frame) > MAX_ITEMS:
        raise InputError(f"{frame.path}: the catalog has {len(frame):,} rows, and the limit is {MAX_ITEMS:,}")
    others, ours = frame.other_columns, frame.reading().columns
    users = set(map(folded, (*USER_SPELLINGS, options.columns.get("user", "user")))) - {""}
    headers = (*others, *(header for name, header in ours.items() if name != "item"))
    personal = [name for name in headers if PERSONAL.fullmatch(folded(name)) or folded(name) in users]
    personal += [name for name in others if any("@" in cell and _EMAIL(cell) for cell in frame.text(name))]
    for name in set(filter(frame.has, _OF_ITEMS)).difference(options.columns):
        keys = map(folded, _OF_ITEMS[name] if personal else schema.optional[name])
        fit = [each for key in keys for each in (name, *others) if folded(frame.header(each)) == key]
        best = next((frame.header(each) for each in fit if not frame.is_empty(each).all()), "")
        if best != frame.header(name) and (best or personal):
            columns[name] = best
    if known and "id" not in options.columns and (better := _better_id(frame, known)):
        columns["id"] = better
    if personal:  # a fee that is skipped is no item, and a write-off gives no title. A guest's row still does
        tested = set(map(folded, {*others, *chain(*ours.items())}.difference(personal)))
        skip = [text for text in options.skip if folded(parse_condition(text)[0]) in tested]
    if columns or skip:
        frame.close()
        options = replace(options, columns={**options.columns, **columns})
        frame = Frame(path, schema, options, lenient=True, skip=skip or None)
    frame.people = personal
    return frame


def _schema(options: ReadOptions) -> Schema:
    """The header that the operator gave for the events' items is the catalog's id too, if it has one."""
    if not folded(header := options.columns.get("item", "")) or header.isdecimal():
        return ITEM_COLUMNS
    return replace(ITEM_COLUMNS, required={"item": (header, *ITEM_COLUMNS.required["item"])})


def _better_id(frame: Frame, known: Catalog | Events | Parts) -> str | None:
    """Another column that could be the id, and that holds far more of the `known` items.

    Each person has one vote. A lead that one person could overturn is refused, so nobody decides alone.
    """
    rivals = [name for name in frame.other_columns if "item" in matches([name], ITEM_COLUMNS, {})]
    if not (rivals := rivals + ITEM_COLUMNS.likely("item", frame.other_columns)):
        return None
    votes: Floats
    if isinstance(known, Catalog):
        ids, votes, margin = known.ids, np.ones(len(known)), -1.0
    else:
        ids, votes, margin = known.item_ids, known.votes, _FIRST_CHOICE
    held = {name: votes[[*map(set(frame.text(name)).__contains__, ids)]].sum() for name in ("item", *rivals)}
    held["item"] *= _FIRST_CHOICE
    best, second, *_ = sorted(held, key=held.__getitem__, reverse=True)
    if best != "item" and held[best] - held[second] <= margin + 1e-6:
        advice = f"If they are in {best!r}, {ITEM_COLUMNS.option('item', best):pass}"
        raise InputError(f"{frame.path}: {frame.header('item')!r} lacks the events' items. {advice}")
    return None if best == "item" else best


def read_items(
    frame: Frame, options: ReadOptions, progress: Progress, events: Events | Parts | None = None
) -> Catalog:
    """As `read_catalog`, from what `open_items` gave."""
    catalog, reading = catalog_of(frame, options, events), frame.reading()
    if reading.problems:
        raise InputError(reading.problems[0])
    if not len(catalog):
        raise EmptyInput(
            f"{frame.path}: the file has {'only drafts' if len(frame) else 'a header and no items'}"
        )
    progress(f"Read a catalog of {len(catalog):,} items with {len(set().union(*set(catalog.tags))):,} tags")
    progress(f"Columns that are published: {', '.join([*reading.columns, *catalog.columns])}")
    frame.warn(progress)
    return catalog


def catalog_of(frame: Frame, options: ReadOptions, events: Events | Parts | None) -> Catalog:
    """The items of a frame, in which each bad row is noted."""
    ids, titles = frame.text("item"), frame.text("title")
    handles, drafts = handles_of(frame), draft_rows(frame, options.text)
    for row in range(1, len(ids)) if options.fold else ():
        ids[row] = ids[row] or (ids[row - 1] if handles[row] == handles[row - 1] else "")
    if drafts.any():
        ids = ["" if is_draft else item_id for item_id, is_draft in zip(ids, drafts, strict=True)]
        frame.doubt(f"left out {drafts.sum():,} rows that are drafts, archived or not published")
    nameless, titled = ~(np.fromiter(map(bool, ids), bool) | drafts), np.fromiter(map(bool, titles), bool)
    frame.refuse(nameless & titled, "is empty. Give it an id, or delete the row", "item")
    frame.refuse(nameless, f"is empty. If the row continues the one above, {_FOLD:pass}", "item")
    if ids and ids[-1].casefold() in TOTALS and not titles[-1]:
        frame.refuse(np.arange(len(ids)) == len(ids) - 1, "looks like a row of totals. Delete it", "item")
    names = _published(frame, options)
    users = {user for user in events.user_ids if not user.isdecimal()} if events else ()  # unlike prices
    for name in ("title", "tags", *names) if users and options.publish is None else ():
        if 2 * sum(map(users.__contains__, cells := frame.text(name))) > sum(map(bool, cells)):
            none = Option("publish", []) if name in names else ITEM_COLUMNS.option(name, "")
            frame.fail(f"{frame.path}: {frame.header(name)!r} holds the events' users. {none:Pass}")
    _suggest_columns(frame, ids, titles, options)
    columns: list[list[Any]] = [titles, _tags(frame, options), _expiries(frame)]
    for name, exact in zip(names, typed_columns(frame, names, options.text), strict=True):
        columns.append(list(without_stock_counts(frame, name, exact, options)))
        if columns[-1] != list(exact):
            advice = f"Exact counts show each sale, and need {Option('publish')}"
            frame.doubt(f"{name!r} is published as 1 or 0, for in stock or not. {advice}")
    # Only a product's first row describes it. A number, such as a price, is each variant's own.
    products = {handles[row]: row for row in np.flatnonzero(titled)[::-1] if handles[row]}
    for row in np.flatnonzero(~(titled | frame.is_empty("item"))).tolist() if products else ():
        for n, column in enumerate(columns) if handles[row] in products else ():
            cell = column[products[handles[row]]]
            if column[row] in (None, "", ()) and (n < 3 or not isinstance(cell, float)):
                column[row] = cell
    rows = len(ids) - int(drafts.sum())
    if not all(ids) or len(set(ids)) < rows:
        # In an export of orders the further values are other people's, so they are not gathered.
        gather = [not (frame.people or TEXT_HEADER.search(folded(name))) for name in names]
        ids, columns = _one_row_each(frame, ids, columns, options.fold, [False, True, False, *gather])
    if options.fold and len(ids) < rows:
        frame.doubt(f"folded {rows - len(ids):,} rows into an earlier row of the same item")
    fields = ids, columns[0], columns[1], columns[2], dict(zip(names, columns[3:], strict=True))
    if frame.people or options.fold:
        return CatalogFromEvents(*fields, bool(frame.people) and len(ids) < rows)
    return Catalog(*fields)


def _published(frame: Frame, options: ReadOptions) -> list[str]:
    """The further columns. Of a source that names people or is folded, only those that the operator names."""
    others, wanted = frame.other_columns, options.publish
    if wanted is None and others and (frame.people or options.fold):
        why = f"{frame.people[0]!r} names people" if frame.people else "folded rows may be orders"
        advice = f"{Option('publish')} names one that describes items, and {Option('columns')} any titles"
        frame.doubt(f"{why}, so no further column is published. {advice}")
        return []
    ours = {"", *frame.reading().columns.values()}
    if unknown := sorted(set(wanted or ()).difference(others, ours)):
        raise InputError(f"{frame.path}: {Option('publish')} names {unknown[0]!r}, not one of {others}")
    if wanted is None and (kept := [name for name in others if is_withheld(frame, name)]):
        frame.doubt(
            f"the shop's own costs and counts, {kept}, are published only if {Option('publish')} names them"
        )
        return [name for name in others if name not in kept]
    return [name for name in others if wanted is None or name in wanted]


def _suggest_columns(frame: Frame, ids: Sequence[str], titles: Sequence[str], options: ReadOptions) -> None:
    """Warn of a column whose header and cells both say that it holds what the catalog lacks."""

    def varied(cells: Sequence[str]) -> bool:  # a category is shared by many items, and a title is not
        return 2 * len(set(cells).difference(MISSING)) > len(set(compress(ids, cells)))

    def fits(name: str, cells: Sequence[str]) -> bool:
        return mostly(_LOOKS[name], set(cells).difference(MISSING)) and (name != "title" or varied(cells))

    shared = len(ids) > 3 and len(set(titles)) > 1 and not varied(titles)
    for name, what in (("title", "titles"), ("expires", "times at which items expire")):
        if name in options.columns or (frame.has(name) and not (name == "title" and shared)):
            continue
        likely = ITEM_COLUMNS.likely(name, frame.other_columns)
        if found := next((each for each in likely if fits(name, frame.text(each))), None):
            frame.doubt(f"if {found!r} holds the {what}, {ITEM_COLUMNS.option(name, found):pass}")
        elif frame.has(name):
            frame.doubt(f"the titles in {frame.header(name)!r} repeat, as categories do")


def _one_row_each(
    frame: Frame, ids: list[str], columns: list[list[Any]], fold: bool, gather: Sequence[bool]
) -> tuple[list[str], list[list[Any]]]:
    rows_of: dict[str, list[int]] = {}
    for row, item_id in enumerate(ids):
        rows_of.setdefault(item_id, []).append(row)
    rows_of.pop("", None)
    # Two different rows for one item may disagree on an allergen, so neither is chosen silently.
    first = [rows_of.get(item_id, [row])[0] for row, item_id in enumerate(() if fold else ids)]
    # Rows also differ if their people do, so orders become a catalog only by the operator's choice.
    compared = [*columns, *map(frame.text, frame.people)]
    differs = np.array([any(each[one] != each[row] for each in compared) for row, one in enumerate(first)])
    if differs.any():
        cause = f"is already in row {frame.row_number(first[differs.argmax()])}, with other values"
        if frame.people:
            cause += (
                ". If these are orders, the bundle would list even what one person alone bought, so give a "
                "file of your products if you can"
            )
        frame.refuse(differs, f"{cause}. To make them one item, {_FOLD:pass}", "item")
    return list(rows_of), [
        [_fold(column, rows, gathered) if rows[1:] else column[rows[0]] for rows in rows_of.values()]
        for column, gathered in zip(columns, gather, strict=True)
    ]


def _fold(column: Sequence[Any], rows: Sequence[int], gather: bool) -> Any:
    """The first filled cell of an item's rows or, to `gather`, all their distinct values as one list."""
    cells = list(dict.fromkeys(column[row] for row in rows if column[row] not in (None, "", ())))
    if not (cells[1:] and gather) or isinstance(cells[0], float | bool) or _SINGLE.fullmatch(str(cells[0])):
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
        advice = f"To read none, {ITEM_COLUMNS.option('tags', ''):pass}"
        frame.doubt(f"tags such as {min(distinct)!r} look like dates. {advice}")
    elif max(map(len, tags), default=0) == 1 and 2 * sum(n > 1 for n in words.values()) > len(words):
        advice = f"If it is several, {Option('tag_separator', 'space'):pass}"
        frame.doubt(f"{max(sorted(distinct), key=len)[:60]!r} is read as one tag. {advice}")
    return tags
