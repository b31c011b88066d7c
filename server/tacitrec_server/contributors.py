"""The contributor promise: who counts, which items may be learned from, and what is said of the rest.

Whatever builds a bundle starts from `prepare`, and sees no event on an item with too few raters.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.events import Events
from tacitrec_server.data.ids import loosely, whole
from tacitrec_server.errors import InputError
from tacitrec_server.privacy.blur import Secret, coarse, count_noise, noised, noised_means, voices
from tacitrec_server.quality.assess import assess
from tacitrec_server.quality.levels import debiased_level, interest_level
from tacitrec_server.trends import Timeline, count_trends
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import Trends

MIN_SUPPORT = 5
MIN_CONTRIBUTORS = 50
HELPFULNESS_RATERS = 20  # the ratings that a helpfulness prior is worth
QUALITY_RANGE = 4.0  # standard deviations to each side
HELD_OUT, MOST_HELD_OUT = 0.1, 1000  # a share of the contributors, and the most that it may come to
ONE_MORE = 0.25  # the chance that an item needs one more rater to be learned, and then another, and so on
QUALITY_PULL = 0.15  # in levels: a rating's usual distance from its item's mean, after shrinkage


@dataclass(frozen=True, eq=False)
class Prepared:
    """`events` holds only the learned items, which are the first rows of `catalog`, in order of `support`.

    `weights`, `(users,)`, are the raters' votes, and `panel` the objective raters. The `held_out` users,
    `(users,)`, are a secret draw: they choose settings and calibrate, and teach nothing about any item but
    its trend. `support` and `likes`, `(learned,)`, are noised, and stand in for the true counts everywhere.
    `tables` has the bundle's `popularity` and `quality`, and `card` the model card's account of the data.
    Without times there is no `timeline` and there are no `trends`.
    """

    events: Events
    catalog: Catalog
    weights: Floats
    panel: Ints
    tables: Mapping[str, Table]
    card: Mapping[str, Any]
    timeline: Timeline | None
    trends: Trends | None
    held_out: Mask
    support: Floats
    likes: Floats
    secret: Secret

    @property
    def learned(self) -> int:
        return len(self.events.item_ids)


def leave_out(
    events: Events, forget: Collection[str] | None, progress: Progress = quiet
) -> tuple[Events, dict[str, Any]]:
    """The events without those who withdrew consent, and what the model card says of that."""
    if forget is None:
        return events, {}
    gone = set(forget)
    # The reader drops a `.0` only if every id in a file has it, so the list and the events may differ there.
    named = set(map(whole, gone))
    kept = events.of_users(np.array([whole(user) not in named for user in events.user_ids], bool))
    unmatched = {loosely(user): user for user in sorted(named.difference(map(whole, events.user_ids)))}
    if alike := [user for user in kept.user_ids if unmatched and loosely(user) in unmatched]:
        progress(
            f"Warning: {alike[0]!r} is NOT left out, as the list has {unmatched[loosely(alike[0])]!r}. "
            f"If they are one person, spell the id as the events do. Near matches: {len(alike):,}"
        )
    progress(
        f"Leaving out {len(events.user_ids) - len(kept.user_ids):,} of the {len(gone):,} users to forget"
    )
    # Even those who are already gone from the events may be in an earlier release.
    return kept.of_items(np.flatnonzero(kept.per_item())), {"forgotten": len(gone)}


def prepare(
    events: Events,
    catalog: Catalog | None = None,
    min_support: int = MIN_SUPPORT,
    helpfulness: Mapping[str, float] | None = None,
    progress: Progress = quiet,
    ring_defence: bool = True,
) -> Prepared:
    """`helpfulness` is a prior on quality. An item that `catalog` lacks is added only if it is learned.

    Raises InputError for a `min_support` under 1, and for a catalog or helpfulness of other items.
    """
    if min_support < 1:
        raise InputError(f"--min-support must be at least 1, not {min_support}")
    if min_support < MIN_SUPPORT:
        progress(
            f"Warning: with --min-support {min_support}, what the bundle learns of an item may describe "
            f"individuals. It is safer at {MIN_SUPPORT} or more"
        )
    # Rare items go before the raters are weighed, so that nothing at all follows from their events.
    supported = _supported(events, min_support, progress)
    weights: Floats = np.ones(len(events.user_ids))
    panel: Ints = np.empty(0, np.intp)
    card: dict[str, Any] = {**_head_counts(supported), "min_support": min_support}
    if len(supported):
        assessment = assess(supported, progress, ring_defence=ring_defence)
        weights, panel, stability = assessment.weight, assessment.panel, assessment.stability
        card["raters_sharing_a_vote"] = int(coarse(-(-int((weights < 1).sum()) // 10) * 10))
        card["panel_stability"] = stability and round(stability, 1)

    secret = Secret.of(supported, weights)
    held_out = _hold_out(supported, weights, secret.rng("held out"))
    voice = weights * ~held_out * voices(supported.per_user()) * (supported.per_user() > 0)
    order, raters = _learned_items(supported, weights, voice, min_support, secret)
    learned = supported.of_items(order)
    del supported  # with its log, two copies of the events
    whole = _ordered_catalog(learned, events, catalog, progress)
    likes = learned.per_item(voice[learned.user] * learned.liked)
    likes = np.maximum(noised(likes, secret.rng("likes")), 0.5) * likes.any()
    per_voice = coarse(weights[learned.user].sum() / max(voice[learned.user].sum(), 1))
    support = np.maximum(raters * per_voice, min_support)
    standing = _standing(
        _quality(learned, voice, raters, secret), support, whole, helpfulness or {}, progress
    )
    popularity = np.minimum(likes / max(coarse(voice.sum()), 1), 1)
    tables = {"popularity": Table.half(popularity), "quality": Table.quantized(standing)}
    card |= {"items": len(whole), "learned_items": len(order), "feedback": events.feedback.kind}
    timeline = Timeline.of(learned, weights)
    trends = count_trends(timeline) if timeline else None
    hidden = held_out & (learned.per_user() > 0), support, likes * per_voice, secret
    return Prepared(
        learned, whole, weights.astype(np.float32), panel, tables, card, timeline, trends, *hidden
    )


def head_counts(events: Events, min_support: int) -> dict[str, int]:
    """The noised numbers of contributors and of events that a bundle of these events has on its card."""
    return _head_counts(_supported(events, min_support, quiet))


def _supported(events: Events, min_support: int, progress: Progress) -> Events:
    """The events on items with enough raters, or none if too few people have any."""
    supported = events.of_items(np.flatnonzero(events.per_item() >= min_support))
    everyone, contributors = len(events.user_ids), int(np.count_nonzero(supported.per_user()))
    if contributors >= MIN_CONTRIBUTORS:
        return supported
    among = f" (of {everyone:,} users, the rest have no item with {min_support} raters)"
    progress(
        f"Only {contributors} contributors{among * (contributors < everyone)}. With fewer than "
        f"{MIN_CONTRIBUTORS}, anything learned would describe individuals, so nothing learned is published: "
        "the bundle ranks by tags alone"
        if everyone
        else "There are no events, so the bundle ranks by tags and the words of titles and descriptions"
    )
    return events.of_items(np.empty(0, np.intp))


def _head_counts(supported: Events) -> dict[str, int]:
    """The events' noise is as many people's as the contributors' is, at their root mean square length."""
    if not len(supported):
        return {"contributors": 0, "events": 0}
    lengths = supported.per_user()[supported.per_user() > 0].astype(float)
    draws = Secret.of_pairs(supported).rng("card").standard_normal(2) * count_noise(np.array(len(lengths)))
    people = max(round(len(lengths) + draws[0]), MIN_CONTRIBUTORS)
    events = round(len(supported) + draws[1] * np.sqrt((lengths**2).mean()))
    return {"contributors": people, "events": max(events, people)}


def _hold_out(events: Events, weights: Floats, rng: np.random.Generator) -> Mask:
    fit = np.flatnonzero((events.per_user() >= 2) & (weights >= 0.5))
    held_out = np.zeros(len(events.user_ids), bool)
    held_out[rng.permutation(fit)[: min(int(HELD_OUT * len(fit)), MOST_HELD_OUT)]] = True
    return held_out


def _learned_items(
    events: Events, votes: Floats, voice: Floats, min_support: int, secret: Secret
) -> tuple[Ints, Floats]:
    """The items to learn, most rated first, and their noised sums of `voice`.

    Each item's threshold is secret, so one that drops out of a release need not have lost a rater.
    """
    needed = min_support + secret.rng("thresholds").geometric(1 - ONE_MORE, len(events.item_ids)) - 1
    enough = np.flatnonzero(events.per_item(votes[events.user]) > needed - 1e-3)
    exact = events.per_item(voice[events.user])[enough]
    raters = exact + secret.rng("support").standard_normal(len(exact)) * count_noise(exact)
    order = np.argsort(-raters, kind="stable")
    return enough[order], np.maximum(raters[order], min_support)


def _quality(learned: Events, voice: Floats, raters: Floats, secret: Secret) -> Floats:
    """Each learned item's noised level, or zeros if the raters tell no item from another."""
    unrated = np.isnan(learned.rating) & learned.stars
    starred = learned.take(~unrated) if unrated.any() else learned
    # Even a user with no events here would change how the sums are rounded, and so the bundle's bytes.
    level = (debiased_level if learned.stars else interest_level)(
        starred.of_users(voice > 0), voice[voice > 0]
    )
    if not _standardized(level).any():
        return np.zeros(len(level))
    return noised_means(level, raters, QUALITY_PULL, secret.rng("quality"))


