"""Divide the users into cohorts, train shadow releases on some of them, and run every attack."""

from dataclasses import dataclass, replace

import numpy as np

from tacitrec_server.audit import averaging, canaries
from tacitrec_server.audit.canaries import Leak
from tacitrec_server.audit.detection import Detection, detect
from tacitrec_server.audit.membership import Attacker, judge
from tacitrec_server.audit.shadows import Shadow, TrainShadow, averaged, train_shadow
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.estimates import Estimate, mean
from tacitrec_server.evaluation.splits import halve, only
from tacitrec_server.training.dataset import Dataset, leave_out
from tacitrec_shared.arrays import Ints

LEAST_PEOPLE, LEAST_LIKES = 200, 3  # The audit needs so many people who each have so many likes.
MOST_OUTSIDERS, MOST_REFERENCE = 1000, 5000
NEWCOMER_SHARE, NEWCOMERS = 0.02, (40, 200)
VICTIM_SHARE, VICTIMS = 0.05, (10, 50)  # There are so many of each kind.


@dataclass(frozen=True)
class Audit:
    """What the attacks found. The figures are aggregates, but they are exact, so no guarantee covers them.

    Attributes:
        shadow_contributors: How many people the first shadows trained on.
        fake_accounts: How many accounts joined each lifted rater.
        membership: Telling who contributed, from the scores of one release.
        most_active: The same, for the most active tenth.
        informed: Telling who contributed, from its predictions and its figures for each item too.
        informed_most_active: The same, for the most active tenth.
        lone_rater: What a page shows of the only person who had an item.
        lifted_rater: The same, where fake accounts had it too.
        releases_averaged: How many trainings were averaged before the newcomers joined, and how many after.
        joining_by_scores: Telling who joined, from the change in the scores.
        joining_by_counts: The same, from the change in popularity.
        likes_named: The share of the ten largest changes that are a newcomer's other likes.
        likes_named_by_chance: The same for an outsider.
    """

    shadow_contributors: int
    fake_accounts: int
    membership: Detection | None
    most_active: Detection | None
    informed: Detection | None
    informed_most_active: Detection | None
    lone_rater: Leak
    lifted_rater: Leak
    releases_averaged: int
    joining_by_scores: Detection | None
    joining_by_counts: Detection | None
    likes_named: Estimate
    likes_named_by_chance: Estimate


@dataclass(frozen=True, eq=False)
class Cohorts:
    """Users. Every release trains on the `members`, among whom are the `suspects` and the `victims`.

    The later ones add the `newcomers`. The `outsiders` are in none, and the attacker has the `reference`.
    """

    members: Ints
    suspects: Ints
    victims: Ints
    newcomers: Ints
    outsiders: Ints
    reference: Ints


def draw_cohorts(events: Events, rng: np.random.Generator) -> Cohorts:
    """Everyone has the same chance of each cohort, or the attacks would find a difference that is no leak."""
    users, fit = len(events.user_ids), events.per_user(events.liked) >= LEAST_LIKES
    if fit.sum() < LEAST_PEOPLE:
        raise InputError(
            f"too little data to audit: it takes at least {LEAST_PEOPLE} users with {LEAST_LIKES} likes or "
            f"more, and {fit.sum():,} of the {users:,} have that many"
        )
    order, apart = rng.permutation(users), min(int(fit.sum()) // 5, MOST_OUTSIDERS)
    end = np.flatnonzero(fit[order])[apart + int(np.clip(NEWCOMER_SHARE * fit.sum(), *NEWCOMERS))]
    left_out, rest = order[:end][fit[order[:end]]], order[end:]
    reference, members = np.split(rest, [min(len(rest) // 5, MOST_REFERENCE)])
    able = members[fit[members]]
    victims, suspects = np.split(able, [2 * int(np.clip(VICTIM_SHARE * len(able), *VICTIMS))])
    return Cohorts(members, suspects[:apart], victims, left_out[apart:], left_out[:apart], reference)


def audit(
    data: Dataset,
    config: Config | None = None,
    progress: Progress = quiet,
    trainer: TrainShadow = train_shadow,
) -> Audit:
    """Attack shadow bundles, for which it is known who was left out. Raises InputError for too little data.

    Args:
        data: The events and the catalog.
        config: The settings to train the shadows with.
        progress: A function called with each step and warning, as text.
        trainer: Another way of training, to attack in place of `train`.
    """
    config, real = config or Config(), leave_out(data.whole_events(), data.forget)
    rng, count = np.random.default_rng(config.seed), averaging.distinct_releases(config)
    cohorts, first = draw_cohorts(real, rng), len(real.item_ids)
    if (raters := only(real, cohorts.members).per_item().max()) < config.min_support:
        raise InputError(
            f"too little data to audit: an item needs {config.min_support} raters to be learned "
            f"(--min-support), and the most rated has {raters} among the users that the shadows train on"
        )
    kinds = np.split(np.arange(len(cohorts.victims)), 2)
    events = canaries.plant(real, cohorts.victims, np.repeat([0, config.min_support - 1], len(kinds[0])))
    members = np.append(cohorts.members, np.arange(len(real.user_ids), len(events.user_ids)))
    catalog = data.catalog and data.catalog.select([*data.catalog.ids, *events.item_ids[first:]])

    def releases(users: Ints) -> list[Shadow]:
        progress(f"Training {count} of the {2 * count} shadow releases, on {len(users):,} users")
        taught = replace(data, events=only(events, users), catalog=catalog, forget=None)
        return [trainer(taught, config, quiet) for _ in range(count)]

    old, new = releases(members), releases(np.append(members, cohorts.newcomers))
    progress("Attacking them")
    lone, lifted = (
        canaries.leak(old[0], events, cohorts.victims[kind], first + kind, first) for kind in kinds
    )
    found = *_membership(events, cohorts, old[0], rng), lone, lifted
    joining = _joining(events, cohorts, averaged(old), averaged(new), rng)
    return Audit(len(cohorts.members), config.min_support - 1, *found, count, *joining)


def _membership(
    events: Events, cohorts: Cohorts, shadow: Shadow, rng: np.random.Generator
) -> tuple[Detection | None, Detection | None, Detection | None, Detection | None]:
    """By the scores and by every output, each for everyone and for the most active tenth."""
    people = np.append(cohorts.suspects, cohorts.outsiders)
    attacker = Attacker(events, people, halve(events, people, rng), only(events, cohorts.reference))
    inside, active = np.isin(people, cohorts.suspects), attacker.size >= np.quantile(attacker.size, 0.9)
    clues = [attacker.background(), attacker.ranked(shadow.scores)]
    by_scores, informed = judge(clues, inside, rng), judge([*clues, attacker.read(shadow)], inside, rng)
    return (
        detect(by_scores, inside, rng),
        detect(by_scores[active], inside[active], rng),
        detect(informed, inside, rng),
        detect(informed[active], inside[active], rng),
    )


def _joining(
    events: Events, cohorts: Cohorts, before: Shadow, after: Shadow, rng: np.random.Generator
) -> tuple[Detection | None, Detection | None, Estimate, Estimate]:
    people = np.append(cohorts.newcomers, cohorts.outsiders)
    suspicion, named = averaging.by_scores(before, after, events, halve(events, people, rng))
    inside, counted = np.isin(people, cohorts.newcomers), averaging.by_counts(before, after, events)[people]
    shares = mean(named[inside]).within(0, 1), mean(named[~inside]).within(0, 1)
    return detect(suspicion, inside, rng), detect(counted, inside, rng), *shares
