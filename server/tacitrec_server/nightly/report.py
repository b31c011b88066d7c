"""How a run ended."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import IntEnum
from typing import Any

from tacitrec_server.console.text import plain, table
from tacitrec_server.release import runs
from tacitrec_server.release.collapse import Check

_VERDICTS = {True: "passed", False: "FAILED", None: "not run"}


class Status(IntEnum):
    """The command's exit status. `run_release` raises where the command has FAILED, and 2 is a wrong flag.

    DEGRADED means that a worse bundle had to go out, because the live one did not protect its contributors.
    """

    PUBLISHED = 0
    FAILED = 1
    NOTHING_TO_DO = 3
    REFUSED = 4
    BUSY = 5
    DEGRADED = 6


@dataclass(frozen=True)
class Report:
    """The outcome of a run. Keep it private, since its figures have no noise.

    Attributes:
        status: How the run ended. Its value is the command's exit status.
        summary: What happened.
        checks: The checks that were made.
        release: The number of the release that the run affected.
        bundle_id: The id of that release's bundle.
        withdrawal_due: With privacy off, when a pending withdrawal will override the checks.
        expires: When the site's signatures end.
        dry_run: Whether the site was left alone.
        action: What the operator should do, if anything.
        budget: The privacy spent, or None with privacy off.
    """

    status: Status
    summary: str
    checks: Sequence[Check] = ()
    release: int | None = None
    bundle_id: str | None = None
    withdrawal_due: datetime | None = None
    expires: datetime | None = None
    dry_run: bool = False
    action: str = ""
    budget: runs.Budget | None = None

    def to_json(self) -> dict[str, Any]:
        """Plain values, with the status's name in lower case and times in ISO 8601."""

        def with_times_as_text(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: each.isoformat() if isinstance(each, datetime) else each for name, each in pairs}

        return asdict(self, dict_factory=with_times_as_text) | {"status": self.status.name.lower()}

    def as_text(self) -> str:
        """For a terminal or a scheduler's mail."""
        rows = [(check.name, _VERDICTS[check.passed], check.found) for check in self.checks]
        lines = [plain(f"{self.summary} {self.action}".strip())]
        lines += [table(("check", "result", "found"), rows)] if rows else []
        if self.withdrawal_due:
            lines.append(withdrawal_notice(self.withdrawal_due))
        if self.expires:
            lines.append(f"The site is signed until {self.expires:%Y-%m-%d %H:%M} UTC.")
        if self.dry_run:
            lines.append("This was a dry run, and the site is as it was.")
        return "\n".join(lines)

    def as_run(self, time: datetime, removals: int | None) -> runs.Run:
        """For the operator's page. `time` is when the run ended, and `removals` is the inbox's count."""
        outcomes: dict[Status, Any] = {Status.NOTHING_TO_DO: "unchanged", Status.BUSY: "failed"}
        outcome, pending = outcomes.get(self.status, self.status.name.lower()), bool(self.withdrawal_due)
        return runs.Run(
            time, outcome, self.summary, self.action, self.release, pending, self.budget, removals
        )


def withdrawal_notice(due: datetime) -> str:
    """What the operator is told on every run, until a withdrawal that is `due` then is honoured."""
    return (
        "Someone has withdrawn, and the site still has a bundle that may have learned from them. A run at "
        f"{due:%Y-%m-%d %H:%M} UTC will remove it, even if only a worse one can take its place."
    )
