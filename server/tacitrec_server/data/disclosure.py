"""Catalog columns that are the shop's own business, or that tell what one customer did.

The catalog is published every night without noise, so a count that moves by one gives a sale away.
"""

import re
from collections.abc import Callable, Sequence

from tacitrec_server.data.layout import folded
from tacitrec_server.data.times import DATE
from tacitrec_shared.format.catalog import Cell

_COSTS = re.compile(r".*(costper(item|unit)|costprice|unitcost|costofgoods|wholesale).*|cogs|margin|profit")
# These three are searched for among the words of a header.
_STOCK = re.compile(
    r"\b((in)?stocks?(count|level|qty|quantity)?|inventory|qty|quantity|on ?hand|available|availability"
    r"|remaining|left|(lager)?bestand|existencias|estoque|在庫数?)\b"
)
_ACTIVITY = re.compile(
    r"\b((units)?sold|sales|orders|ordered|purchase[sd]|bought|revenue|bookings|booked|reserved|committed"
    r"|views|visits|clicks|downloads|plays|likes|favou?rites|votes|ratings|reviews|popularity"
    r"|(sale|order|purchase|view|visit|click|download|play|like|vote|rating|review) ?count"
    r"|last (sale|order|purchase))\b"
)
_NO_COUNT = re.compile(
    r"\b(code|id|sku|price|tax|url|link|image|photo|by|from|until|out|min|minimum|max|maximum|per|pack"
    r"|size|sizes|weight|individually|stock (number|no))\b"
)
_FIGURE = re.compile(r"(?i)[1-9][\d.,]*(?=\)?$| ?(left|in stock|available|remaining|pcs|pieces|units))")


def is_withheld(header: str, read: Callable[[str], Sequence[str]]) -> bool:
    """Whether a column gives the shop's costs, or counts what people did. `read` gives a `header`'s cells."""
    is_activity = _says(_ACTIVITY, header) and any(re.match(r"\W{0,3}\d", cell) for cell in read(header))
    return is_activity or bool(_COSTS.fullmatch(folded(header)))


def without_stock_counts(header: str, cells: Sequence[Cell]) -> Sequence[Cell]:
    """The `cells`. If the `header` names a stock, each count is 1 or 0, for in stock or not."""

    def coarse(cell: Cell) -> Cell:
        if isinstance(cell, str) and not DATE.fullmatch(cell):
            return "1" if _FIGURE.fullmatch(cell) else _FIGURE.sub("1+", cell)
        return float(cell > 0) if isinstance(cell, float) else cell

    return list(map(coarse, cells)) if _says(_STOCK, header) else cells


def _says(pattern: re.Pattern[str], header: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", header).lower()
    return bool(pattern.search(words)) and not _NO_COUNT.search(words)
