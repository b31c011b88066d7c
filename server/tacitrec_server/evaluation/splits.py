"""Dividing events into what the server trains on, what a device holds, and what is hidden from both."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from tacitrec_server.contributors import MIN_CONTRIBUTORS
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Ints, Mask

MIN_TEST_USERS = 30  # with a hidden like. With fewer, the intervals cannot be trusted


@dataclass(frozen=True, eq=False)
class Case:
    """One user's events, as places in an `Events`. A history of n events is the first n of `given`."""

    given: Ints
    hidden: Ints


@dataclass(frozen=True, eq=False)
class Split:
    """`training` numbers the items as `events` does. `cut` is in seconds since 1970, in a split by time."""

    events: Events
    training: Events
    cases: Sequence[Case]
    cut: float | None = None

    @property
    def known(self) -> Events:
        """The events that say how much rated an item is, and how well."""
        return self.training if len(self.training) else self.events

    def fingerprint(self) -> str:
        """Equal for two splits that ask the same questions and expect the same answers."""
        events, liked, digest = self.events, self.events.liked, hashlib.sha256()
        for case in self.cases:
            for at in (case.given, case.hidden):
                digest.update(repr([events.item_ids[item] for item in events.item[at].tolist()]).encode())
                digest.update(liked[at].tobytes())
        return digest.hexdigest()[:16]


def halve(events: Events, users: Ints, rng: np.random.Generator) -> list[Case]:
    """Deal each user's events into two random halves. The odd one out is hidden."""
    dealt = [rng.permutation(own) for own in places(events, users)]
    return [Case(own[: len(own) // 2], own[len(own) // 2 :]) for own in dealt]


def places(events: Events, users: Ints) -> list[Ints]:
    """Where each of these users' events are."""
    starts, ends = np.searchsorted(events.user, [users, users + 1])
    return [np.arange(start, end) for start, end in zip(starts, ends, strict=True)]


def marked(count: int, chosen: Ints) -> Mask:
    """`(count,)`, true at the places `chosen`."""
    mask = np.zeros(count, bool)
    mask[chosen] = True
    return mask


def by_user(events: Events, share: float, most: int, rng: np.random.Generator, trains: bool = True) -> Split:
    """Test users are strangers to the model. Without `trains`, nobody is kept for training."""
    users, liked = len(events.user_ids), events.liked
    needed = MIN_CONTRIBUTORS * trains
    candidates = rng.permutation(np.flatnonzero(events.per_user() >= 2))[: max(users - needed, 0)][:most]
    cases = halve(events, candidates, rng)
    judged = np.cumsum([liked[case.hidden].any() for case in cases])
    if not len(cases) or judged[-1] < MIN_TEST_USERS:
        parts = f", {needed} to train on and {MIN_TEST_USERS} to test on" if trains else ""
        raise InputError(
            f"too little data to evaluate: it takes at least {needed + MIN_TEST_USERS} users{parts}. "
            "A test user needs two events or more, with a like in the half that is hidden. "
            f"There are {users:,} users, which leaves {judged[-1] if cases else 0} to test on"
            + (f" among the {most:,} that --max-users allows" if len(cases) == most else "")
        )
    if trains:
        cases = cases[: max(round(share * users), int(np.searchsorted(judged, MIN_TEST_USERS)) + 1)]
    training = events.of_users(~marked(users, candidates[: len(cases)]) & trains)
    return Split(events, training, cases)


def by_time(events: Events, share: float, most: int, rng: np.random.Generator, cut: float | None) -> Split:
    """Train on the past and test on the future: from `cut`, or else the latest `share` of the events.

    An event with no time could be either, so it takes no part.
    """
    if events.time is None:
        raise InputError("a split by time needs times, and the events have none. Pass --column time=HEADER")
    times = events.time
    cut = float(np.nanquantile(times, 1 - share, method="higher")) if cut is None else cut
    before, after = times < cut, times >= cut
    past = events.take(before)
    training = past.of_users(past.per_user() > 0)
    cases = []
    for own in places(events, rng.permutation(np.unique(events.user[after]))[:most]):
        given = rng.permutation(own[before[own]])  # so that equal times are in no order of ids
        cases.append(Case(given[np.argsort(-times[given], kind="stable")], own[after[own]]))
    liked = events.liked
    judged = sum(bool(liked[case.hidden].any()) for case in cases)
    if len(training.user_ids) < MIN_CONTRIBUTORS or judged < MIN_TEST_USERS:
        raise InputError(
            f"too little data to evaluate by time: it takes {MIN_CONTRIBUTORS} users before the cut and "
            f"{MIN_TEST_USERS} test users with a like after it. With the cut at {moment(cut):%Y-%m-%d %H:%M} "
            f"UTC there are {len(training.user_ids):,} and {judged:,}. Move it with --since or --test-share"
        )
    return Split(events, training, cases, cut)


def moment(seconds: float) -> datetime:
    """Seconds since 1970 as a time in UTC."""
    return datetime.fromtimestamp(seconds, UTC)