def _ordered_catalog(learned: Events, events: Events, catalog: Catalog | None, progress: Progress) -> Catalog:
    """The learned items, then the others by id, so that their order says nothing of their raters."""
    listed = set(catalog.ids) if catalog else set()
    if catalog and (missing := set(events.item_ids) - listed):
        if len(missing) == len(events.item_ids):
            raise InputError(
                "none of the events' items is in the items file: the events have ids such as "
                f"{min(missing)!r}, and the items such as {catalog.ids[0]!r}"
            )
        progress(
            f"Warning: {len(missing):,} items, such as {min(missing)!r}, are not in the items file. Those "
            "with too few raters to be learned are left out, since their ids would point to those raters"
        )
    ids = [*learned.item_ids, *sorted((listed or set(events.item_ids)).difference(learned.item_ids))]
    return catalog.select(ids) if catalog else Catalog.of_ids(ids)


def _standardized(values: Floats) -> Floats:
    if len(values) < 2 or values.std() < 1e-6:
        return np.zeros(len(values))
    standardized: Floats = (values - values.mean()) / values.std()
    return standardized


def _standing(
    quality: Floats,
    support: Floats,
    catalog: Catalog,
    helpfulness: Mapping[str, float],
    progress: Progress,
) -> Floats:
    """Each catalog item's quality in standard deviations. Helpfulness counts for some raters."""
    standing, raters = np.zeros(len(catalog)), np.zeros(len(catalog))
    standing[: len(quality)] = _standardized(quality)
    raters[: len(quality)] = support * standing.any()  # raters who tell no item from another say nothing
    if helpfulness:
        rows = np.flatnonzero([item_id in helpfulness for item_id in catalog.ids])
        if not len(rows):
            raise InputError(
                f"none of the helpfulness file's items, such as {min(helpfulness)!r}, is in the data"
            )
        progress(f"Taking the helpfulness of {len(rows):,} items as the prior on their quality")
        prior = _standardized(np.array([helpfulness[catalog.ids[row]] for row in rows.tolist()]))
        share = HELPFULNESS_RATERS / (HELPFULNESS_RATERS + raters[rows])
        standing[rows] += share * (prior - standing[rows])
    return np.clip(standing, -QUALITY_RANGE, QUALITY_RANGE)
