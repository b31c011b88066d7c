"""A vote log: which options each voter was shown, with which cues, and which they chose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.ids import MISSING
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.table import ITEM_SPELLINGS, Frame, read_columns
from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Floats, Ints, Mask

GROUP_SPELLINGS = ("group", "group id", "question", "question id")
OPTION_SPELLINGS = (*ITEM_SPELLINGS, "option", "option id", "answer", "answer id")
MAX_CUE = 1e15  # whole numbers up to here are exact in a float
_COLUMNS = {
    "trial": ("trial", "trial id", "impression", "impression id"),
    "group": GROUP_SPELLINGS,
    "item": OPTION_SPELLINGS,
    "position": ("position", "rank", "slot"),
    "chosen": ("chosen", "choice", "selected", "voted", "clicked"),
}
_WORDS = {"true": 1, "yes": 1, "y": 1, "t": 1, "false": 0, "no": 0, "n": 0, "f": 0}


@dataclass(frozen=True, eq=False)
class VoteLog:
    """One row for each option shown, sorted by trial. Trials are numbered from 0, and each has a choice.

    An option is an item within a group. `trial`, `option` and `chosen` are `(rows,)`, `cues` is
    `(rows, cues)`, and the first cue is the position.
    """

    options: Sequence[tuple[str, str]]  # group id and item id
    group: Ints  # (options,)
    trial: Ints
    option: Ints
    chosen: Mask
    cue_names: Sequence[str]
    cues: Floats

    @property
    def trials(self) -> int:
        """How many there are."""
        return int(self.trial[-1]) + 1 if len(self.trial) else 0

    def per_option(self, values: "Floats | Mask | None" = None) -> Floats:
        """`(options,)`: each option's count of showings, or its sum of `values`."""
        return np.bincount(self.option, values, len(self.options)).astype(float)

    def take(self, rows: Mask) -> "VoteLog":
        """These rows, less the trials that are left without a choice. The options stay."""
        rows = rows & (np.bincount(self.trial, self.chosen & rows)[self.trial] > 0)
        trial = np.unique(self.trial[rows], return_inverse=True)[1]
        return replace(
            self, trial=trial, option=self.option[rows], chosen=self.chosen[rows], cues=self.cues[rows]
        )


def read_vote_log(
    path: Path, options: ReadOptions = INFER, progress: Progress = quiet, cues: Sequence[str] | None = None
) -> VoteLog:
    """`cues` names the columns to use besides the position. By default, that is every numeric one.

    Raises `InputError` for a bad file, or one in which nobody chose anything.
    """
    with read_columns(path, _COLUMNS, options=options) as sheet:
        if not len(sheet):
            raise InputError(f"{path}: the file has a header and no votes")
        for name in ("trial", "group", "item"):
            sheet.refuse(sheet.is_empty(name), "is empty", name)
        (groups, group), (items, item) = sheet.distinct("group"), sheet.distinct("item")
        pairs, option = np.unique(np.column_stack([group, item]), axis=0, return_inverse=True)
        trials, trial = sheet.distinct("trial")  # which need only be unique within a group
        trial = np.unique(group.astype(np.int64) * len(trials) + trial, return_inverse=True)[1]
        names = ["position", *_cue_columns(sheet, cues, progress)]
        values = np.column_stack([sheet.numbers(name) for name in names])
        for name, column in zip(names, values.T, strict=True):
            sheet.refuse(np.abs(column) >= MAX_CUE, f"is beyond the limit of {MAX_CUE:g}", name)
        option, chosen = option.ravel(), _chosen(sheet)
        _, first, same = np.unique(trial * len(pairs) + option, return_index=True, return_inverse=True)
        differs = (values != values[first[same]]).any(axis=1) | (chosen != chosen[first[same]])
        sheet.refuse(differs, "is in this trial twice, with different values", "item")
        sheet.warn(progress)
    ids = [(groups[group], items[item]) for group, item in pairs.tolist()]
    whole = VoteLog(ids, pairs[:, 0], trial[first], option[first], chosen[first], names, values[first])
    log = whole.take(np.ones(len(first), bool))
    if not log.trials:
        raise InputError(f"{path}: no trial has a choice: chosen is 0 in every row")
    progress(f"Read {log.trials:,} trials of {len(ids):,} options in {len(groups):,} groups from {path}")
    if empty := whole.trials - log.trials:
        progress(f"Warning: {path}: left out {empty:,} of the trials, which have no choice")
    return log


def _cue_columns(sheet: Frame, wanted: Sequence[str] | None, progress: Progress) -> list[str]:
    if wanted is not None:
        names = [name for name in dict.fromkeys(wanted) if name != "position"]
        if missing := [name for name in names if name not in sheet.other_columns]:
            raise InputError(f"{sheet.path}: there is no column for the cue {missing[0]!r}")
        return names
    names = []
    for name in sheet.other_columns:
        filled = ~sheet.is_empty(name, MISSING)
        parsed = sheet.try_numbers(name)
        # Mostly numbers is a cue with a bad cell, which must be named and not silently dropped.
        if 2 * np.sum(~np.isnan(parsed.values) | parsed.ambiguous) <= filled.sum():
            progress(f"{sheet.path}: ignoring the column {name!r}, which is not numeric")
        elif name.startswith(("column ", "Unnamed: ")):
            progress(f"{sheet.path}: ignoring {name!r}, which has no header")
        else:
            names.append(name)
    return sorted(names)


def _chosen(sheet: Frame) -> Mask:
    words, which = sheet.distinct("chosen")
    spelled = np.array([_WORDS.get(word.casefold(), np.nan) for word in words])[which]
    values = np.where(np.isnan(spelled), sheet.try_numbers("chosen").values, spelled)
    sheet.refuse(~np.isin(values, (0, 1)), "must be 0 or 1", "chosen")
    return np.asarray(values == 1)
