"""Whether a new bundle is worse than an old one, by more than chance and more than matters."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.estimates import RISK, Estimate, around, mean
from tacitrec_server.evaluation.results import FORMAT, Evaluation, Pages

MAX_JSON_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Change:
    """A change in nDCG. `change` is None where the new bundle lacks the mode, which counts as worse."""

    mode: str
    history: str
    before: float
    change: Estimate | None
    worse: bool


@dataclass(frozen=True)
class Comparison:
    """`paired` says that both answered the same questions. If not, a change may be the data's doing."""

    against: str
    paired: bool
    tolerance: float
    worse: bool
    changes: Sequence[Change]


def read_earlier(path: Path) -> Evaluation:
    """The JSON that `evaluate` wrote at `path`. Raises InputError for any other file."""
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"it is past the limit of {MAX_JSON_BYTES:,} bytes")
        old = TypeAdapter(Evaluation).validate_json(text := path.read_bytes())
        if json.loads(text).get("format") != FORMAT or (old.split == "time" and not old.test_visits):
            raise ValueError("it is from another version. Evaluate the accepted settings again")
        sound = all(len(row.blocks) > 1 and all(0 <= each <= 1 for each in row.blocks) for row in old.pages)
        if not sound or not _watched(old):
            raise ValueError("its figures are missing or damaged")
    except ValueError as error:
        cause = error.errors()[0]["msg"].lower() if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is not the JSON of an evaluation: {cause}") from None
    return old


def require_comparable(old: Evaluation, k: int, split: str, omit: Collection[str] = ()) -> None:
    """Raises InputError unless `old` had this page size and split, and no watched mode is one to `omit`."""
    if (old.k, old.split) != (k, split):
        raise InputError(
            f"the earlier evaluation has -k {old.k} --split {old.split}, so it cannot be compared with "
            f"-k {k} --split {split}"
        )
    if omitted := [row.ranker for row in _watched(old) if row.ranker in omit]:
        raise InputError(f"the comparison watches {omitted[0]}, so --omit cannot leave it out")


def compare(new: Evaluation, old: Evaluation, tolerance: float) -> Comparison:
    """It is worse where nDCG fell by over `tolerance` of what it was, and the whole interval is below zero.

    The intervals are widened to hold all together at 95% (Bonferroni).
    """
    require_comparable(old, new.k, new.split)
    blocks = {(row.ranker, row.history): np.array(row.blocks) for row in new.pages}
    watched = [row for row in _watched(old) if row.history in new.histories]
    paired, changes = new.cases == old.cases, []
    for row in watched:
        before, after, risk = np.array(row.blocks), blocks.get((row.ranker, row.history)), RISK / len(watched)
        if after is None:
            change = None
        elif paired and len(after) == len(before):
            change = mean(after - before, risk)
        else:
            error = math.sqrt(after.var(ddof=1) / len(after) + before.var(ddof=1) / len(before))
            freedom = min(len(after), len(before)) - 1
            change = around(float(after.mean() - before.mean()), error, freedom, risk)
        worse = change is None or (change.high < 0 and change.value < -tolerance * float(before.mean()))
        changes.append(Change(row.ranker, row.history, float(before.mean()), change, worse))
    return Comparison(old.bundle_id, paired, tolerance, any(each.worse for each in changes), changes)


def _watched(found: Evaluation) -> list[Pages]:
    """The rows whose fall fails the comparison. A bundle of imported lists has only its accounts."""
    modelled = [row for row in found.pages if row.ranker in ("balanced", "accurate")]
    return modelled or [row for row in found.pages if row.ranker == "accounts"]
