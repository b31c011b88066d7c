"""A bundle from the lists that the operator's own recommender made for the accounts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tacitrec_server.accounts.build import list_length
from tacitrec_server.accounts.export import ACCOUNTS, BASE, account_ids, history_of
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.table import ITEM_SPELLINGS, USER_SPELLINGS, Frame, read_columns
from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Ints
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.contents import Contents, read_contents
from tacitrec_shared.format.groups import Group

_REQUIRED = {"account": ("account id", *USER_SPELLINGS), "item": ITEM_SPELLINGS}
_OPTIONAL = {
    "rank": ("rank", "ranking", "position", "pos", "order"),
    "score": ("score", "scores", "prediction", "predicted rating", "relevance", "rating", "est"),
}
HALVING_RANK = 10  # other systems' scores do not compare across accounts, so a value follows from the rank
SHORT = 50  # a list with fewer items is soon used up


def import_lists(
    export: Path,
    lists: Path,
    out: Path,
    options: ReadOptions = INFER,
    *,
    as_listed: bool = False,
    keep_rare: bool = False,
    progress: Progress = quiet,
) -> Contents:
    """Write a bundle with your recommender's lists in place of the accounts' own.

    Args:
        export: The folder that `write_export` wrote.
        lists: A table of `user_id`, `item_id`, and a `rank` or a `score`.
        out: The bundle to write.
        options: How to read the files, as a `ReadOptions`.
        as_listed: Never put an account's history in front of its list. By default that is done if the
            recommender has hidden the histories, which are what the accounts like best.
        keep_rare: Keep the items that were not learned, though their few raters may have placed them.
        progress: A function called with each step and warning, as text.
    """
    if not (export / BASE).is_file():
        raise InputError(f"{export}: no {BASE} here. Give the folder that `tacitrec accounts export` wrote")
    if out.resolve() in (lists.resolve(), (export / BASE).resolve()):
        raise InputError(f"{out}: this is one of the inputs. Give --out another file")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"{out}: --out must name a file in a folder that exists")
    bundle_id, base = read_contents(export / BASE)
    ids = account_ids(bundle_id, len(base.accounts))
    ranked = read_lists(lists, ids, base.catalog.ids, options, progress)
    if not keep_rare:
        ranked = _without_rare(ranked, base.learned, lists, progress)
    if missing := [account_id for account_id, rows in zip(ids, ranked, strict=True) if not len(rows)]:
        progress(f"Warning: accounts with no list are left out: {len(missing)}, such as {missing[0]}")
    answered = [(account, rows) for account, rows in zip(base.accounts, ranked, strict=True) if len(rows)]
    if short := sum(len(rows) < min(SHORT, base.learned // 2) for _, rows in answered):
        progress(f"Warning: short lists: {short}. Once a device has seen their items, pages go by quality")
    if not as_listed and not any(np.isin(history_of(account), rows).any() for account, rows in answered):
        progress(
            "The lists leave out what the accounts already like, so each history goes in front of its list. "
            "Pass --as-listed to publish the lists alone"
        )
        answered = [(account, np.concatenate([history_of(account), rows])) for account, rows in answered]
    length = list_length(len(answered))
    if any(len(rows) > length for _, rows in answered):
        progress(f"Keeping the first {length:,} items of each list")
    contents = replace(
        base,
        accounts=[_listing(account, rows[:length]) for account, rows in answered],
        card={**base.card, "imported_lists": True, "rare_items_kept": keep_rare},
    )
    write_durably(out, contents.to_bytes())
    return contents


def read_lists(
    path: Path, accounts: Sequence[str], items: Sequence[str], options: ReadOptions, progress: Progress
) -> list[Ints]:
    """For each of `accounts`, distinct rows of `items`: by rank, else by score, else in the file's order."""
    with read_columns(path, _REQUIRED, _OPTIONAL, options) as sheet:
        if not len(sheet):
            raise InputError(f"{path}: the file has a header and no lists")
        account = _look_up(sheet, "account", accounts, f"is not in this export's {ACCOUNTS}")
        item = _look_up(sheet, "item", items, "is not in the catalog")
        if sheet.has("rank"):
            order = np.lexsort((sheet.numbers("rank"), account))
        elif sheet.has("score"):
            order = np.lexsort((-sheet.numbers("score"), account))
        else:
            progress("There is no rank or score column, so the lists are in the order of the rows")
            order = np.argsort(account, kind="stable")
        sheet.warn(progress)
    ranked = np.split(item[order], np.searchsorted(account[order], np.arange(1, len(accounts))))
    return [rows[np.sort(np.unique(rows, return_index=True)[1])] for rows in ranked]


def _look_up(sheet: Frame, column: str, known: Sequence[str], cause: str) -> Ints:
    """Each row's place in `known`. Refuses the first row that has none."""
    sheet.refuse(sheet.is_empty(column), "is empty", column)
    place_of = {name: place for place, name in enumerate(known)}
    names, which = sheet.distinct(column)
    places = np.array([place_of.get(name, -1) for name in names])[which]
    sheet.refuse(places < 0, cause, column)
    return places


def _without_rare(ranked: list[Ints], learned: int, path: Path, progress: Progress) -> list[Ints]:
    listed = np.unique(np.concatenate(ranked))
    advice = "If your recommender places such items by their content alone, pass --keep-rare"
    if listed[0] >= learned:
        raise InputError(f"{path}: every listed item has too few raters to be published. {advice}")
    if rare := int((listed >= learned).sum()):
        progress(f"Items with too few raters to be published are left out: {rare:,}. {advice}")
    return [rows[rows < learned] for rows in ranked]


def _listing(account: Group, rows: Ints) -> Group:
    values = HALVING_RANK / (HALVING_RANK + np.arange(len(rows), dtype=np.float32))
    return replace(account, items=rows, values=values)
