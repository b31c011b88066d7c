"""The reranker behind `balanced` and `discover`: a page is filled slot by slot."""

from collections.abc import Callable

import numpy as np

from tacitrec._ranking.caps import Caps as Caps
from tacitrec._ranking.explore import Explorer
from tacitrec._ranking.order import OUT, best
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.settings import Reranking

SHORTLIST = 32  # the items weighed against each other for variety, and how many slots one shortlist fills
SLOTS = 16
EXPLORING = 0.5  # the share of a `discover` page that explores
VARIETY_SCALE = 2.0  # the relevance that an item loses for being the twin of a listed one, at variety 1


def due(share: float, slot: int) -> int:
    """How many of the first `slot` slots a share asks for."""
    return int(share * slot + 1e-9)


def rerank(
    utility: Floats,
    k: int,
    settings: Reranking,
    tail_start: int,
    likeness: Callable[[Ints, Ints], Floats],
    caps: Caps | None,
    explorer: Explorer | None,
) -> tuple[dict[int, float], set[int]]:
    """The page's rows with their utilities, and those rows that explore. `utility`, `(items,)`, is used up.

    `likeness` gives the cosines among some rows. Rows from `tail_start` on are the long tail.
    """
    listed: dict[int, float] = {}
    explored: set[int] = set()
    in_tail = 0
    while len(listed) < k and len(shortlist := best(utility, SHORTLIST)):
        rows, adjusted = shortlist.tolist(), utility[shortlist]
        if settings.variety:
            # Row j has every item's utility, were item j the only one listed. Greedy MMR (Carbonell and
            # Goldstein, 1998) then takes the least of the listed items' rows.
            beside = adjusted - VARIETY_SCALE * settings.variety * likeness(shortlist, shortlist)
        for _ in range(min(SLOTS, k - len(listed))):
            slot, row = len(listed) + 1, None
            if explorer and len(explored) < due(EXPLORING, slot):
                row = explorer.choose(utility, list(listed))
                explored.update(() if row is None else (row,))
            if row is None and in_tail < due(settings.long_tail, slot) and tail_start < len(utility):
                row = tail_start + int(utility[tail_start:].argmax())
                row = None if utility.item(row) == OUT else row
            if row is None:
                if adjusted.item(place := adjusted.argmax()) == OUT:
                    break
                row = rows[place]
            listed[row], utility[row] = utility.item(row), OUT
            in_tail += row >= tail_start
            if row in rows:
                if settings.variety:
                    np.minimum(adjusted, beside[rows.index(row)], out=adjusted)
                adjusted[rows.index(row)] = OUT
            if caps:
                caps.count(row, utility)
                adjusted[utility[shortlist] == OUT] = OUT
    return listed, explored
