"""Whether a new bundle is worse than an old one, by more than chance and more than matters."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.estimates import Estimate, around, mean
from tacitrec_server.evaluation.results import FORMAT, Evaluation
from tacitrec_shared.arrays import Floats

WATCHED = ("balanced", "accurate")  # or "accounts", where the old bundle had only imported lists
RISK = 0.05  # of failing a bundle that is as good
MAX_JSON_BYTES = 16 * 2**20


@dataclass(frozen=True, eq=False)
class Earlier:
    """What the comparison needs of an evaluation. `blocks` is by mode and history."""

    bundle_id: str
    k: int
    split: str
    cases: str
    blocks: Mapping[tuple[str, str], Floats]

    @classmethod
    def of(cls, found: Evaluation) -> "Earlier":
        """The part of an evaluation that is compared."""
        blocks = {(row.ranker, row.history): np.array(row.blocks) for row in found.pages}
        return cls(found.bundle_id, found.k, found.split, found.cases, blocks)

    @property
    def watched(self) -> list[tuple[str, str]]:
        """The modes and histories whose fall fails the comparison."""
        modelled = [key for key in self.blocks if key[0] in WATCHED]
        return modelled or [key for key in self.blocks if key[0] == "accounts"]

    def require(self, k: int, split: str, omit: Collection[str] = ()) -> None:
        """Raises `InputError` unless the earlier evaluation had this page size and split, and no
        watched mode is among those to `omit`."""
        if (self.k, self.split) != (k, split):
            raise InputError(
                f"the earlier evaluation has -k {self.k} --split {self.split}, so it cannot be compared with "
                f"-k {k} --split {split}"
            )
        if omitted := [mode for mode, _ in self.watched if mode in omit]:
            raise InputError(f"the comparison watches {omitted[0]}, so --omit cannot leave it out")


def read_earlier(path: Path) -> Earlier:
    """From the JSON that `evaluate` wrote. Raises `InputError` for any other file."""
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"it is past the limit of {MAX_JSON_BYTES:,} bytes")
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise ValueError(f"its format is not {FORMAT!r}")
        if data["split"] == "time" and "test_visits" not in data:
            raise InputError(
                f"{path} is from an earlier release, whose split by time asked other questions, so it "
                "cannot be compared. Evaluate the accepted settings again, and compare with that"
            )
        blocks = {(str(r["ranker"]), str(r["history"])): np.array(r["blocks"], float) for r in data["pages"]}
        earlier = Earlier(str(data["bundle_id"]), data["k"], data["split"], data["cases"], blocks)
        if not earlier.watched or not all(
            row.ndim == 1 and len(row) >= 2 and ((row >= 0) & (row <= 1)).all() for row in blocks.values()
        ):
            raise ValueError("its figures are missing or damaged")
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not the JSON of an evaluation: {cause}") from None
    return earlier


@dataclass(frozen=True)
class Change:
    """In nDCG. `change` is None where the new bundle lacks the mode, which counts as worse."""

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


def compare(new: Evaluation, old: Earlier, tolerance: float) -> Comparison:
    """Worse where nDCG fell by over `tolerance` of what it was, and the whole interval is below zero.

    The intervals are widened to hold all together at 95% (Bonferroni).
    """
    old.require(new.k, new.split)
    after, paired, changes = Earlier.of(new).blocks, new.cases == old.cases, []
    watched = [key for key in old.watched if key[1] in new.histories]
    for key in watched:
        before, change = float(old.blocks[key].mean()), None
        if key in after:
            change = _difference(after[key], old.blocks[key], paired, RISK / len(watched))
        worse = change is None or (change.high < 0 and change.value < -tolerance * before)
        changes.append(Change(*key, before, change, worse))
    return Comparison(old.bundle_id, paired, tolerance, any(each.worse for each in changes), changes)


def _difference(new: Floats, old: Floats, paired: bool, risk: float) -> Estimate:
    if paired and len(new) == len(old):
        return mean(new - old, risk)
    error = math.sqrt(new.var(ddof=1) / len(new) + old.var(ddof=1) / len(old))
    return around(float(new.mean() - old.mean()), error, min(len(new), len(old)) - 1, risk)
