"""What a catalog must not publish: drafts, the shop's costs, and counts that tell what one customer did.

The catalog is published every night without noise, so a count that moves by one gives a sale away.
"""

import re
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from tacitrec_server.data.layout import folded
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.table import Frame
from tacitrec_server.data.times import DATE
from tacitrec_shared.arrays import Mask
from tacitrec_shared.format.catalog import Cell

_HANDLES = ("handle", "urlhandle")  # what the variants of one product share, in a shop's export
_DRAFT = ("draft", "archived", "unlisted", "unpublished", "trash")
_NO = ("false", "f", "no", "0", "-1")
_UNLISTED = {
    **dict.fromkeys(("status", "productstatus"), _DRAFT),
    "poststatus": (*_DRAFT, "private"),
    **dict.fromkeys(("published", "ispublished", "publishedononlinestore"), _NO),
}
_COSTS = re.compile(r".*(costper(item|unit)|costprice|unitcost|costofgoods|wholesale).*|cogs|margin|profit")
# These three are searched for among the words of a header.
_STOCK = re.compile(
    r"\b((in)?stocks?(count|level|qty|quantity)?|inventory|qty|(?<!serving )quantity|on ?hand"
    r"|^availab(le|ility)(?! (at|on|since|date|time)$)"
    r"|(copies|items|places|seats|tickets|units) (available|left|remaining)"
    r"|(lager)?bestand|existencias|estoque|在庫数?)\b"
)
_ACTIVITY = re.compile(
    r"\b((units)?sold|sales|orders|ordered|purchase[sd]|bought|revenue|bookings|booked|reserved|committed"
    r"|views|visits|clicks|downloads|plays|likes|favou?rites|votes|ratings|reviews|popularity"
    r"|(sale|order|purchase|view|visit|click|download|play|like|vote|rating|review) ?count"
    r"|last (sale|order|purchase))\b"
)
_NO_COUNT = re.compile(
    r"\b(code|id|sku|price|tax|url|link|image|photo|by|from|until|out|min|minimum|max|maximum|per|pack"
    r"|size|sizes|weight|individually|(stock|inventory) (number|no))\b"
)
_SIZE = re.compile(r"(?i)\d ?([km]?g|[cm]?l|oz|lbs?)\b").search
_FIGURE = re.compile(r"(?i)[1-9][\d.,]*(?=\)?$| ?(left|in stock|available|remaining|pcs|pieces|units))")


def handles_of(frame: Frame) -> list[str]:
    """The product that each row of the `frame` is a variant of, or ""."""
    return frame.text(next((name for name in frame.other_columns if folded(name) in _HANDLES), ""))


def draft_rows(frame: Frame, as_text: Collection[str]) -> Mask:
    """The rows of the `frame` that the shop does not show. A column that is read `as_text` hides none."""
    drafts = np.zeros(len(frame), bool)
    for name in frame.other_columns:
        if name in as_text or not (words := _UNLISTED.get(folded(name))):
            continue
        cells = [cell.lower() for cell in frame.text(name)]
        if words is _NO and re.search(r"\d\d", " ".join(cells)):  # "Published" may also be a year.
            continue
        # Only a product's first row has its status. The others have its handle, its id, or neither.
        products = [handle or id_ for handle, id_ in zip(handles_of(frame), frame.text("item"), strict=True)]
        hidden = set(compress(products, map(words.__contains__, cells))) - {""}
        for row in range(1, len(products)):
            products[row] = products[row] or products[row - 1]
        rows = zip(cells, products, strict=True)
        drafts |= np.fromiter((cell in words if cell else each in hidden for cell, each in rows), bool)
    return drafts


def is_withheld(frame: Frame, header: str) -> bool:
    """Whether the `frame`'s column with this `header` gives the shop's costs, or counts what people did."""
    is_activity = _says(_ACTIVITY, header) and any(
        re.match(r"\W{0,3}\d", cell) for cell in frame.text(header)
    )
    return is_activity or bool(_COSTS.fullmatch(folded(header)))


def without_stock_counts(
    frame: Frame, header: str, cells: Sequence[Cell], options: ReadOptions
) -> Sequence[Cell]:
    """A column's typed `cells`. If it is a stock that the `options` do not name, each count is 1 or 0."""

    def coarse(cell: Cell) -> Cell:
        if isinstance(cell, str) and not DATE.fullmatch(cell):
            return "1" if _FIGURE.fullmatch(cell) else _FIGURE.sub("1+", cell)
        return float(cell > 0) if isinstance(cell, float) else cell

    is_named = header in (*options.text, *(options.publish or ()))
    is_size = folded(header) == "quantity" and any(map(_SIZE, frame.text(header)))  # as a food's "500 g" is
    return list(map(coarse, cells)) if _says(_STOCK, header) and not (is_named or is_size) else cells


def _says(pattern: re.Pattern[str], header: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", header).lower()
    return bool(pattern.search(words)) and not _NO_COUNT.search(words)
