"""A run's commits, and what it carries through from one night to the next: rollouts and withdrawals.

Each step can be killed. The state is stored before the one commit that publishes a night's changes, and the
next run tells from the site whether that commit was made.
"""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from tacitrec_server.nightly.inputs import Withdrawals
from tacitrec_server.nightly.report import Report, Status
from tacitrec_server.nightly.site import Site
from tacitrec_server.nightly.state import Offer, State
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.publishing import retire_others
from tacitrec_server.release.refreshing import stage_contents
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents

HOUR, DAY = 3600, 86_400
JITTER = 2 * HOUR  # A scheduler's runs are not exactly whole days apart.


class Publisher:
    """Its methods raise BusyError if another command has changed the releases since they were `found`.

    Args:
        site: Its signatures are renewed at once, so that a bad log does not let it expire.
        state: What earlier runs left.
        now: The time of the run.
        dry_run: Whether to leave the site as it is.
    """

    def __init__(self, site: Site, state: State, now: datetime, dry_run: bool) -> None:
        self.site, self.plan, self.state, self.now, self.dry_run = site, site.plan, state, now, dry_run
        self.releases, self.seconds = state.releases, now.timestamp()
        self.withdrawals = Withdrawals()
        if not dry_run:
            site.keep_signed(now)
        self.found = site.look(now)

    @property
    def withdrawal_due(self) -> datetime | None:
        """When a withdrawal that is still to be honoured outranks the checks, and every reason to wait."""
        if (since := self.releases.withdrawn_since) is None:
            return None
        return datetime.fromtimestamp(since + self.plan.withdrawal_days * DAY, UTC)

    @property
    def is_overdue(self) -> bool:
        return self.withdrawal_due is not None and self.seconds + JITTER >= self.withdrawal_due.timestamp()

    def note_withdrawals(self, withdrawals: Withdrawals) -> None:
        """Start the wait if some of these `withdrawals` are new. A private model never has to make way."""
        self.withdrawals = withdrawals
        at_risk = self.found.is_unprotected or (self.found.live and not self.plan.training.guarantee)
        since = min(self.releases.withdrawn_since or self.seconds, self.seconds)
        wanted = since if at_risk and withdrawals.digest != self.releases.honoured else None
        if wanted != self.releases.withdrawn_since:
            self.releases.withdrawn_since = wanted
            self.state.save()

    def reason_to_wait(self) -> str:
        """Why the model must stay as it is tonight, or "". Items and trends never wait."""
        entry, days = self.found.newest, self.plan.every_days
        if not entry or self.is_overdue:
            return ""
        if entry.rollout < 100:
            ours = entry.bundle_id == self.releases.offer.bundle_id
            then = f"for {self.plan.rollout_hours:g} hours" if ours else "until you finish or halt it"
            return f"Release {entry.number} stays at {entry.rollout:g}% of devices {then}."
        if self.found.experiment:
            return f"The experiment {self.found.experiment!r} needs the live model until it ends."
        if days and 0 <= self.seconds - self.releases.offer.time < days * DAY - JITTER:
            return f"The last model is under {days:g} days old."
        return ""

    def finish_rollout(self) -> Report | None:
        """Give the last offer to all once it has lasted, and then delete the models that it retires."""
        entry, offer = self.found.newest, self.releases.offer
        if self.dry_run or not entry or entry.bundle_id != offer.bundle_id:
            return None
        has_lasted = abs(self.seconds - entry.published) >= self.plan.rollout_hours * HOUR
        if not (offer.retires if entry.rollout == 100 else has_lasted or self.is_overdue):
            return None
        with self.site.changing(self.found, self.now) as index:
            index.entries[index.entries.index(entry)] = general = replace(entry, rollout=100)
            if offer.retires:
                retire_others(index, general, self.site.progress)
        self.found = self.site.look(self.now)
        if offer.retires:
            offer.retires, self.releases.honoured = False, offer.withdrawals
            self.releases.withdrawn_since = (
                self.releases.withdrawn_since and offer.time
            )  # Any other came later.
            self.state.save()
        summary = f"Release {entry.number} now goes to all devices."
        return (
            Report(Status.PUBLISHED, summary, (), entry.number, entry.bundle_id) if entry != general else None
        )

    def publish(
        self, contents: Contents, items: Catalog, offer: Offer | None, *, to_all: bool = False
    ) -> Report:
        """Bring the site up to date in one commit, with the tally's draws.

        Args:
            contents: The model, with the items' cells and the trends.
            items: Only these are shown.
            offer: None if the model is the live one.
            to_all: Whether a new model skips the rollout.
        """
        if self.dry_run:
            return Report(
                Status.PUBLISHED, f"A run would publish {'a new model' if offer else 'any changes'}."
            )
        rollout = 100 if to_all or self.is_overdue or not self.found.newest else self.plan.rollout
        source = self.plan.items
        with self.site.changing(self.found, self.now) as index:
            self._list_draws(index)
            if self.is_overdue:
                index.rolled_back.clear()  # A rollback holds only until a withdrawal is due.
            before, number = set(index.in_use), index.next_number
            entry = stage_contents(
                index,
                contents,
                self.now,
                hidden=set(contents.catalog.ids) - set(items.ids),
                items_time=source.stat().st_mtime if isinstance(source, Path) else None,
                rollout=rollout if offer else 0.01,
                progress=self.site.progress,
            )
            if offer and (entry.number == number or offer.inputs or offer.retires):
                self.releases.offer = replace(
                    offer, bundle_id=entry.bundle_id, time=self.seconds, withdrawals=self.withdrawals.digest
                )
                self.state.save()
            is_changed = set(index.in_use) != before
        self.found = self.site.look(self.now)
        self.finish_rollout()
        self.note_withdrawals(self.withdrawals)
        if entry.number == number:
            summary = f"Release {number}, with a new model, goes to {entry.rollout:g}% of devices."
        elif is_changed:
            summary = f"The items and the trends of release {entry.number} are up to date."
        else:
            return Report(Status.NOTHING_TO_DO, "There is nothing new to publish.")
        return Report(Status.PUBLISHED, summary, (), entry.number, entry.bundle_id)

    def publish_nothing(self) -> None:
        """Noised counts have decided that too, so the ledger lists their draws."""
        if not self.dry_run:
            with self.site.changing(self.found, self.now) as index:
                self._list_draws(index)

    def _list_draws(self, index: ReleaseIndex) -> None:
        draws = self.state.tally.draws
        if self.plan.training.guarantee and draws.items() - index.spending.draws.items():
            index.spending = index.spending.with_metered(draws, self.seconds)
