"""One profile's part in the site's experiments."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._engine import Engine
from tacitrec._experiments import sides, trials
from tacitrec._page import Page
from tacitrec._ranker import Overrides
from tacitrec._ranking.history import Again
from tacitrec._ranking.query import Query
from tacitrec._store.consent import Trial
from tacitrec._store.records import Impression
from tacitrec._store.store import Store
from tacitrec._updater import Updater
from tacitrec_shared.arrays import Ints
from tacitrec_shared.errors import BundleError, StoreError
from tacitrec_shared.format.experiments import Experiment


class Participant:
    """Until the user allows experiments it does nothing. Not for two threads at once."""

    def __init__(self, store: Store, updater: Updater, backend: str) -> None:
        self._store, self._updater, self._backend = store, updater, backend
        self._candidate: tuple[Engine, Bundle, Ints] | None = None  # with its items' rows in that live bundle
        self._ordinary: tuple[object, Mapping[str, Impression]] = None, {}

    def wanted(self) -> Callable[[Experiment], bool]:
        """Which experiments' candidates are worth a download. It asks the consent alone, not the history."""
        try:
            consent, now = self._store.consent(), self._store.reading().timestamp()
        except StoreError:
            return lambda experiment: False
        return lambda experiment: trials.permits(consent, experiment.epsilon) and now < experiment.end

    def join(self, live: Callable[[], Bundle | None]) -> None:
        """Take up what the site listed at the last update. Raises StoreError."""

        def can_run(experiment: Experiment) -> bool:
            a = live()
            b = self._updater._candidate(experiment.b.bundle_id) if experiment.b.bundle_id else a
            return bool(a and b and experiment.a.mode in a.modes and experiment.b.mode in b.modes)

        if listed := self._updater._experiments():
            before, now = self._store.consent(), self._store.reading().timestamp()
            runnable = {each.name for each in listed if trials.joinable(before, each, now) and can_run(each)}
            self._store.change_consent(lambda consent: trials.joined(consent, listed, now, runnable))

    def bits(self) -> list[Trial]:
        """The trials that are due, each with its bit, which is on disk by now. Raises StoreError."""
        store, now = self._store, self._store.reading().timestamp()
        if any(trial.bit is None for trial in trials.due(store.consent(), now)):
            store.refresh()
            store.change_consent(lambda consent: trials.answered(consent, now, store.impressions.values()))
        return [trial for trial in trials.due(store.consent(), now) if trial.bit is not None]

    def acknowledge(self, trial: Trial) -> None:
        """Its bit has been counted. Raises StoreError."""
        self._store.change_consent(lambda consent: trials.acknowledged(consent, trial.name))

    def ordinary_pages(self) -> Mapping[str, Impression]:
        """The stored pages that the adaptive weights learn from. A new mapping after every change."""
        if (stored := self._store.impressions) is not self._ordinary[0]:
            kept = {key: page for key, page in stored.items() if not trials.is_of_an_experiment(page)}
            self._ordinary = stored, kept
        return self._ordinary[1]

    def page(
        self,
        engine: Engine,
        query: Query,
        mode: str,
        k: int,
        now: datetime,
        overrides: Overrides,
        again: Again,
    ) -> tuple[Page, Impression] | None:
        """The default page while a trial runs. None means the usual one: no experiment may cost a page."""
        with suppress(StoreError, BundleError, ValueError):
            if running := self._running():
                experiment, trial = running
                b = query
                if experiment.b.bundle_id:
                    b = self._on_candidate(experiment.b.bundle_id, query, now, again)
                return sides.multileaved(
                    experiment, trial, (query, b), overrides, engine.multileaver, mode, k, self._store.now()
                )
        self._candidate = None
        return None

    def forget_history(self) -> None:
        self._candidate = None

    def _running(self) -> tuple[Experiment, Trial] | None:
        consent = self._store.consent()
        if not consent.experiments:
            return None
        now = self._store.reading().timestamp()
        for experiment in self._updater._experiments():
            if (
                experiment.is_running(now)
                and (trial := consent.trials.get(experiment.name))
                and trials.permits(consent, trial.epsilon)
                and trial.bit is None
                and trial.sides == trials.sides_digest(experiment)
            ):
                return experiment, trial
        return None

    def _on_candidate(self, bundle_id: str, live: Query, now: datetime, again: Again) -> Query:
        if (bundle := self._updater._candidate(bundle_id)) is None:
            raise BundleError("the candidate is not on this device")
        held, beside = self._candidate, live.model.bundle
        if held is None or held[0].ranker.bundle is not bundle or held[1] is not beside:
            found = np.array([beside._row_of.get(item_id, -1) for item_id in bundle.item_ids], np.intp)
            held = self._candidate = Engine(bundle, self._backend), beside, found
        engine, _, rows = held
        query = engine.ranker._query(engine.history(self._store.events), now=now, again=again)
        sides.confine(query, live, rows)
        return query
