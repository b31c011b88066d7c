"""Divide the users into cohorts, train three shadow releases, and run every attack on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tacitrec_server.audit import canaries, departure, membership
from tacitrec_server.audit.canaries import Leak
from tacitrec_server.audit.departure import Departure
from tacitrec_server.audit.detection import Detection, detect
from tacitrec_server.audit.informed import Attacker, judge
from tacitrec_server.audit.shadows import Shadow, TrainShadow, train_shadow
from tacitrec_server.config import Config
from tacitrec_server.console.progress import working
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.baselines import FIRST_RIDGE, fit_ease
from tacitrec_server.evaluation.evaluate import consenting
from tacitrec_server.evaluation.splits import MIN_CONTRIBUTORS, halve, marked
from tacitrec_server.training import Dataset
from tacitrec_shared.arrays import Floats, Ints, Mask

LEAST_LIKES = 3  # of someone who is attacked
LEAST_PEOPLE = 4 * MIN_CONTRIBUTORS
MOST_OUTSIDERS, MOST_REFERENCE = 2000, 5000
NEWCOMER_SHARE, NEWCOMERS = 0.03, (25, 200)
VICTIM_SHARE, VICTIMS = 0.05, (10, 50)  # of each kind


@dataclass(frozen=True)
class Output:
    """What one output of the bundle gives away: to the informed attack, and of someone who leaves."""

    name: str
    informed: Detection | None
    departure: Departure | None


@dataclass(frozen=True)
class Audit:
    """Only aggregates. `joining_by_scores` and `joining_by_counts` tell who is new in the second release.

    `membership` and `most_active` read the scores alone. `informed`, `informed_most_active` and `departure`
    read every output, and `outputs` has each on its own.
    """

    shadow_contributors: int
    fake_accounts: int
    membership: Detection | None
    most_active: Detection | None
    lone_rater: Leak
    lifted_rater: Leak
    joining_by_scores: Detection | None
    joining_by_counts: Detection | None
    informed: Detection | None = None
    informed_most_active: Detection | None = None
    departure: Departure | None = None
    outputs: tuple[Output, ...] = ()


@dataclass(frozen=True, eq=False)
class Cohorts:
    """Users. The releases train on the `members`, among whom are the `suspects` and the `victims`.

    The second adds the `newcomers`. The `outsiders` are in none, and the attacker has the `reference`.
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
    order = rng.permutation(users)
    apart = min(int(fit.sum()) // 4, MOST_OUTSIDERS)
    joining = int(np.clip(NEWCOMER_SHARE * fit.sum() / 2, *NEWCOMERS))
    end = np.flatnonzero(fit[order])[apart + joining]
    left_out, rest = order[:end][fit[order[:end]]], order[end:]
    third = np.flatnonzero(fit[rest])[fit[rest].sum() // 3]
    reference, members = np.split(rest, [min(third, MOST_REFERENCE)])
    able = members[fit[members]]
    each = int(np.clip(VICTIM_SHARE * len(able), *VICTIMS))
    victims, suspects = able[: 2 * each], able[2 * each :][:apart]
    return Cohorts(members, suspects, victims, left_out[apart:], left_out[:apart], reference)


def audit(
    data: Dataset,
    config: Config | None = None,
    progress: Progress = quiet,
    trainer: TrainShadow = train_shadow,
) -> Audit:
    """Attack shadow bundles of `data`. Raises InputError if there is too little of it."""
    config, real = config or Config(), consenting(data)
    rng = np.random.default_rng(config.seed)
    cohorts = draw_cohorts(real, rng)
    raters = real.per_item(marked(len(real.user_ids), cohorts.members)[real.user])
    if raters.max() < config.min_support:
        raise InputError(
            f"too little data to audit: an item needs {config.min_support} raters to be learned "
            f"(--min-support), and the most rated has {raters.max():.0f} among the users that the "
            "shadows train on"
        )
    lone, lifted = np.split(np.arange(len(cohorts.victims)), 2)
    events = canaries.plant(real, cohorts.victims, np.repeat([0, config.min_support - 1], len(lone)))
    first, fakes = len(real.item_ids), np.arange(len(real.user_ids), len(events.user_ids))
    catalog = data.catalog and data.catalog.select(
        list(dict.fromkeys([*data.catalog.ids, *events.item_ids[first:]]))
    )

    def release(number: int, users: Ints) -> Shadow:
        progress(f"Training shadow release {number} of 3, on {len(users):,} users")
        taught = events.of_users(marked(len(events.user_ids), np.append(users, fakes)))
        shadow = trainer(replace(data, events=taught, catalog=catalog, forget=None), config, progress)
        advance()
        return shadow

    with working("Training the shadow releases", 3) as advance:
        old, new = release(1, cohorts.members), release(2, np.append(cohorts.members, cohorts.newcomers))
        leaver, stayers = departure.choose_leaver(real, np.setdiff1d(cohorts.members, cohorts.victims))
        without = release(3, cohorts.members[cohorts.members != leaver])
    progress("Attacking them")
    alone, joined = [
        canaries.leak(old.scores, old.popularity, events, cohorts.victims[kind], first + kind, first)
        for kind in (lone, lifted)
    ]
    everyone, most_active, informed, informed_most_active, by_output = _membership(events, cohorts, old, rng)
    left, left_by_output = departure.attack(old, without, real, raters, leaver, stayers)
    by_scores, by_counts = _joining(events, cohorts, old, new, rng)
    return Audit(
        len(cohorts.members),
        config.min_support - 1,
        everyone,
        most_active,
        alone,
        joined,
        by_scores,
        by_counts,
        informed,
        informed_most_active,
        left,
        tuple(Output(n, by_output.get(n), left_by_output.get(n)) for n in by_output | left_by_output),
    )


def _detected(suspicion: Floats, inside: Mask, rng: np.random.Generator) -> Detection | None:
    return detect(suspicion[inside], suspicion[~inside], rng)


def _counts(likes: Sequence[Ints]) -> Ints:
    return np.array([len(items) for items in likes])


def _membership(
    events: Events, cohorts: Cohorts, shadow: Shadow, rng: np.random.Generator
) -> tuple[
    Detection | None, Detection | None, Detection | None, Detection | None, dict[str, Detection | None]
]:
    """By scores and by every output, each for everyone and for the most active tenth. Then by each output."""
    people = np.append(cohorts.suspects, cohorts.outsiders)
    cases, inside = halve(events, people, rng), np.arange(len(people)) < len(cohorts.suspects)
    reference, liked = events.of_users(marked(len(events.user_ids), cohorts.reference)), events.liked
    ease = fit_ease(reference, FIRST_RIDGE)
    scorers = [
        shadow.scores,
        lambda _, at: ease.scores(events.item[at], liked[at]),
        lambda *_: ease.popularity,
    ]
    ranks = [membership.hidden_ranks(scorer, events, cases) for scorer in scorers]
    observed, *references = (membership.depth(each, events, people) for each, _ in ranks)
    by_scores = membership.suspicion(observed, references, _counts(membership.liked_items(events, cases)))

    attacker = Attacker(events, people, cases, reference)
    known, clues = attacker.background(ranks[1]), attacker.clues(shadow, ranks[0], rng)
    informed = judge([known, *clues.values()], inside, rng)
    activity = events.per_user()[people]
    active = activity >= np.quantile(activity, 0.9)
    return (
        _detected(by_scores, inside, rng),
        _detected(by_scores[active], inside[active], rng),
        _detected(informed, inside, rng),
        _detected(informed[active], inside[active], rng),
        {name: _detected(judge([known, each], inside, rng), inside, rng) for name, each in clues.items()},
    )


def _joining(
    events: Events, cohorts: Cohorts, old: Shadow, new: Shadow, rng: np.random.Generator
) -> tuple[Detection | None, Detection | None]:
    """The older release is the best reference that an attacker could wish for."""
    people = np.append(cohorts.newcomers, cohorts.outsiders)
    cases, inside = halve(events, people, rng), np.arange(len(people)) < len(cohorts.newcomers)
    ranks = (membership.hidden_ranks(shadow.scores, events, cases)[0] for shadow in (old, new))
    before, after = (membership.depth(each, events, people) for each in ranks)
    likes = membership.liked_items(events, cases)
    by_scores = membership.suspicion(after, [before], _counts(likes))
    return _detected(by_scores, inside, rng), _detected(membership.counted(old, new, likes), inside, rng)
