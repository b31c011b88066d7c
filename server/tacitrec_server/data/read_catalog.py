"""Reading an items file."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_server.data.ids import DATE, MISSING, PERSONAL, TOTALS, mostly
from tacitrec_server.data.layout import Schema, folded
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.table import ITEM_SPELLINGS, Frame, Reading
from tacitrec_server.errors import InputError
from tacitrec_server.terminal import Progress, quiet
from tacitrec_shared.format.catalog import MAX_ITEMS, NEVER, Catalog, Cell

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
# Words for never, and the year 9999 as digits, as an epoch and as a spreadsheet's day.
_NEVER = re.compile(r"(?i)never|infinity|9999[-/.]?12.*|25340\d{7}(000)*(999)*(\.\d+)?|2958465(\.\d+)?")
_SEPARATORS = "|;,\n"  # of a list; of two that occur, the earlier is taken
_ENTRY = r"""'([^']*)'|"([^"]*)"|([^\s,:'"\[\]{}][^,:"\[\]{}]*)"""
_PROSE_HEADER = re.compile(r"description|summary|synopsis|abstract|overview|plot|blurb|address|(text|html)$")
# A sentence's end, a link, a date, or five words on end.
_PROSE = re.compile(r"(?s).*(\w[.!?](\s|$)|://|base64,|\d, \d{4}|(\w[^\s|;,]* +){4}\w).*")
_EMAIL = re.compile(r"(.{0,99}<)?[^\s@/]{1,99}@(?!\dx\.)[\w.-]+\.\w+")  # but not logo@2x.png
_TITLE_WORDS = re.compile(r"(?i)name|title|description")
_FIGURE = re.compile(r"[$€£¥]? ?[\d.,]+ ?([$€£¥%]|[^\W\d]{1,7})?")  # a number with its unit
# macOS stores an accent apart from its letter, and the same word would then not match itself.
_composed = partial(unicodedata.normalize, "NFC")
_CODE = re.compile(r"0\d+|\d{16,}")  # as a number it would lose its zeros or its last digits


def read_catalog(
    path: Path, options: ReadOptions = INFER, progress: Progress = quiet, events: Events | None = None
) -> Catalog:
    """The items in the file's order. Raises `InputError` at the first bad row.

    `events` help to tell which column holds the items' ids, and which hold users.
    """
    catalog, reading = read_catalog_rows(path, options, events)
    if not len(catalog):
        raise InputError(f"{path}: the file has a header and no items")
    progress(f"Read a catalog of {len(catalog):,} items with {len(set().union(*catalog.tags)):,} tags")
    progress(f"Columns that are published: {', '.join([*reading.columns, *catalog.columns])}")
    for doubt in reading.doubts:
        progress(f"Warning: {doubt}")
    return catalog


def read_catalog_rows(
    path: Path, options: ReadOptions = INFER, events: Events | None = None, *, lenient: bool = False
) -> tuple[Catalog, Reading]:
    """The items, and how they were read. Raises `InputError`, though not for a bad row if `lenient`."""
    options = with_id_column(path, options, events.item_ids) if events else options
    with Frame(path, ITEM_COLUMNS, options, lenient=lenient) as frame:
        if len(frame) > MAX_ITEMS:
            raise InputError(f"{path}: the catalog has {len(frame):,} rows, and the limit is {MAX_ITEMS:,}")
        ids, titles = frame.text("item"), frame.text("title")
        for row in range(1, len(ids)) if options.fold else ():
            ids[row] = ids[row] or ids[row - 1]
        nameless = np.array([not item_id for item_id in ids], bool)
        frame.refuse(nameless, "is empty. If the row continues the one above, pass --fold", "item")
        if ids and ids[-1].casefold() in TOTALS and not titles[-1]:
            frame.refuse(np.arange(len(ids)) == len(ids) - 1, "looks like a row of totals. Delete it", "item")
        named = next(filter(_TITLE_WORDS.search, frame.other_columns), "")
        if events and named and not frame.has("title") and "title" not in options.columns:
            frame.doubt(f"if {named!r} holds the titles, pass {ITEM_COLUMNS.flag('title', named)}")
        personal = [name for name in frame.other_columns if _holds_people(frame, name, events)]
        names = _published(frame, personal, options.publish)
        columns: list[Sequence[Any]] = [titles, _tags(frame, options), _expiries(frame)]
        columns += [_typed(frame, name, options) for name in names]
        rows: dict[str, list[int]] = {}
        for row, item_id in enumerate(ids):
            rows.setdefault(item_id, []).append(row)
        # Two different rows for one item may disagree on an allergen, so neither is chosen silently.
        records = list(zip(*columns, strict=True))
        differs = np.array([records[rows[id_][0]] != records[row] for row, id_ in enumerate(ids)], bool)
        if differs.any() and not options.fold:
            cause = f"is already in row {frame.row_number(rows[ids[differs.argmax()]][0])}, with other values"
            frame.refuse(differs, f"{cause}. To make them one item, pass --fold", "item")
        rows.pop("", None)
        if options.fold:
            frame.doubt(f"folded {len(ids) - len(rows):,} rows into an earlier row of the same item")
        # In an export of orders the further values are other people's, so they are not gathered.
        titles, tags, expires, *further = (
            [_fold(column, group, n == 1 or (n > 2 and not personal)) for group in rows.values()]
            for n, column in enumerate(columns)
        )
        catalog = Catalog(list(rows), titles, tags, expires, dict(zip(names, further, strict=True)))
        return catalog, frame.reading()


def with_id_column(path: Path, options: ReadOptions, known: Collection[str]) -> ReadOptions:
    """Of the columns that could be the id, choose the one with the most `known` ids. Raises `InputError`."""
    aliases = set(map(folded, ITEM_COLUMNS.required["item"]))
    with Frame(path, ITEM_COLUMNS, options, lenient=True, keep=lambda name: folded(name) in aliases) as frame:
        rivals = ["item", *filter(frame.has, frame.other_columns)]
        hits = {name: len(set(frame.text(name)).intersection(known)) for name in rivals}
    best = max(rivals, key=hits.__getitem__)
    clear = "id" not in options.columns and hits[best] > 2 * hits["item"]
    return replace(options, columns={**options.columns, "id": best}) if clear else options


def _holds_people(frame: Frame, name: str, events: Events | None) -> bool:
    cells = [cell.removesuffix(".0") for cell in frame.text(name)]
    if PERSONAL.fullmatch(folded(name)) or any(map(_EMAIL.match, cells)):
        return True
    user_of = {user: n for n, user in enumerate(events.user_ids)} if events else {}
    known = [row for row, cell in enumerate(cells) if cell in user_of]
    if events is None or 2 * len(known) <= sum(map(bool, cells)):
        return False
    if not all(cells[row].isdecimal() for row in known):
        return True
    # A price may equal a user's number by chance. A buyer also has an event on that item.
    item_of, ids = {item: n for n, item in enumerate(events.item_ids)}, frame.text("item")
    user, item = np.array([(user_of[cells[row]], item_of.get(ids[row], 0)) for row in known]).T
    acted = events.matrix(np.ones(len(events), np.float32))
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
    if not (cells[1:] and gather) or isinstance(cells[0], float | bool) or _PROSE.match(str(cells[0])[:300]):
        return cells[0] if cells else column[rows[0]]
    return tuple(dict.fromkeys(chain(*([cell] if isinstance(cell, str) else cell for cell in cells))))


def _expiries(frame: Frame) -> list[float | None]:
    cells = frame.text("expires")
    never = {cell for cell in set(cells) if _NEVER.fullmatch(cell)}
    moments = frame.times("expires", [*MISSING, *never]).tolist() if any(cells) else [NEVER] * len(cells)
    return [at if at < NEVER and cell not in never else None for at, cell in zip(moments, cells, strict=True)]


def _tags(frame: Frame, options: ReadOptions) -> list[tuple[str, ...]]:
    tags = split_tags(frame.text("tags"), options.tag_separator)
    distinct = set().union(*tags)
    words = Counter(word for tag in distinct for word in set(tag.split()))
    if mostly(DATE, distinct):
        frame.doubt(f"tags such as {min(distinct)!r} look like dates. To read no tags, pass --column tags=")
    elif max(map(len, tags), default=0) == 1 and 2 * sum(n > 1 for n in words.values()) > len(words):
        longest = max(sorted(distinct), key=len)[:60]
        frame.doubt(f"{longest!r} is read as one tag. If it is several, pass --tag-separator space")
    return tags


def split_tags(cells: Sequence[str], separator: str | None = None) -> list[tuple[str, ...]]:
    """Each cell's tags. One separator serves the whole column, so that "salt, fat|heat" is two tags."""
    distinct = set(cells)
    separator = separator or _separator("".join(distinct))
    tags_of = {cell: _split(cell, separator) for cell in distinct}
    return [tags_of[cell] for cell in cells]


