"""The order of a run's steps.

Each step can be killed. A bundle is on disk, and named in the state, before the one commit that publishes it,
so the next run can tell from the site whether it went out.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError
from tacitrec_server.nightly.advice import in_plan_terms
from tacitrec_server.nightly.auditing import DAY, audit_check
from tacitrec_server.nightly.candidate import compare, from_live_catalog, train_candidate
from tacitrec_server.nightly.inputs import Inputs, Withdrawals, read_inputs, read_withdrawals
from tacitrec_server.nightly.plan import Plan
from tacitrec_server.nightly.report import Report, Status, withdrawal_notice
from tacitrec_server.nightly.site import BusyError, Site
from tacitrec_server.nightly.work import Candidate, Made, Work
from tacitrec_server.privacy import gate
from tacitrec_server.release.collapse import Check
from tacitrec_server.release.keys import Passphrase, read_passphrase
from tacitrec_server.release.listing import expiry
from tacitrec_server.release.repository import clock
from tacitrec_shared.durable import make_folder
from tacitrec_shared.errors import TacitrecError
from tacitrec_shared.format.contents import Contents, parse_contents, read_contents
from tacitrec_shared.locking import locked

HOUR = 3600
SAME_NIGHT = 12 * HOUR  # a run this soon after a killed one is its retry
JITTER = 2 * HOUR  # a scheduler's runs are not exactly whole days apart
_ONLY_WORSE = {"learned_items", "contributors", "accuracy"}  # such a bundle harms nobody, and has every item


def run_release(
    plan: Plan,
    *,
    dry_run: bool = False,
    force: bool = False,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> Report:
    """Publish a new bundle if the data has changed and the checks pass, and keep the site signed either way.

    It makes the site and its keys if there are none. `force` publishes in spite of the checks, a rollout, an
    experiment and `every_days`, but never past the ceiling. `dry_run` writes only in the work folder, where
    the next run finds its bundle. While it reads, the process's temporary files go to that folder.

    Raises InputError, BundleError or OSError if a file, the site or the keys cannot be used.
    """
    secret = read_passphrase(plan.passphrase_file) if plan.passphrase_file else passphrase
    site = Site(plan, secret, lambda message: progress(in_plan_terms(message)))
    make_folder(plan.work, 0o700)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(plan.work / "lock", 0))
        except TimeoutError:
            return Report(Status.BUSY, f"Another run is at work in {plan.work}.", dry_run=dry_run)
        try:
            report = _Run(site, Work(plan.work), dry_run, force, lambda: clock(now)).go()
        except BusyError as error:
            report = Report(Status.BUSY, f"Nothing was published, as {error}. Run again.")
        except InputError as error:
            raise InputError(in_plan_terms(str(error))) from error
    return replace(report, expires=min(expiry(plan.site).values()) if site.exists else None, dry_run=dry_run)


class _Run:
    def __init__(
        self, site: Site, work: Work, dry_run: bool, force: bool, clock: Callable[[], datetime]
    ) -> None:
        self.site, self.plan, self.progress = site, site.plan, site.progress
        self.work, self.state = work, work.state
        self.dry_run, self.force, self.clock = dry_run, force, clock
        self.now = clock().timestamp()
        self.withdrawals = Withdrawals(frozenset(), 0)
        if not dry_run:
            site.keep_signed(clock())
        self.found = site.look(clock())

    def go(self) -> Report:
        finished, widened = self._finish_killed_run(), self._widen()
        self._retire()
        try:
            report = self._attempt(finished)
        except (TacitrecError, OSError, ValueError) as error:
            if not self.is_overdue or self.site.look(self.clock()).position != self.found.position:
                if self.due:
                    self.progress(withdrawal_notice(self.due))
                raise
            report = self._fall_back([Check("inputs", False, in_plan_terms(str(error)))])
        self._retire()
        if widened and report.status is Status.NOTHING_TO_DO:
            report = widened
        return replace(report, withdrawal_due=self.due)

    def _attempt(self, finished: Report | None) -> Report:
        with self.work.scratch():
            self.withdrawals = read_withdrawals(self.plan, self.progress)
        self._note_withdrawals()
        if not (self.force or self.is_overdue):
            if finished:
                return finished
            if reason := self._reason_to_wait():
                return Report(Status.NOTHING_TO_DO, reason)
        return self._release()

    @property
    def due(self) -> datetime | None:
        """When a withdrawal that is still to be honoured outranks the checks, and every reason to wait."""
        if (since := self.state.retire_since or self.state.withdrawn_since) is None:
            return None
        return datetime.fromtimestamp(since, UTC) + timedelta(days=min(self.plan.withdrawal_days, 10**5))

    @property
    def is_overdue(self) -> bool:
        return self.due is not None and self.now + JITTER >= self.due.timestamp()

    def _finish_killed_run(self) -> Report | None:
        """Note a bundle that went out before its run could. There is a report only for that run's retry."""
        candidate, entry = self.state.candidate, self.found.rollout or self.found.general
        if not (candidate and entry and candidate.made.bundle_id in self.found.published):
            return None
        self._note_release(candidate.made, entry.published)
        if entry.bundle_id != candidate.made.bundle_id or self.now - entry.published > SAME_NIGHT:
            return None
        summary = f"Release {entry.number} was published by a run that was then killed."
        return Report(Status.PUBLISHED, summary, (), entry.number, entry.bundle_id)

    def _note_release(self, made: Made, when: float) -> None:
        self.state.released, self.state.released_at = made, when
        self.state.retire_since = self.state.retire_since or self.state.withdrawn_since
        self.state.candidate = self.state.withdrawn_since = None
        self.work.save()

    def _retire(self) -> None:
        """Remove the bundles from before a withdrawal, once the release that leaves it out goes to all."""
        if self.dry_run or not self.state.retire_since:
            return
        if self.site.retire_all_but(self.state.released.bundle_id, self.clock()):
            self.state.retire_since = None
            self.work.save()
            self.found = self.site.look(self.clock())

    def _note_withdrawals(self) -> None:
        if self.found.general and self.withdrawals.are_new(self.state.released.withdrawals):
            self.state.withdrawn_since = self.state.withdrawn_since or self.now
            if self.state.candidate and self.state.candidate.made.withdrawals != self.withdrawals.mark:
                self.state.candidate = None
            self.work.save()

    def _widen(self) -> Report | None:
        """Give the last run's rollout to all, once it has lasted with no rollback."""
        entry = self.found.rollout
        if not entry or entry.bundle_id != self.state.released.bundle_id:
            return None
        if self.now - entry.published < self.plan.rollout_hours * HOUR and not self.is_overdue:
            return None
        summary = f"Release {entry.number} {'would go' if self.dry_run else 'now goes'} to all devices."
        self.progress(summary)
        if not self.dry_run:
            self.site.widen(entry, self.clock())
            self.found = self.site.look(self.clock())
        return Report(Status.PUBLISHED, summary, (), entry.number, entry.bundle_id)

    def _reason_to_wait(self) -> str:
        if entry := self.found.rollout:
            ours = entry.bundle_id == self.state.released.bundle_id
            then = f"for {self.plan.rollout_hours:g} hours" if ours else "until you finish or halt it"
            return f"Release {entry.number} stays at {entry.rollout:g}% of devices {then}."
        if self.found.experiment:
            return f"The experiment {self.found.experiment!r} needs the live bundle until it ends."
        days = self.plan.every_days
        if days and self.found.general and self.now + JITTER < self.state.released_at + days * DAY:
            return f"The last release is under {days:g} days old."
        return ""

    def _release(self) -> Report:
        with self.work.scratch():
            inputs = read_inputs(self.plan, self.withdrawals, self.progress)
        self.work.checkpoints(inputs.digest)
        released, live = self.state.released, self.found.live
        is_released = released.inputs == inputs.digest and released.bundle_id in self.found.published
        if is_released and not self.is_overdue:
            self._note_release(released, self.state.released_at)
            return Report(Status.NOTHING_TO_DO, "Nothing has changed since the last release.")
        if checks := self._over_budget(inputs):
            return self._fall_back(checks) if self.is_overdue else self._refuse(checks, None)
        audited = audit_check(inputs, self.plan.checks, self.work, self.now, self.progress)
        candidate, contents = self._candidate(inputs)
        if live and self.found.general and live.to_bytes() == contents.to_bytes():
            same = replace(candidate.made, bundle_id=self.found.general.bundle_id)
            self._note_release(same, self.state.released_at)
            return Report(Status.NOTHING_TO_DO, "The data gives the bundle that is live already.")
        checks = [*(compare(live, contents, candidate, self.plan) if live else ()), audited]
        failed = {check.name for check in checks if check.passed is False}
        if self.force or not failed:
            return self._publish(candidate, checks, inputs.items_time)
        if not self.is_overdue:
            return self._refuse(checks, candidate.made.bundle_id)
        if failed - _ONLY_WORSE:
            return self._fall_back(checks)
        return _degraded(self._publish(candidate, checks, inputs.items_time), "in spite of the checks")

    def _over_budget(self, inputs: Inputs) -> list[Check]:
        try:
            if inputs.data.events or inputs.data.helpfulness:
                self.found.spending.with_ceiling(self.plan.ceiling).with_draw(
                    "", inputs.config.guarantee, self.now
                )
        except InputError as error:
            return [Check("budget", False, str(error))]
        return []

    def _candidate(self, inputs: Inputs) -> tuple[Candidate, Contents]:
        """The one in the work folder if it still fits, so that no noise is drawn twice for the same data."""
        kept = self.state.candidate
        fits = kept and (kept.made.inputs, kept.against) == (inputs.digest, self.found.position)
        if kept and fits and (path := self.work.bundle_path(kept.made)).exists():
            self.progress("Taking the bundle that an earlier run trained on this same data")
            return kept, read_contents(path)[1]
        self.state.candidate = None
        self.work.save()
        trained = train_candidate(inputs, self.plan, self.found, self.work, self.now, self.progress)
        self.work.checkpoints("")
        return self._keep(*trained)

    def _keep(self, contents: Contents, candidate: Candidate) -> tuple[Candidate, Contents]:
        if count := len(self.withdrawals.forget):  # as `train --forget` says it, for the other commands
            contents = gate.admit(contents, card={"forgotten": "epsilon" in contents.card or count})
        # With the number, data that returns to an earlier state does not give an earlier bundle's id.
        packed = contents.to_bytes(release=str(self.found.next_number))
        bundle_id, contents = parse_contents(packed, "the trained bundle")
        candidate.made = replace(candidate.made, bundle_id=bundle_id, withdrawals=self.withdrawals.mark)
        self.work.keep(candidate, packed)
        return candidate, contents

    def _publish(self, candidate: Candidate, checks: Sequence[Check], items_time: float) -> Report:
        made, number = candidate.made, self.found.next_number
        rollout = self.plan.rollout if self.found.general and not self.is_overdue else 100
        if not self.dry_run:
            packed, now = self.work.bundle_path(made).read_bytes(), self.clock()
            number = self.site.publish(packed, self.found, rollout, items_time, now)
            self._note_release(made, self.now)
        goes = "would go" if self.dry_run else "goes"
        summary = f"Release {number}: bundle {made.bundle_id} {goes} to {rollout:g}% of devices."
        return Report(Status.PUBLISHED, summary, checks, number, made.bundle_id)

    def _refuse(self, checks: Sequence[Check], bundle_id: str | None) -> Report:
        failed = ", ".join(dict.fromkeys(check.name for check in checks if check.passed is False))
        remedy = " If the change is meant, run again with --force." if bundle_id else ""
        if "audit" in failed:
            remedy = " Raise privacy or set epsilon under [training], or raise audit_auc to accept the risk."
        summary = f"Refused, for {failed}. Devices keep what they have.{remedy}"
        return Report(Status.REFUSED, summary, checks, None, bundle_id)

    def _fall_back(self, checks: Sequence[Check]) -> Report:
        assert self.found.live
        contents = from_live_catalog(self.found.live, self.plan)
        candidate, _ = self._keep(contents, Candidate(Made(), self.found.position))
        return _degraded(self._publish(candidate, checks, 0), "from the catalog alone")


def _degraded(report: Report, how: str) -> Report:
    summary = f"A withdrawal could wait no longer, so this release is made {how}. {report.summary}"
    return replace(report, status=Status.DEGRADED, summary=summary)
