"""Reading what one person had out of two releases, one with them and one without.

The attacker holds only the bundles. For each thing that they say of an item, the figure is how well its
change tells the person's items from others that are about as popular. The best of many such figures is over
0.5 by luck, so the same is worked out for people who stayed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from tacitrec_server.audit.shadows import Shadow
from tacitrec_server.data.events import Events
from tacitrec_shared.arrays import Floats, Ints

ACTIVITY = 0.95  # the leaver has more items than this share of the members, so that there is much to find
STAYERS = 40
BANDS = 12  # of items, by their raters


@dataclass(frozen=True)
class Departure:
    """`auc` is for the leaver. For people who stayed, `chance` is its median and `high` its 95th centile."""

    auc: float
    chance: float
    high: float


def choose_leaver(events: Events, members: Ints) -> tuple[int, Ints]:
    """An active member, and the others who are nearest in their number of items."""
    counts = events.per_user()[members]
    nearest = members[np.argsort(np.abs(counts - np.quantile(counts, ACTIVITY)), kind="stable")]
    return int(nearest[0]), nearest[1 : 1 + STAYERS]


def attack(
    before: Shadow, after: Shadow, events: Events, raters: Floats, leaver: int, stayers: Ints
) -> tuple[Departure | None, dict[str, Departure | None]]:
    """By the most telling output, and by each. `raters`, `(items,)`, counts those who are in `before`."""
    items = np.flatnonzero(before.popularity[: len(raters)] + after.popularity[: len(raters)])
    bands = np.array_split(items[np.argsort(raters[items], kind="stable")], BANDS)
    had = events.matrix(np.ones(len(events)))[np.append(leaver, stayers)].toarray()
    if not any(0 < had[0, band].sum() < len(band) for band in bands):
        return None, {}
    old, new = ({"popularity": each.popularity[:, None], **each.readings} for each in (before, after))
    areas = {}
    for name in (name for name in old if name in new and old[name].shape == new[name].shape):
        change = new[name] - old[name]
        areas[name] = _told_apart(np.hstack([change, np.abs(change)]), had, bands)
    overall = _summary(np.max(list(areas.values()), axis=0))
    return overall, {name: _summary(each) for name, each in areas.items()}


def _told_apart(changes: Floats, had: Floats, bands: Sequence[Ints]) -> Floats:
    """`(people,)`: the best AUC of any column of `changes`, either way round, over pairs within a band."""
    lead, pairs = np.zeros((len(had), changes.shape[1])), np.zeros(len(had))
    for band in bands:
        own = had[:, band].sum(axis=1)
        lead += had[:, band] @ (rankdata(changes[band], axis=0) - (len(band) + 1) / 2)  # Mann and Whitney's U
        pairs += own * (len(band) - own)
    return np.asarray(0.5 + np.abs(lead).max(axis=1) / np.maximum(pairs, 1))


def _summary(areas: Floats) -> Departure:
    return Departure(float(areas[0]), *np.quantile(areas[1:], [0.5, 0.95]).tolist())
