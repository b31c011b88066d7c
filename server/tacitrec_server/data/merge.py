"""Several rows about one user and item become one event."""

import numpy as np

from tacitrec_shared.arrays import Floats, Ints, Mask


def merge_rows(
    pair: Ints, rated: Mask, strength: Floats, time: "Floats | None"
) -> tuple[Ints, "Floats | None"]:
    """For each pair, in sorted order, the row that speaks for it and its latest time.

    Each argument is `(rows,)`, in file order. `strength` is an action's signed weight. A rating speaks
    instead of any action. Otherwise the later row wins, but mild interest (a weight from 0 to 1) never
    replaces something that weighs more: looking at a product again does not undo buying it.
    """
    order = np.argsort(pair, kind="stable")
    starts = _starts(pair[order])
    alone = starts & np.append(starts[1:], True)
    chosen = order[starts]
    latest = None if time is None else time[chosen]
    if alone.all():
        return chosen, latest

    rows, shared = order[~alone], ~alone[starts]
    del order
    first = np.flatnonzero(starts[~alone])
    group = np.cumsum(starts[~alone], dtype=np.int32) - 1
    if time is not None and latest is not None:
        latest[shared] = np.fmax.reduceat(time[rows], first)
        rows = rows[np.lexsort((np.nan_to_num(time[rows], nan=-np.inf), group))]
    place = np.arange(len(rows), dtype=np.int32)

    def last(where: Mask) -> Ints:
        """Each group's last place at which `where` holds, or -1."""
        return np.maximum.reduceat(np.where(where, place, -1), first)

    signed = strength[rows]
    standing = np.where(place >= last((signed > 1) | (signed < 0))[group], np.abs(signed), -1)
    action = last(standing == np.maximum.reduceat(standing, first)[group])
    rating = last(rated[rows])
    chosen[shared] = rows[np.where(rating >= 0, rating, action)]
    return chosen, latest


def tally_ratings(pair: Ints, rating: Floats) -> tuple[Floats, Ints]:
    """The distinct ratings, sorted, and how many pairs gave each, so that repeated rows change nothing."""
    values = np.unique(rating)
    given = pair * len(values)
    given += np.searchsorted(values, rating)
    given.sort()
    return values, np.bincount(given[_starts(given)] % max(len(values), 1), minlength=len(values))


def _starts(ordered: Ints) -> Mask:
    starts = np.ones(len(ordered), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts
