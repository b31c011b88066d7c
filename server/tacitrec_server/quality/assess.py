"""Weigh the raters, then judge the items. This is exact, for the operator's own report."""

from dataclasses import dataclass, replace

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events
from tacitrec_server.quality.dense_blocks import find_dense_blocks
from tacitrec_server.quality.duplicates import find_duplicates
from tacitrec_server.quality.levels import debiased_level, interest_level, mean_level, trimmed_levels
from tacitrec_server.quality.objectivity import objectivity
from tacitrec_server.quality.rev2 import count_corrected, rev2
from tacitrec_server.quality.rings import Ring, merged, shared_votes
from tacitrec_server.quality.sets import SetTest
from tacitrec_server.quality.single_target import find_single_target_rings
from tacitrec_shared.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Assessment:
    """Nothing here is NaN. Where there are no stars to go on, a column holds a neutral value."""

    stars: bool  # if not, only the counts, `quality`, `weight` and `rings` say anything

    # (items,). The means and `quality` are on the rating scale.
    count: Ints
    mean: Floats
    trimmed_10: Floats  # without the lowest and the highest 10% of the ratings
    trimmed_25: Floats
    goodness: Floats  # REV2's, from -1 to 1
    count_corrected: Floats
    quality: Floats

    # (users,). All but the count run from 0 to 1, and higher is better.
    given: Ints
    fairness: Floats
    objectivity: Floats  # 1 less the mean error, as a share of the scale
    weight: Floats

    rings: tuple[Ring, ...]
    panel: Ints  # users, the most objective first
    stability: float | None  # Spearman between the errors on two random halves of the items


def assess(events: Events, progress: Progress = quiet, *, ring_defence: bool = True) -> Assessment:
    """The same events give the same assessment. Among stars, a row that is only an action is just counted.

    Without `ring_defence`, no rings are looked for, and every rater has a whole vote.
    """
    progress("Looking for raters who act together" if ring_defence else "The ring defence is off")
    rings, events = find_rings(events) if ring_defence else (), replace(events, time=None)
    starred = ~np.isnan(events.rating) & events.stars
    ratings = events if starred.all() else events.take(starred)
    users, rng = len(events.user_ids), np.random.default_rng(0)
    weight = shared_votes(rings, users)
    if rings:
        progress(f"{(weight < 1).sum():,} raters act together, and count as {len(rings):,}")
    if events.stars:
        progress("Judging items and raters")
        level = debiased_level(ratings, weight)
    else:
        progress("No stars: skipping the means, REV2 and the panel. Quality is how strongly people acted")
        level = interest_level(events, weight)
    reliable = rev2(ratings)
    objective = objectivity(ratings, weight, rng)
    low, span = events.feedback.low, events.feedback.high - events.feedback.low
    trimmed_10, trimmed_25 = trimmed_levels(ratings, (0.1, 0.25))
    return Assessment(
        stars=events.stars,
        count=events.per_item(),
        mean=low + span * mean_level(ratings),
        trimmed_10=low + span * trimmed_10,
        trimmed_25=low + span * trimmed_25,
        goodness=reliable.goodness,
        count_corrected=count_corrected(reliable.goodness, ratings.per_item()),
        quality=low + span * level,
        given=events.per_user(),
        fairness=reliable.fairness,
        objectivity=1 - objective.error,
        weight=weight,
        rings=rings,
        panel=objective.panel,
        stability=objective.stability,
    )


def find_rings(events: Events) -> tuple[Ring, ...]:
    """Each search leaves out those already caught, or a ring would drag in the people whom it imitates."""
    sets, events = SetTest(events), replace(events, time=None)  # No subset then copies the times.
    users, rng = len(events.user_ids), np.random.default_rng(0)
    ratings = events.take(~np.isnan(events.rating) & events.stars)
    rings = merged(find_dense_blocks(events, sets), users)
    rings = merged([*rings, *find_single_target_rings(ratings, shared_votes(rings, users) == 1)], users)
    return merged([*rings, *find_duplicates(events, shared_votes(rings, users) == 1, sets, rng)], users)
