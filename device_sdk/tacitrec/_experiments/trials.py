"""Joining an experiment and answering it, as changes to the stored consent.

Only the value of a bit may depend on the history. So `joined` and `due` never see the history, and `now` is
the clock's own reading, not the store's best guess.
"""

import hashlib
import math
import secrets
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from tacitrec._multileave.weights import _pairs
from tacitrec._store.consent import Consent, Trial
from tacitrec._store.records import Impression
from tacitrec_shared.format import archive
from tacitrec_shared.format.experiments import Experiment, randomized_response
from tacitrec_shared.multileave import credit

_PREFIX = "experiment:"
_TIE = 1e-9  # what rounding may leave of credits that cancel


def side_names(name: str) -> tuple[str, str]:
    """What a stored page of this experiment calls its rankers."""
    return f"{_PREFIX}{name}:a", f"{_PREFIX}{name}:b"


def is_of_an_experiment(page: Impression) -> bool:
    return bool(page.rankers) and page.rankers == side_names(page.rankers[0][len(_PREFIX) : -len(":a")])


def sides_digest(experiment: Experiment) -> str:
    return hashlib.sha256(archive.to_json([experiment.a.to_json(), experiment.b.to_json()])).hexdigest()[:16]


def permits(consent: Consent, epsilon: float) -> bool:
    return consent.experiments and epsilon <= consent.max_epsilon


def joinable(consent: Consent, experiment: Experiment, now: float) -> bool:
    return (
        permits(consent, experiment.epsilon)
        and now < experiment.end
        and experiment.name not in consent.trials
    )


def joined(consent: Consent, listed: Sequence[Experiment], now: float, runnable: Container[str]) -> Consent:
    """With a trial for each experiment that is `runnable`, unless one before it is still to end."""
    trials, busy_until = dict(consent.trials), 0
    for each in listed:
        if trial := trials.get(each.name):
            trials[each.name] = replace(
                trial, end=min(trial.end, each.end), until=min(trial.until, each.until)
            )
        elif each.name in runnable and joinable(consent, each, now) and busy_until <= max(each.start, now):
            trials[each.name] = Trial(each.name, sides_digest(each), each.epsilon, each.end, each.until)
        if each.name in trials:
            busy_until = max(busy_until, each.end)
    return replace(consent, trials=trials)


def due(consent: Consent, now: float) -> list[Trial]:
    """The trials whose bit should be sent now."""
    return [
        trial
        for trial in consent.trials.values()
        if permits(consent, trial.epsilon) and trial.end <= now < trial.until and not trial.sent
    ]


def answered(consent: Consent, now: float, impressions: Iterable[Impression]) -> Consent:
    """With a bit for each trial that is due. One that has its bit keeps it."""
    pages, uniform = list(impressions), secrets.SystemRandom().random
    drawn = {
        trial.name: replace(
            trial, bit=randomized_response(lead_of_b(trial.name, pages), trial.epsilon, uniform(), uniform())
        )
        for trial in due(consent, now)
        if trial.bit is None
    }
    return replace(consent, trials={**consent.trials, **drawn})


def acknowledged(consent: Consent, name: str) -> Consent:
    return replace(consent, trials={**consent.trials, name: replace(consent.trials[name], sent=True)})


def lead_of_b(name: str, impressions: Iterable[Impression]) -> float:
    """Side b's credit less side a's. It is derived from the stored pages, so forgetting a click undoes it."""
    names = side_names(name)
    credits = [credit(page.comparison.ranks, _pairs(page)) for page in impressions if page.rankers == names]
    lead = math.fsum(b - a for a, b in credits)
    return lead if abs(lead) > _TIE else 0.0
