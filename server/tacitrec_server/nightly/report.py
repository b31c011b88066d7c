"""How a run ended."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import IntEnum
from typing import Any

from tacitrec_server.console.text import plain, table
from tacitrec_server.release.collapse import Check

_VERDICTS = {True: "passed", False: "FAILED", None: "not run"}


class Status(IntEnum):
    """The command's exit status. `run_release` raises where the command has FAILED, and 2 is a wrong flag.

    DEGRADED is a refusal that a withdrawal could wait for no longer, so that a worse bundle went out.
    """

    PUBLISHED = 0
    FAILED = 1
    NOTHING_TO_DO = 3
    REFUSED = 4
    BUSY = 5
    DEGRADED = 6


@dataclass(frozen=True)
class Report:
    """It is the operator's alone: its figures come from the events, with no noise.

    `release` is the number of the one that was published or widened, and `bundle_id` is that one's or the
    refused one's. `withdrawal_due` is set while the site may hold a bundle that learned from someone who
    withdrew: a run at that time removes it, whatever the checks say. `expires` is when the signatures end.
    """

    status: Status
    summary: str
    checks: Sequence[Check] = ()
    release: int | None = None
    bundle_id: str | None = None
    withdrawal_due: datetime | None = None
    expires: datetime | None = None
    dry_run: bool = False

    def to_json(self) -> dict[str, Any]:
        """Plain values, with the status's name in lower case and times in ISO 8601."""
        values = asdict(self) | {"status": self.status.name.lower()}
        return {
            name: each.isoformat() if isinstance(each, datetime) else each for name, each in values.items()
        }

    def as_text(self) -> str:
        """For a terminal or a scheduler's mail."""
        rows = [(check.name, _VERDICTS[check.passed], check.found) for check in self.checks]
        lines = [table(("check", "result", "found"), rows)] if rows else []
        lines.append(plain(self.summary))
        if self.withdrawal_due:
            lines.append(withdrawal_notice(self.withdrawal_due))
        if self.expires:
            lines.append(f"The site is signed until {self.expires:%Y-%m-%d %H:%M} UTC.")
        if self.dry_run:
            lines.append("This was a dry run, and the site is as it was.")
        return "\n".join(lines)


def withdrawal_notice(due: datetime) -> str:
    """What the operator is told on every run, until a withdrawal is honoured."""
    return (
        "Someone has withdrawn, and the site still has a bundle that may have learned from them. A run at "
        f"{due:%Y-%m-%d %H:%M} UTC will remove it, even if only a worse one can take its place."
    )
