"""Whether a new bundle's pages are clearly worse than the live one's. It is only for privacy off.

The new bundle has learned from the test's events. So the test finds broken settings, and not overfitting.
"""

import math
from datetime import UTC, datetime

import numpy as np

from tacitrec import Bundle, Event, Ranker
from tacitrec_server.data.events import Events
from tacitrec_server.release.collapse import Check
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.contents import Contents

PAGE = 10
LEAST_USERS, MOST_USERS = 30, 500
SURE = 2.0  # standard errors, so that a bundle that is just good enough is refused once in 40 times
_DISCOUNTS = 1 / np.log2(np.arange(2, PAGE + 2))


def page_check(live: Contents, new: Contents, events: Events, share: float, now: datetime) -> Check:
    """It fails only if the new bundle's nDCG is under a share of the live one's beyond chance.

    Args:
        live: The bundle that devices have.
        new: The one that would replace it.
        events: Some users' later half is hidden, or a random half where there are no times.
        share: From 0 to 1.
        now: When the pages are asked for.
    """
    rng, cases = np.random.default_rng(0), []
    for user in rng.permutation(np.flatnonzero(events.per_user(events.liked) >= 2))[:MOST_USERS]:
        own = np.arange(*np.searchsorted(events.user, [user, user + 1]))
        own = rng.permutation(own[events.liked[own]])
        times = (
            np.zeros(len(own))
            if events.time is None
            else np.fmin(np.fmax(events.time[own], 0), now.timestamp())
        )
        liked = [
            Event(events.item_ids[events.item[own[n]]], "like", time=datetime.fromtimestamp(times[n], UTC))
            for n in np.argsort(times, kind="stable")
        ]
        cases.append((liked[: len(liked) // 2], {each.item_id for each in liked[len(liked) // 2 :]}))
    if len(cases) < LEAST_USERS:
        return Check("accuracy", None, "too few users to test on")
    before, after = (_gains(each, cases, now) for each in (live, new))
    margins = after - share * before
    passed = bool(margins.mean() + SURE * margins.std(ddof=1) / math.sqrt(len(cases)) >= 0)
    found = f"nDCG@{PAGE} {after.mean():.3f}, where the live bundle has {before.mean():.3f}"
    return Check("accuracy", passed, f"{found}, for {len(cases):,} users")


def _gains(contents: Contents, cases: list[tuple[list[Event], set[str]]], now: datetime) -> Floats:
    ranker, gains = Ranker(Bundle("", contents)), []
    for seed, (history, hidden) in enumerate(cases):
        hits = [item.item_id in hidden for item in ranker.recommend(history, PAGE, seed=seed, now=now)]
        gains.append(_DISCOUNTS[: len(hits)] @ hits / _DISCOUNTS[: len(hidden)].sum())
    return np.array(gains)