def _separator(text: str) -> str:
    return next((mark for mark in _SEPARATORS if mark in text), "|")


def _split(cell: str, separator: str) -> tuple[str, ...]:
    entries = (_composed(entry.strip()) for entry in _listed(cell) or cell.split(separator))
    return tuple(dict.fromkeys(entry for entry in entries if entry not in _NO_TAGS))


def _listed(cell: str) -> list[str] | None:
    """The entries of a list as JSON, Python or PostgreSQL prints it, or None for any other text."""
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    try:
        if isinstance(entries := json.loads(cell), list):
            return [str(entry) for entry in entries if entry is not None] or [""]
    except (ValueError, RecursionError):
        pass
    if re.sub(_ENTRY, "", cell[1:-1]).strip(", \n") or re.fullmatch(r"""\[[^,'"]*""", cell):
        return None
    return ["".join(groups) for groups in re.findall(_ENTRY, cell[1:-1])] or [""]


def _typed(frame: Frame, name: str, options: ReadOptions) -> Sequence[Cell]:
    """Booleans, numbers or lists where the column is such, and otherwise text. An empty cell is None."""
    cells = frame.text(name)
    text = [_composed(cell) or None for cell in cells]
    given = ~frame.is_empty(name, MISSING)
    if not given.any() or name in options.text or _PROSE_HEADER.search(folded(name)):
        return text
    truths = [_TRUTH.get(cell.casefold()) for cell in cells]
    typed = np.array([truth is not None for truth in truths], bool)
    if typed[given].all():
        return truths
    if not any(map(_CODE.fullmatch, cells)):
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
            return text
    lists = {cell: _split(cell, _separator(cell)) for cell in set(cells)}
    several = [cell for cell, entries in lists.items() if len(entries) > 1 or cell[:2] in ('["', "['")]
    unlisted = [cell[:300] for cell in several if not _listed(cell)]
    if not several or mostly(_PROSE, unlisted) or any(cell.startswith(("{", "[{")) for cell in unlisted):
        return text
    return [lists[cell] or None for cell in cells]
