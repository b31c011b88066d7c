"""The record of the latest scheduled runs, which `tacitrec release` writes and `tacitrec serve` shows.

It lies in the work folder and is for the operator alone, because its figures are not noised.
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from tacitrec_server.errors import InputError
from tacitrec_shared.durable import write_durably

FILE_NAME = "runs.json"
KEPT_RUNS = 14


@dataclass(frozen=True)
class Budget:
    """The privacy budget after a run.

    Args:
        ceiling: The most ε that any one person may be charged in any 365 days.
        epsilon: The most that any one person was charged in the last 365 days.
        share_left: How much of that person's budget is left, from 0 to 1. Charges do not add up in ε, so
            this is not `1 - epsilon / ceiling`.
        exhausted: Whether the run wanted to learn from new events and the budget did not allow it.
        more_at: When the oldest charge is 365 days old, which frees its part of the budget.
    """

    ceiling: float
    epsilon: float
    share_left: float
    exhausted: bool = False
    more_at: datetime | None = None


@dataclass(frozen=True)
class Run:
    """How one run ended. Its sentences must not name a contributor.

    Args:
        time: When it ended, with a time zone.
        outcome: "degraded" means that a worse bundle had to go out, and "unchanged" that nothing was due.
        summary: What happened, in a sentence or two.
        action: What the operator should do, in terms of the config file. It is empty if nothing is needed.
        release: The number of the release that it published.
        withdrawal_pending: Whether a bundle without a guarantee still holds someone who has withdrawn.
        removals: For a live bundle without a guarantee, the inbox's count of removals when it was trained.
        budget: None if the site is not private, or the run did not get as far as the budget.
    """

    time: datetime
    outcome: Literal["published", "unchanged", "degraded", "refused", "failed"]
    summary: str
    action: str = ""
    release: int | None = None
    withdrawal_pending: bool = False
    budget: Budget | None = None
    removals: int | None = None

    @property
    def good(self) -> bool:
        """Whether the run did what was due."""
        return self.outcome in ("published", "unchanged")


_RUNS = TypeAdapter(list[Run])


def read_runs(work: Path) -> list[Run]:
    """The recorded runs, newest first. Raises InputError if the record is damaged, or OSError.

    Args:
        work: The work folder, which need not exist yet.
    """
    try:
        return _RUNS.validate_json((work / FILE_NAME).read_bytes())
    except FileNotFoundError:
        return []
    except ValidationError as error:
        raise InputError(f"{work / FILE_NAME} is damaged. The next run replaces it") from error


def record_run(work: Path, run: Run) -> None:
    """Add a run to the record, which keeps the latest few and the last good one. Raises OSError.

    Args:
        work: The work folder. The caller holds its lock.
        run: The run that has just ended.
    """
    try:
        runs = [run, *read_runs(work)]
    except InputError:
        runs = [run]
    kept = runs[:KEPT_RUNS]
    if not any(each.good for each in kept):
        kept += [each for each in runs if each.good][:1]
    write_durably(work / FILE_NAME, _RUNS.dump_json(kept, indent=1), 0o600)
