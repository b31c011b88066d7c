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

MIN_TRAINING_USERS = 50
MIN_TEST_USERS = 30  # With fewer who have a hidden like, the intervals cannot be trusted.
MOST_VISITS = 3  # So many visits of a user are tested, so that the busiest few do not make the figure.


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
    """`kind` is "user", "time" or "last", and `told` explains it. A user's cases stand together."""

    kind: str
    told: str
    events: Events
    training: Events
    cases: Sequence[Case]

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
        """Whose each case is, with the test users numbered from 0."""
        users = self.rows.user[[case.hidden[0] for case in self.cases]]
        return np.cumsum(np.diff(users, prepend=users[0]) != 0)

    @cached_property
    def likes(self) -> dict[str, list[Ints]]:
        """The items of each case's hidden likes: "every" one, the "new", and those had "again"."""
        every = [np.unique(self.rows.item[case.hidden[self.liked[case.hidden]]]) for case in self.cases]
        new = [
            np.setdiff1d(items, self.rows.item[c.given]) for items, c in zip(every, self.cases, strict=True)
        ]
        return {"every": every, "new": new, "again": list(map(np.setdiff1d, every, new))}

    @property
    def repeat_share(self) -> float:
        """The share of the hidden likes that are already in the history."""
        return sum(map(len, self.likes["again"])) / sum(map(len, self.likes["every"]))

    @property
    def known(self) -> Events:
        """The events that count each item's raters."""
        return self.training if len(self.training) else self.events

    def fingerprint(self) -> str:
        """It is equal for two splits that ask the same questions and expect the same answers."""
        ids, digest = self.events.item_ids, hashlib.sha256()
        for at in (at for case in self.cases for at in (case.given, case.hidden)):
            digest.update(repr([ids[item] for item in self.rows.item[at].tolist()]).encode())
            digest.update(self.liked[at].tobytes())
        return digest.hexdigest()[:16]


def halve(events: Events, users: Ints, rng: np.random.Generator) -> list[Case]:
    """Deal each user's events into two random halves. The odd one out is hidden."""
    starts, ends = np.searchsorted(events.user, [users, users + 1])
    dealt = [rng.permutation(np.arange(start, end)) for start, end in zip(starts, ends, strict=True)]
    return [Case(own[: len(own) // 2], own[len(own) // 2 :]) for own in dealt]


def only(events: Events, users: Ints) -> Events:
    """The events of these users."""
    return events.of_users(np.isin(np.arange(len(events.user_ids)), users))


def by_user(events: Events, share: float, most: int, rng: np.random.Generator, trains: bool = True) -> Split:
    """Test users are new to the model. Without `trains`, nobody trains. Raises InputError for too few."""
    users, liked, needed = len(events.user_ids), events.liked, MIN_TRAINING_USERS * trains
    candidates = rng.permutation(np.flatnonzero(events.per_user() >= 2))[: max(users - needed, 0)][:most]
    cases = halve(events, candidates, rng)
    judged = np.cumsum([0, *(liked[case.hidden].any() for case in cases)])
    if judged[-1] < MIN_TEST_USERS:
        raise InputError(
            f"too little data to evaluate: it takes {needed} users to train on and {MIN_TEST_USERS} to test "
            "on, each with a like in the half of their events that is hidden. "
            f"There are {users:,} users, which leaves {judged[-1]} to test on within --max-users"
        )
    if trains:
        cases = cases[: max(round(share * users), int(np.searchsorted(judged, MIN_TEST_USERS)))]
    training = events.of_users(~np.isin(np.arange(users), candidates[: len(cases)]) & trains)
    told = "Split by user: each test user's device holds a random half of their events."
    return Split("user", told, events, training, cases)


def by_time(events: Events, share: float, most: int, rng: np.random.Generator, cut: float | None) -> Split:
    """Train on the rows before `cut`, or before the latest `share` of them, and test on visits after it.

    The rows are cut before any are merged, or a rebuy would take the first purchase into the future with it.
    Raises InputError without times, or with too few users on either side.
    """
    visits = _Visits(events)
    cut = float(np.quantile(visits.time, 1 - share, method="higher")) if cut is None else cut
    told = (
        f"Split by time: training ends at {moment(cut):%Y-%m-%d %H:%M} UTC, which --since or --test-share "
        f"moves. A device is asked before up to {MOST_VISITS} later visits, with all that came before."
    )
    tested = (visits.time[visits.start] >= cut) & (visits.earlier > 0)
    return visits.split("time", told, visits.time < cut, tested, most, rng)


def by_last_visit(events: Events, most: int, rng: np.random.Generator, validation: bool = False) -> Split:
    """The papers' leave-last-out, which hides the last visit, or for `validation` the one before."""
    visits = _Visits(events)
    held_out = (visits.later < 2) & (visits.earlier + visits.later >= 2)
    told = (
        "Leave-last-out: everyone with three visits keeps their last two from training, and a device is "
        "asked before the last. Training sees other users' futures, so this suits papers, not live use."
    )
    tested = held_out & (visits.later == validation)
    return visits.split("last", told, ~held_out[visits.of_row], tested, most, rng)


class _Visits:
    """A visit is one user's rows at one time. A row with no time could be in any, so it takes no part."""

    def __init__(self, events: Events) -> None:
        if events.log.time is None or (undated := np.isnan(events.log.time)).all():
            raise InputError("this split needs times, and the events have none. Pass --column time=HEADER")
        self.events, self.undated = events.of_rows(~undated) if undated.any() else events, undated.sum()
        log = self.events.log
        assert log.time is not None
        opens = np.append(True, (np.diff(log.user) != 0) | (np.diff(log.time) != 0))
        self.time, self.of_row = log.time, np.cumsum(opens) - 1  # These are (rows,), and the rest (visits,).
        self.start = np.flatnonzero(opens)
        self.end, self.user = np.append(self.start[1:], len(log)), log.user[self.start]
        self.earlier = np.arange(len(self.user)) - np.searchsorted(self.user, self.user)
        self.later = np.bincount(self.user)[self.user] - self.earlier - 1

    def split(
        self, kind: str, told: str, trained: Mask, tested: Mask, most: int, rng: np.random.Generator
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
        if len(training.user_ids) < MIN_TRAINING_USERS or judged < MIN_TEST_USERS:
            raise InputError(
                f"too little data for --split {kind}: it takes {MIN_TRAINING_USERS} users to train on and "
                f"{MIN_TEST_USERS} who come back and like something in the test, and there are "
                f"{len(training.user_ids):,} and {judged:,}. {told}"
            )
        told += f" {self.undated:,} events have no time, and take no part." * bool(self.undated)
        return Split(kind, told, self.events, training, cases)

    def _case(self, visit: int, rng: np.random.Generator) -> Case:
        start = self.start[visit]
        shuffled = rng.permutation(np.arange(self.start[visit - self.earlier[visit]], start))
        latest_first = shuffled[np.argsort(-self.time[shuffled], kind="stable")]
        return Case(latest_first, np.arange(start, self.end[visit]), float(self.time[start]))


def moment(seconds: float) -> datetime:
    """Seconds since 1970 as a time in UTC."""
    return datetime.fromtimestamp(seconds, UTC)
