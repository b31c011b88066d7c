"""The order of a run's steps, with privacy and without."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.errors import options_as_toml
from tacitrec_server.nightly.accuracy import page_check
from tacitrec_server.nightly.inputs import digest, read_inputs, read_withdrawals
from tacitrec_server.nightly.plan import Plan
from tacitrec_server.nightly.private import PrivateLearner
from tacitrec_server.nightly.publisher import Publisher
from tacitrec_server.nightly.report import Report, Status, withdrawal_notice
from tacitrec_server.nightly.site import BusyError, Site
from tacitrec_server.nightly.state import FILE_NAME, Offer, State
from tacitrec_server.release.collapse import Check, size_checks
from tacitrec_server.release.keys import Passphrase, read_passphrase
from tacitrec_server.release.listing import expiry
from tacitrec_server.release.repository import clock
from tacitrec_server.release.runs import record_run
from tacitrec_server.training import Dataset, from_catalog, refit, train
from tacitrec_server.training.dataset import no_events
from tacitrec_shared.durable import make_folder
from tacitrec_shared.errors import TacitrecError
from tacitrec_shared.format.archive import SDK_VERSION
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.locking import locked

_MEND = "Mend that, and run `tacitrec release` again."


def run_release(
    plan: Plan,
    *,
    dry_run: bool = False,
    force: bool = False,
    rebuild: bool = False,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> Report:
    """Bring a site up to date with the items and the events, and keep it signed. The first run makes it.

    Args:
        plan: The result of `read_plan`. The process's temporary files go to its `work` folder meanwhile.
        dry_run: Leave the site as it is. Any privacy that it spends is charged, and its results are kept.
        force: Publish in spite of the checks, a rollout, an experiment and `every_days`, but never past the
            ceiling.
        rebuild: Train a new private model now, without those who have withdrawn, and delete the others.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        InputError: A source, the site, the keys or the tally cannot be used.
        BundleError: The catalog passes a limit.
        OSError: A file cannot be read or written. Running again loses nothing, and charges nobody twice.
    """
    make_folder(plan.work, 0o700)
    with ExitStack() as stack, options_as_toml():
        try:
            stack.enter_context(locked(plan.work / "lock", 0))
        except TimeoutError:
            return Report(Status.BUSY, f"Another run is at work in {plan.work}.", dry_run=dry_run)
        for leftover in plan.work.glob(".*.tmp"):
            leftover.unlink()
        publisher, report = None, Report(Status.FAILED, "The run was stopped.", action=_MEND)
        try:
            site = Site(
                plan, read_passphrase(plan.passphrase_file) if plan.passphrase_file else passphrase, progress
            )
            publisher = Publisher(site, State(plan.work), clock(now), dry_run)
            report = _Run(plan, publisher, force, rebuild, progress).go()
        except BusyError as error:
            report = Report(Status.BUSY, f"Nothing was published, as {error}.", action="Run it again.")
        except Exception as error:
            report = replace(report, summary=f"The run failed: {str(error) or type(error).__name__}.")
            if publisher and publisher.withdrawal_due:
                progress(withdrawal_notice(publisher.withdrawal_due))
            raise
        finally:
            report = replace(
                report, withdrawal_due=publisher.withdrawal_due if publisher else None, dry_run=dry_run
            )
            if not dry_run:
                removals = (
                    publisher.withdrawals.removals if publisher and publisher.found.is_unprotected else None
                )
                with suppress(OSError):  # A full disk must not hide how the run ended.
                    record_run(plan.work, report.as_run(clock(now), removals))
    return replace(report, expires=min(expiry(plan.site).values()) if site.exists else None)


@dataclass
class _Run:
    plan: Plan
    publisher: Publisher
    force: bool
    rebuild: bool
    progress: Progress

    def go(self) -> Report:
        publisher = self.publisher
        widened = publisher.finish_rollout()
        try:
            publisher.note_withdrawals(read_withdrawals(self.plan, self.progress))
            data = read_inputs(self.plan, publisher.withdrawals, publisher.seconds, self.progress)
        except (TacitrecError, OSError) as error:
            if not publisher.is_overdue:
                raise
            return self._fall_back([Check("inputs", False, str(error))])
        checks, waiting = self._catalog_checks(data), "" if self.force else publisher.reason_to_wait()
        if self._fails(checks):
            return self._fall_back(checks) if publisher.is_overdue else _refusal(checks)
        report = (self._with_privacy if self.plan.training.guarantee else self._without_privacy)(
            data, waiting
        )
        restored = publisher.withdrawals.restored
        if widened and report.status is Status.NOTHING_TO_DO:
            report = replace(widened, budget=report.budget, action=report.action)
        again = (
            f"A restored inbox had brought back {restored:,} who had withdrawn, and they are deleted again."
        )
        summary = " ".join(filter(None, [report.summary, waiting, again if restored else ""]))
        return replace(report, summary=summary, checks=[*checks, *report.checks])

    def _with_privacy(self, data: Dataset, waiting: str) -> Report:
        publisher, found, config = self.publisher, self.publisher.found, self.plan.training
        learner = PrivateLearner(self.plan, publisher.state, found, data, publisher.seconds)
        if (kept := learner.unpublished_model) and waiting:
            return Report(Status.NOTHING_TO_DO, "A new model is ready.", budget=learner.budget())
        new = kept and refit(kept, data.catalog, config)
        if self.rebuild or not (new or waiting):
            new = learner.draw_model(rebuild=self.rebuild, force=self.force) or new
        items = data.catalog or (new.catalog if new else found.items)
        replaces = not waiting and found.is_unprotected
        settings = digest(repr(config))
        offer: Offer | None = Offer()
        if not items:
            learner.save(self.progress)
            publisher.publish_nothing()
            return Report(Status.NOTHING_TO_DO, _TOO_FEW, action=_GIVE_ITEMS, budget=learner.budget())
        if new:
            model = new
        elif not found.live or replaces:
            model = from_catalog(replace(data, events=no_events(data.reading), catalog=items), config)
        elif settings != publisher.releases.settings and not waiting:
            model = refit(found.live, items, config)
        else:
            model, offer = _with_items(found.live, items), None
        model = learner.with_fresh_trends(model)
        learner.save(self.progress)

        if offer:
            offer.retires = replaces or bool(new and self.rebuild)
        report = publisher.publish(model, items, offer, to_all=bool(offer and offer.retires))
        if offer and not publisher.dry_run:
            publisher.releases.settings = settings
            publisher.state.save()
        return _explained(report, learner, model, replaces and not new, self.rebuild and not new)

    def _without_privacy(self, data: Dataset, waiting: str) -> Report:
        publisher, found, limits = self.publisher, self.publisher.found, self.plan.checks
        events, last = data.whole_events(), publisher.releases.offer
        stated = repr((self.plan.training, data.reading, events.feedback, SDK_VERSION))
        inputs = digest(
            [
                stated,
                publisher.withdrawals.digest,
                list(events.item_ids),
                data.catalog and list(data.catalog.ids),
                data.helpfulness,
            ],
            *(
                np.ascontiguousarray(column).data
                for column in vars(events.log).values()
                if column is not None
            ),
        )
        is_out = last.inputs == inputs and last.bundle_id in found.published and not publisher.is_overdue
        if found.live and found.items and (waiting or is_out):
            items = data.catalog or found.items
            return publisher.publish(_with_items(found.live, items), items, None)
        if not (events or data.catalog):
            if publisher.is_overdue:
                return self._fall_back([Check("inputs", False, "there are no events")])
            return Report(Status.NOTHING_TO_DO, "There are no events yet.", action=_GIVE_ITEMS)
        model, checks = train(data, self.plan.training, self.progress), []
        if found.live:
            checks = list(size_checks(found.live, model, limits.learned_items, limits.contributors))[:-1]
            if limits.accuracy:
                checks.append(page_check(found.live, model, events, limits.accuracy, publisher.now))
        if self._fails(checks) and not publisher.is_overdue:
            return _refusal(checks)
        retires = publisher.withdrawals.digest != publisher.releases.honoured
        offer, publisher.state.answers = Offer(retires=retires, inputs=inputs), None
        report = replace(publisher.publish(model, data.catalog or model.catalog, offer), checks=checks)
        return _degraded(report, "in spite of the checks") if self._fails(checks) else report

    def _catalog_checks(self, data: Dataset) -> list[Check]:
        found = self.publisher.found
        if not (found.live and found.items and data.catalog):
            return []
        before, after = (replace(found.live, catalog=each) for each in (found.items, data.catalog))
        return list(size_checks(before, after, catalog=self.plan.checks.catalog))[-1:]

    def _fails(self, checks: Sequence[Check]) -> bool:
        return not self.force and any(check.passed is False for check in checks)

    def _fall_back(self, checks: Sequence[Check]) -> Report:
        """Honour a withdrawal with a bundle that needs none of the plan's files."""
        found = self.publisher.found
        assert found.live and found.items
        feedback = found.live.feedback
        options = ReadOptions((feedback.low, feedback.high), feedback.like, feedback.actions)
        config = replace(self.plan.training, reranking=found.live.settings.reranking)
        offer = Offer(retires=True)
        report = self.publisher.publish(
            from_catalog(Dataset(no_events(options), found.items, reading=options), config),
            found.items,
            offer,
        )
        return _degraded(replace(report, checks=checks), "from the catalog alone")


