"""Dividing events into what the server trains on, what a device holds, and what is hidden from both."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from tacitrec_server.data.events import Events, Log
from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Ints, Mask

MIN_CONTRIBUTORS = 50
MIN_TEST_USERS = 30  # with a hidden like. With fewer, the intervals cannot be trusted
MOST_VISITS = 3  # of one test user, so that the busiest few do not make the figure


@dataclass(frozen=True, eq=False)
class Case:
    """One occasion on which a device is asked for a page, at the time `now` if the split has times.

    `given` and `hidden` are places among the split's rows. A history of n events is the first n of `given`.
    """

    given: Ints
    hidden: Ints
    now: float | None = None


@dataclass(frozen=True, eq=False)
class Split:
    """`kind` is "user", "time" or "last". `training` numbers the items as `events` does.

    A user's cases stand together. `cut` is in seconds since 1970, in a split by time.
    """

    kind: str
    events: Events
    training: Events
    cases: Sequence[Case]
    cut: float | None = None

    @property
    def timed(self) -> bool:
        """Whether the hidden events come after the given ones."""
        return self.kind != "user"

    @property
    def rows(self) -> Events | Log:
        """What the cases point into: the log with its repeats, or one event for each user and item."""
        return self.events.log if self.timed else self.events

    @cached_property
    def liked(self) -> Mask:
        """Which of the rows are likes."""
        return self.rows.level >= self.events.feedback.like_level

    @cached_property
    def owner(self) -> Ints:
        """`(cases,)`: whose each case is, with the test users numbered from 0."""
        users = self.rows.user[[case.hidden[0] for case in self.cases]]
        return np.cumsum(np.diff(users, prepend=users[0]) != 0)

    @property
    def known(self) -> Events:
        """The events that say how much rated an item is, and how well."""
        return self.training if len(self.training) else self.events

    def fingerprint(self) -> str:
        """Equal for two splits that ask the same questions and expect the same answers."""
        ids, digest = self.events.item_ids, hashlib.sha256()
        for case in self.cases:
            for at in (case.given, case.hidden):
                digest.update(repr([ids[item] for item in self.rows.item[at].tolist()]).encode())
                digest.update(self.liked[at].tobytes())
        return digest.hexdigest()[:16]


def halve(events: Events, users: Ints, rng: np.random.Generator) -> list[Case]:
    """Deal each user's events into two random halves. The odd one out is hidden."""
    starts, ends = np.searchsorted(events.user, [users, users + 1])
    dealt = [rng.permutation(np.arange(start, end)) for start, end in zip(starts, ends, strict=True)]
    return [Case(own[: len(own) // 2], own[len(own) // 2 :]) for own in dealt]


def marked(count: int, chosen: Ints) -> Mask:
    """`(count,)`, true at the places `chosen`."""
    mask = np.zeros(count, bool)
    mask[chosen] = True
    return mask


def by_user(events: Events, share: float, most: int, rng: np.random.Generator, trains: bool = True) -> Split:
    """Test users are new to the model. Without `trains`, nobody is kept for training.

    Raises `InputError` if there are too few users.
    """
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
    return Split("user", events, training, cases)


def by_time(events: Events, share: float, most: int, rng: np.random.Generator, cut: float | None) -> Split:
    """Train on the rows before `cut`, or before the latest `share` of them, and test on visits after it.

    The rows are cut before any are merged, or a rebuy would take the first purchase into the future with it.
    Raises `InputError` without times, or with too few users on either side.
    """
    visits = _Visits(events)
    cut = float(np.quantile(visits.time, 1 - share, method="higher")) if cut is None else cut
    tested = (visits.time[visits.start] >= cut) & (visits.earlier > 0)
    where = f"With the cut at {moment(cut):%Y-%m-%d %H:%M} UTC, which --since or --test-share moves,"
    return visits.split("time", visits.time < cut, tested, most, rng, where, cut)


def by_last_visit(events: Events, most: int, rng: np.random.Generator, validation: bool = False) -> Split:
    """The papers' leave-last-out: everyone with three visits or more keeps their last two from training.

    The last is hidden, or for `validation` the one before. Raises `InputError` as `by_time` does.
    """
    visits = _Visits(events)
    held_out = (visits.later < 2) & (visits.earlier + visits.later >= 2)
    tested = held_out & (visits.later == int(validation))
    where = "A test user needs three visits, and"
    return visits.split("last", ~held_out[visits.of_row], tested, most, rng, where)


class _Visits:
    """A visit is one user's rows at one time. A row with no time could be in any, so it takes no part."""

    def __init__(self, events: Events) -> None:
        if events.log.time is None or (undated := np.isnan(events.log.time)).all():
            raise InputError("this split needs times, and the events have none. Pass --column time=HEADER")
        self.events = events.of_rows(~undated) if undated.any() else events
        log = self.events.log
        assert log.time is not None
        opens = np.append(True, (np.diff(log.user) != 0) | (np.diff(log.time) != 0))
        self.time, self.of_row = log.time, np.cumsum(opens) - 1  # (rows,)
        self.start = np.flatnonzero(opens)  # this and the rest are (visits,)
        self.end, self.user = np.append(self.start[1:], len(log)), log.user[self.start]
        self.earlier = np.arange(len(self.user)) - np.searchsorted(self.user, self.user)
        self.later = np.bincount(self.user)[self.user] - self.earlier - 1

    def split(
        self,
        kind: str,
        trained: Mask,
        tested: Mask,
        most: int,
        rng: np.random.Generator,
        where: str,
        cut: float | None = None,
    ) -> Split:
        """Train on the rows `trained`, and ask `most` users before a few of their `tested` visits."""
        past = self.events.of_rows(trained)
        training, candidates = past.of_users(past.per_user() > 0), np.flatnonzero(tested)
        liked, cases, judged = self.events.log.level >= self.events.feedback.like_level, [], 0
        owners = self.user[candidates]
        for user in rng.permutation(np.unique(owners))[:most]:
            own = candidates[slice(*np.searchsorted(owners, [user, user + 1]))]
            chosen = [self._case(visit, rng) for visit in np.sort(rng.permutation(own)[:MOST_VISITS])]
            judged += any(liked[case.hidden].any() for case in chosen)
            cases += chosen
        if len(training.user_ids) < MIN_CONTRIBUTORS or judged < MIN_TEST_USERS:
            raise InputError(
                f"too little data for --split {kind}: it takes {MIN_CONTRIBUTORS} users to train on and "
                f"{MIN_TEST_USERS} who come back and like something in the test. "
                f"{where} there are {len(training.user_ids):,} and {judged:,}"
            )
        return Split(kind, self.events, training, cases, cut)

    def _case(self, visit: int, rng: np.random.Generator) -> Case:
        start = self.start[visit]
        given = rng.permutation(np.arange(self.start[visit - self.earlier[visit]], start))  # to break ties
        latest_first = given[np.argsort(-self.time[given], kind="stable")]
        return Case(latest_first, np.arange(start, self.end[visit]), float(self.time[start]))


def moment(seconds: float) -> datetime:
    """Seconds since 1970 as a time in UTC."""
    return datetime.fromtimestamp(seconds, UTC)
