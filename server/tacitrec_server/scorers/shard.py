"""One worker's users, and MetaCF's way of drawing examples from them (Fukuma, 2021, chapter 5)."""

from dataclasses import dataclass, fields
from pathlib import Path

import duckdb
import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.scorers.recency import fade

FIRST_EVENTS = 4  # about the most that a newcomer has


@dataclass(frozen=True, eq=False)
class Shard:
    """User u's events are `starts[u]:starts[u + 1]` of `item`, `level`, `weight`, `disliked` and `time`.

    `disliked` marks an action that says so, as against a poor rating. `vote` and `held_out` are `(users,)`.
    """

    starts: Ints
    item: Ints
    level: Floats
    weight: Floats
    disliked: Mask
    time: "Floats | None"
    vote: Floats
    held_out: Mask

    @classmethod
    def of(cls, events: Events, votes: Floats, held_out: Mask, in_order: bool) -> "Shard":
        """Users with no events are left out. `in_order` takes every row of the log, by time."""
        rows = events.log if in_order else events
        counts, time = np.bincount(rows.user, minlength=len(votes)), rows.time
        starts, active = np.concatenate([[0], np.cumsum(counts[counts > 0])]), counts > 0
        if in_order and time is not None:  # an undated row joins its user's first visit
            earliest = np.nan_to_num(np.fmin.reduceat(time, starts[:-1]))
            time = np.where(np.isnan(time), np.repeat(earliest, counts[active]), time)
        disliked = np.isnan(rows.rating) & (rows.level == 0)
        return cls(
            starts, rows.item, rows.level, rows.weight, disliked, time, votes[active], held_out[active]
        )

    def distinct(self) -> "Shard":
        """Only the last row of each user and item."""
        owner, _ = spans(self.starts[:-1], self.starts[1:])
        at = np.sort(len(owner) - 1 - np.unique((owner * 2**31 + self.item)[::-1], return_index=True)[1])
        columns = self.item[at], self.level[at], self.weight[at], self.disliked[at], None
        return Shard(np.searchsorted(at, self.starts), *columns, self.vote, self.held_out)

    def write(self, path: Path) -> None:
        counts = np.diff(self.starts)
        columns = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        columns |= {name: np.repeat(columns[name], counts) for name in ("vote", "held_out")}
        columns["user"] = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        with duckdb.connect() as database:
            database.register("shard", {name: each for name, each in columns.items() if each is not None})
            database.table("shard").write_parquet(str(path))

    @classmethod
    def read(cls, path: Path) -> "Shard":
        with duckdb.connect() as database:
            read = database.read_parquet(str(path)).fetchnumpy()
        columns = {
            name: np.asarray(np.ma.filled(each, np.nan) if name == "time" else each)
            for name, each in read.items()
        }
        starts = np.concatenate([[0], np.cumsum(np.bincount(columns.pop("user")))])
        columns |= {name: columns[name][starts[:-1]] for name in ("vote", "held_out")}
        return cls(starts, time=columns.pop("time", None), **columns)

    def users(self, held_out: bool) -> Ints:
        return np.flatnonzero(self.held_out == held_out)


@dataclass(frozen=True, eq=False)
class Examples:
    """Some users' events, split into a history and what is hidden. Each array but `share` is `(events,)`.

    `owner` numbers the users from 0, in order, and `at` is each event's place in the shard. `weight` is faded
    by age where the split is by time. `share`, `(users,)`, is how much of each row was meant to be kept.
    """

    owner: Ints
    at: Ints
    kept: Mask
    weight: Floats
    share: Floats


def spans(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """The ranges laid end to end: for each place, which range it is in, and the place."""
    lengths = stops - starts
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (stops - np.cumsum(lengths))[owner]


def kept_shares(counts: Ints, rng: np.random.Generator, newcomers: float) -> Floats:
    """How much of each user's row to keep: a uniform share, as in MetaCF, or for `newcomers` a few events.

    With MetaCF alone an empty history would nearly always be that of someone with one or two events, and a
    handful of such accounts would choose every new device's first page.
    """
    most = np.where(rng.random(len(counts)) < newcomers, np.minimum(FIRST_EVENTS / counts, 1), 1)
    return most * rng.uniform(0, 0.99, len(counts))


def draw(
    shard: Shard, users: Ints, share: Floats, by_time: Mask, half_life_days: float, rng: np.random.Generator
) -> Examples:
    """Keep each event of a user with the chance `share`, or the earliest such share where `by_time`."""
    counts = shard.starts[users + 1] - shard.starts[users]
    firsts = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(users)), counts)
    place = np.arange(len(owner)) - firsts[owner]
    at = shard.starts[users][owner] + place
    luck = rng.random(len(at), np.float32)
    weight = shard.weight[at]
    if shard.time is None or not by_time.any():
        return Examples(owner, at, luck < share[owner], weight, share)
    time, timed = shard.time[at], by_time[owner]
    early = np.empty(len(at))
    early[np.lexsort((luck, time, owner))] = (place + 0.5) / counts[owner]
    kept = np.where(timed, early, luck) < share[owner]
    newest = np.fmax.reduceat(np.where(kept, time, np.nan), firsts)
    ages = np.where(timed, np.fmax(newest[owner] - time, 0), 0)
    return Examples(owner, at, kept, (weight * fade(ages, half_life_days)).astype(np.float32), share)
