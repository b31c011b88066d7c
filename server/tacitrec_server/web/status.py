"""What the operator's page opens with: how the last run ended, and what needs the operator."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from tacitrec_server.data.inbox import is_inbox, summary
from tacitrec_server.errors import InputError
from tacitrec_server.release.listing import expiry, problems
from tacitrec_server.release.runs import Budget, Run, read_runs

_OVERDUE = timedelta(hours=36)
HEADLINES = {
    "published": "The last run published a release",
    "unchanged": "The last run had nothing new to publish",
    "degraded": "The last run had to publish a worse release",
    "refused": "The last run was refused",
    "failed": "The last run failed",
}


@dataclass(frozen=True)
class Status:
    """The state of a site.

    Args:
        runs: The recorded runs, newest first.
        alerts: Each thing beside the last run's outcome that needs the operator, with its remedy.
    """

    runs: list[Run]
    alerts: list[str]

    @property
    def budget(self) -> Budget | None:
        """As the latest run left it. One that failed or was refused may not have got that far."""
        return next((run.budget for run in self.runs if run.budget or run.good), None)

    @property
    def tone(self) -> str:
        """The colour of a live release: "good", "bad", or "" if no run is known."""
        if self.alerts or (self.runs and not self.runs[0].good):
            return "bad"
        return "good" if self.runs else ""


def time_left(left: timedelta) -> str:
    """Such as "3 days", or "expired".

    Args:
        left: The time until something expires.
    """
    if left <= timedelta(0):
        return "expired"
    minutes = left / timedelta(minutes=1)
    for unit, length in (("years", 525_960), ("days", 1440), ("hours", 60)):
        if minutes >= 2 * length:
            return f"{minutes / length:.0f} {unit}"
    return f"{minutes:.0f} min"


def read_status(site: Path, inbox: Path | None, work: Path | None, now: datetime) -> Status:
    """Raises InputError or OSError if the site cannot be read.

    Args:
        site: The site's folder, which no alert names.
        inbox: The collector's inbox, for withdrawals that have come since the last run.
        work: The work folder of `tacitrec release`, or None to leave the runs out.
        now: The time, with a zone.
    """
    alerts = [f"{each[0].upper()}{each[1:]}.".replace(str(site), "SITE") for each in problems(site)]
    if (left := min(expiry(site).values()) - now) <= timedelta(0):
        alerts.append("The site's signatures have expired, so devices refuse updates. Run `tacitrec resign`.")
    elif left.days < 2:
        alerts.append(f"The site's signatures expire in {time_left(left)}. Run `tacitrec resign`.")
    runs = []
    try:
        if work and (runs := read_runs(work)):
            alerts += _alerts_since(runs[0], inbox, now)
    except (InputError, OSError):
        alerts.append("The record of runs or the inbox cannot be read. Run `tacitrec release` to see why.")
    return Status(runs, alerts)


def _alerts_since(run: Run, inbox: Path | None, now: datetime) -> Iterator[str]:
    if now - run.time > _OVERDUE:
        yield f"No run has ended for {time_left(now - run.time)}. Check what starts `tacitrec release`."
    if run.withdrawal_pending or (
        run.removals is not None and inbox and is_inbox(inbox) and summary(inbox).removals != run.removals
    ):
        yield (
            "A withdrawal is pending: the live release may have learned from events that have since been "
            "deleted. The next good run of `tacitrec release` leaves them out."
        )
