"""The scale of helpfulness, and reading the file that `tacitrec votes` writes."""

import math
from pathlib import Path

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.table import read_columns
from tacitrec_server.errors import InputError
from tacitrec_server.votes.log import GROUP_SPELLINGS, MAX_CUE, OPTION_SPELLINGS, VoteLog
from tacitrec_shared.arrays import Floats

SHIFT = 6.0  # helpfulness is ln(share of the votes + FLOOR) + SHIFT: 0 for no votes, about 6 for all of them
FLOOR = math.exp(-SHIFT)


def vote_shares(log: VoteLog) -> Floats:
    """`(options,)`, adding up to 1 in a group. Votes count per showing, so a late arrival is not behind."""
    rate = log.per_option(log.chosen) / np.maximum(log.per_option(), 1)
    rate[np.bincount(log.group, rate)[log.group] == 0] = 1  # with no votes at all, the options are equal
    return np.asarray(rate / np.bincount(log.group, rate)[log.group])


def naive_helpfulness(log: VoteLog) -> Floats:
    """`(options,)`: the votes at face value. On a randomized log, this is the true helpfulness."""
    return np.asarray(np.log1p(vote_shares(log) / FLOOR))


def read_helpfulness(path: Path, progress: Progress = quiet) -> dict[str, float]:
    """Helpfulness by item id, averaged over the groups that hold the item.

    A share of the votes is easier to win in a small group, so groups of unequal size are levelled first.
    Raises `InputError` for a bad or empty file.
    """
    columns = {"item": OPTION_SPELLINGS, "helpfulness": ("helpfulness",)}
    with read_columns(path, columns, {"group": GROUP_SPELLINGS}) as sheet:
        if not len(sheet):
            raise InputError(f"{path}: the file has a header and no items")
        sheet.refuse(sheet.is_empty("item"), "is empty", "item")
        (item_ids, item), values = sheet.distinct("item"), sheet.numbers("helpfulness")
        sheet.refuse(np.abs(values) >= MAX_CUE, f"is beyond the limit of {MAX_CUE:g}", "helpfulness")
        if sheet.has("group"):
            group = sheet.distinct("group")[1]
            rivals = np.bincount(group)[group]
            values = values + np.log(rivals / np.median(rivals))
        sheet.warn(progress)
    return dict(zip(item_ids, (np.bincount(item, values) / np.bincount(item)).tolist(), strict=True))
