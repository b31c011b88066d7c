"""The contributor promise: who counts, which items may be learned from, and what is said of the rest.

Whatever builds a bundle starts from `prepare`, and sees no event on an item with too few raters.
"""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.quality.assess import assess
from tacitrec_server.terminal import Progress, quiet
from tacitrec_server.trends import Timeline, count_trends
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import Trends

MIN_SUPPORT = 5
MIN_CONTRIBUTORS = 50
HELPFULNESS_RATERS = 20  # the ratings that a helpfulness prior is worth
QUALITY_RANGE = 4.0  # standard deviations to each side


@dataclass(frozen=True, eq=False)
class Prepared:
    """`events` holds only the learned items, which are the first rows of `catalog`, most rated first.

    `weights`, `(users,)`, are the raters' votes, and `panel` the objective raters. `tables` has the bundle's
    `popularity` and `quality`, and `card` the model card's account of the data. Without times there is no
    `timeline` and there are no `trends`.
    """

    events: Events
    catalog: Catalog
    weights: Floats
    panel: Ints
    tables: Mapping[str, Table]
    card: Mapping[str, Any]
    timeline: Timeline | None
    trends: Trends | None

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
    kept = events.of_users(np.array([user not in gone for user in events.user_ids], bool))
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
    """An item with events but no catalog row is added to the catalog. `helpfulness` is a prior on quality."""
    if min_support < 1:
        raise InputError(f"--min-support must be at least 1, not {min_support}")
    if min_support < MIN_SUPPORT:
        progress(
            f"Warning: with --min-support {min_support}, what the bundle learns of an item may describe "
            f"individuals. It is safer at {MIN_SUPPORT} or more"
        )
    everyone = len(events.user_ids)
    contributors = int(np.count_nonzero(events.per_user((events.per_item() >= min_support)[events.item])))
    if contributors < MIN_CONTRIBUTORS:
        among = f" (of {everyone:,} users, the rest have no item with {min_support} raters)" * (
            contributors < everyone
        )
        progress(
            f"Only {contributors} contributors{among}. With fewer than {MIN_CONTRIBUTORS}, anything learned "
            "would describe individuals, so nothing learned is published: the bundle ranks by tags alone"
            if everyone
            else "There are no events, so the bundle ranks by tags and the words of titles and descriptions"
        )
        min_support = everyone + 1
    # Rare items go before the raters are weighed, so that nothing at all follows from their events.
    supported = events.of_items(np.flatnonzero(events.per_item() >= min_support))
    weights: Floats = np.ones(everyone)
    panel: Ints = np.empty(0, np.intp)
    quality: Floats = np.empty(0)
    card: dict[str, Any] = {
        "contributors": contributors,
        "events": len(supported),
        "min_support": min_support,
    }
    if len(supported):
        assessment = assess(supported, progress, ring_defence=ring_defence)
        weights, panel, quality = assessment.weight, assessment.panel, assessment.quality
        card |= {"raters_sharing_a_vote": int((weights < 1).sum()), "panel_stability": assessment.stability}

    support = supported.per_item(weights[supported.user])
    order = np.argsort(-support, kind="stable")[: int((support > min_support - 1e-3).sum())]
    learned = supported.of_items(order)
    whole = _ordered_catalog(learned, events, catalog, progress)
    popularity = _blurred_likes(learned, weights) / weights.sum()
    standing = _standing(quality[order], support[order], whole, helpfulness or {}, progress)
    tables = {"popularity": Table.half(np.minimum(popularity, 1)), "quality": Table.quantized(standing)}
    card |= {"items": len(whole), "learned_items": len(order), "feedback": events.feedback.kind}
    timeline = Timeline.of(learned, weights)
    trends = count_trends(timeline) if timeline else None
    return Prepared(learned, whole, weights.astype(np.float32), panel, tables, card, timeline, trends)


def _blurred_likes(learned: Events, weights: Floats) -> Floats:
    """Each item's likes, with noise, since exact counts from two releases would spell out who came or went.

    The noise is seeded by the events themselves: the same data repeats it, and any other draws it afresh.
    """
    likes = learned.per_item(weights[learned.user] * learned.liked)
    if not likes.any():
        return likes
    seed = hashlib.sha256(learned.item.tobytes() + learned.level.tobytes()).digest()
    noise = np.random.default_rng(int.from_bytes(seed)).standard_normal(len(likes))
    blurred: Floats = np.maximum(likes + noise * (2 + np.sqrt(likes) / 2), 0.5)
    return blurred


def _ordered_catalog(learned: Events, events: Events, catalog: Catalog | None, progress: Progress) -> Catalog:
    """The learned items, then the others by id, so that their order says nothing of their raters."""
    listed = set(catalog.ids) if catalog else set()
    if catalog and (missing := set(events.item_ids) - listed):
        if len(missing) == len(events.item_ids):
            raise InputError(
                "none of the events' items is in the items file: the events have ids such as "
                f"{min(missing)!r}, and the items such as {catalog.ids[0]!r}"
            )
        progress(f"Warning: {len(missing):,} items, such as {min(missing)!r}, are not in the items file")
    ids = [*learned.item_ids, *sorted(listed.union(events.item_ids).difference(learned.item_ids))]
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