_TOO_FEW = "Too few people can pay for a model so far, by a count with noise."
_GIVE_ITEMS = "To rank by the catalog meanwhile, set `items`."


def _with_items(model: Contents, items: Catalog) -> Contents:
    """The `model` with the cells of these `items`. Its own rows stay in place, and may be left empty."""
    known = set(model.catalog.ids)
    ids = [*model.catalog.ids, *(item_id for item_id in items.ids if item_id not in known)]
    return replace(model, catalog=items.select(ids))


def _explained(
    report: Report, learner: PrivateLearner, model: Contents, lost_model: bool, unpaid: bool
) -> Report:
    """A private run's report, with what the operator should know of the budget."""
    report = replace(report, budget=learner.budget())
    needs = f"about {learner.needed:,.0f} people with enough of their budget left"
    if not model.learned:
        report = replace(
            report, summary=f"{report.summary} Pages come from the catalog until there are {needs}."
        )
    if lost_model:
        summary = f"The earlier model had no guarantee, and is deleted. {report.summary}"
        action = 'If the events are public, set `epsilon = "off"` under `[training]`.'
        report = replace(report, status=Status.DEGRADED, summary=summary, action=action)
    if unpaid:
        summary = f"The model was not rebuilt, since that needs {needs}. {report.summary}"
        action = "Wait for newcomers or for earlier charges to age, or raise `ceiling`."
        report = replace(report, status=Status.REFUSED, summary=summary, action=action)
    if learner.lost_draws:
        summary = f"{report.summary} The tally lacks {learner.lost_draws:,} of the site's draws of noise"
        action = report.action or f"If you have a newer `{FILE_NAME}` than the one in `work`, put it back."
        report = replace(
            report, summary=f"{summary}, so everyone counts as having paid for those.", action=action
        )
    return report


def _failures(checks: Sequence[Check]) -> str:
    return "; ".join(check.found for check in checks if check.passed is False)


def _refusal(checks: Sequence[Check]) -> Report:
    keys = " and ".join(f"`{check.name}`" for check in checks if check.passed is False)
    summary = f"Refused, as the new bundle has {_failures(checks)}. Devices keep what they have."
    action = f"Look for a cut or broken export. If the change is meant, lower {keys} under `[checks]`."
    return Report(Status.REFUSED, summary, checks, action=action)


def _degraded(report: Report, how: str) -> Report:
    summary = f"A withdrawal could wait no longer, so this release is made {how}: {_failures(report.checks)}."
    return replace(report, status=Status.DEGRADED, summary=f"{summary} {report.summary}", action=_MEND)
