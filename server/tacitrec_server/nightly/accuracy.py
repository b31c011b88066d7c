"""Whether a new bundle's pages are clearly worse than the live one's.

The live bundle has usually learned from the test users, which would flatter it. So the test is on what they
did after its log ended, and the new bundle is trained without those same events.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from tacitrec import Bundle, Ranker
from tacitrec_server.contributors import MIN_CONTRIBUTORS
from tacitrec_server.data.events import Events
from tacitrec_server.evaluation.devices import BEFORE_ANY_EXPIRY, history
from tacitrec_server.evaluation.estimates import mean
from tacitrec_server.evaluation.metrics import ndcg
from tacitrec_server.evaluation.splits import MIN_TEST_USERS, Case, halve, moment
from tacitrec_server.release.collapse import Check
from tacitrec_shared.arrays import Floats, Ints, Mask

PAGE = 10
TEST_USERS = (50, 1000)  # as many as are wanted at the least, and at the most
TEST_SHARE = 0.25  # of the users with new events, past that least
SPARE = 0.05  # the share of the log's rows that a published bundle may go without, until the next one
RISK = 0.05  # two-sided, so a bundle that is just good enough is refused once in 40 times


@dataclass(frozen=True, eq=False)
class Test:
    """`cases` that have a time point into the log, and others into the events.

    `held_out`, `(rows,)`, marks the rows of the log that the bundle under test must not learn from.
    """

    events: Events
    cases: Sequence[Case]
    held_out: "Mask | None" = None

    @property
    def training(self) -> Events:
        """What the bundle under test may learn from."""
        if self.held_out is None:
            return self.events
        kept = self.events.of_rows(~self.held_out)
        return kept.of_users(kept.per_user() > 0)

    @property
    def is_slight(self) -> bool:
        """Whether so little is held out that the tested bundle can be the published one."""
        return self.held_out is None or bool(self.held_out.mean() <= SPARE)

    def gains(self, bundle: Bundle) -> Floats:
        """`(cases,)`: the nDCG of the default page of a device that holds the given events."""
        events, ranker = self.events, Ranker(bundle)
        log = None if self.cases[0].now is None else events.log
        rows, hits, likes = log or events, np.zeros((len(self.cases), PAGE), bool), []
        for seed, case in enumerate(self.cases):
            liked = case.hidden[rows.level[case.hidden] >= events.feedback.like_level]
            wanted = {events.item_ids[item] for item in rows.item[liked].tolist()}
            now = BEFORE_ANY_EXPIRY if case.now is None else moment(case.now)
            page = ranker.recommend(history(events, case.given, log), PAGE, seed=seed, now=now)
            hits[seed, : len(page)] = [item.item_id in wanted for item in page]
            likes.append(len(wanted))
        return ndcg(hits, np.array(likes))


def draw_test(events: Events, after: float, now: float, rng: np.random.Generator) -> Test | None:
    """On the rows dated from `after` to `now`, if enough users have some. Else on events that the new bundle
    learns from, which does not flatter the live one. None if too few users have a like to hide."""
    if test := _on_new_rows(events, after, now, rng):
        return test
    # In order where there is one: on random halves, equally good models of a timed log differ by a fifth.
    users = _with_likes(events, -math.inf, now, rng)
    cases = [case for case, _ in islice(_later_visits(events, users, -math.inf, now), TEST_USERS[1])]
    if len(cases) < MIN_TEST_USERS:
        users, liked = rng.permutation(np.flatnonzero(events.per_user() >= 2))[: TEST_USERS[1]], events.liked
        cases = [case for case in halve(events, users, rng) if liked[case.hidden].any()]
    return Test(events, cases) if len(cases) >= MIN_TEST_USERS else None


def _on_new_rows(events: Events, after: float, now: float, rng: np.random.Generator) -> Test | None:
    users = _with_likes(events, after, now, rng)
    wanted = int(np.clip(TEST_SHARE * len(users), *TEST_USERS))
    held_out, spare = np.zeros(len(events.log), bool), SPARE * len(events.log)
    cases: list[Case] = []
    for case, later in _later_visits(events, users, after, now):
        spare -= len(later)
        if len(cases) == wanted or (spare < 0 and len(cases) >= TEST_USERS[0]):
            break
        held_out[later] = True
        cases.append(case)
    # With barely enough contributors, a bundle without these rows might learn nothing at all.
    enough = len(cases) >= MIN_TEST_USERS and len(events.user_ids) >= len(cases) + 2 * MIN_CONTRIBUTORS
    return Test(events, cases, held_out) if enough else None


def _with_likes(events: Events, after: float, now: float, rng: np.random.Generator) -> Ints:
    """The users who have a like dated from `after` to `now`, in random order."""
    log = events.log
    if log.time is None:
        return np.empty(0, np.intp)
    new = (log.time > after) & (log.time <= now)
    return rng.permutation(np.unique(log.user[new & (log.level >= events.feedback.like_level)]))


def _later_visits(events: Events, users: Ints, after: float, now: float) -> Iterator[tuple[Case, Ints]]:
    """A case that hides the later half of a user's visits from `after` to `now`, and their rows from then."""
    log = events.log
    for user in users:
        assert log.time is not None
        own = np.arange(*np.searchsorted(log.user, np.array([user, user + 1], log.user.dtype)))
        time = log.time[own]
        new = (time > after) & (time <= now)
        visits = np.unique(time[new])
        start = float(visits[len(visits) // 2])
        later = time >= start
        case = Case(own[~later], own[later & new], start)
        if len(case.given) and (log.level[case.hidden] >= events.feedback.like_level).any():
            yield case, own[later]


def page_check(live: Sequence[float], new: Sequence[float], unseen: bool, share: float) -> Check:
    """From each test user's gains. It fails only if `new` is under `share` of `live` beyond chance."""
    passed = mean(np.array(new) - share * np.array(live), RISK).high >= 0
    how = "events that neither learned from" if unseen else "events that the new one learned from"
    figures = f"nDCG@{PAGE} {np.mean(new):.3f}, where the live bundle has {np.mean(live):.3f}"
    return Check("accuracy", passed, f"{figures}, for {len(new):,} users, on {how}")


def own_check(live: Mapping[str, Any], new: Mapping[str, Any], share: float) -> Check | None:
    """From the cards of two bundles with the same scorer, or None if either has no such figure.

    A scrambled log spoils any test that is drawn from it, for both bundles alike. This one still falls.
    """
    figures = [card.get(name) for card in (live, new) for name in ("held_out_ndcg", "held_out_users")]
    numbers = [float(each) for each in figures if isinstance(each, int | float)]
    if len(numbers) < 4:
        return None
    before, users_before, after, users_after = numbers
    if min(users_before, users_after) < 1 or not (0 <= before <= 1 and 0 <= after <= 1):
        return None
    # No values from 0 to 1 with the mean m have a variance over m (1 - m).
    variance = share**2 * before * (1 - before) / users_before + after * (1 - after) / users_after
    passed = after + 2 * math.sqrt(variance) >= share * before
    found = f"nDCG {after:g} for its own held-out users, where the live bundle had {before:g} for its own"
    return Check("accuracy", passed, found)
