"""Rings that show across items: many accounts take the same side on the same little-rated items.

A *stance* is an item and a side, praise or blame. Stances that are taken together far beyond chance seed a
*dense block* of accounts and stances (as in CopyCatch; Beutel et al., 2013). Honest fans form blocks too, so
a block is a ring only if it also does what fans do not: it dissents, or it moves in lockstep on items
that are not a set.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.data.events import Events
from tacitrec_server.quality.rings import (
    BLAME,
    DISSENT,
    MIN_RING,
    MINORITY,
    PRAISE,
    UNANIMITY,
    Ring,
    is_minority,
    surprisal,
)
from tacitrec_server.quality.sets import SetTest
from tacitrec_shared.arrays import Floats, Ints, Mask

RARE_COUNT, RARE_SHARE = 200, 0.02  # a stance is rare with this many holders, or this share of all users
SEED_STANCES = 200  # of each user's, the rarest. This bounds the work per user
SEED_NATS = 12.0  # chance reaches this for fewer than one pair of stances in 160,000
LIFT = 3.0  # times as often as chance
COVERAGE = 0.25  # the least share of a block that takes each of its stances
PEAK_SHARE = 0.4  # of its commonest stance's share. Anything rarer is camouflage
FRINGE, FRINGE_NATS = 2.0, 4.0  # outsiders per member who met several of the items, and how surely
RATING_SD = 0.25  # of the scale, about the same in every public data set
# With nobody to disagree with, a ring shows only if it is nearly complete, sharp-edged and uniform.
LOCKSTEP, LOCKSTEP_STANCES, LOCKSTEP_FRINGE, LOCKSTEP_SPREAD = 0.9, 5, 0.5, 0.03
SEEDS, EVENTS_PER_SEED = 300, 10_000  # how many of the strongest seeds are grown, and one more for so many
_CHUNK = 256  # stances whose companions are counted at a time
_ROUNDS = 4  # of growing a block, at most


@dataclass(frozen=True, eq=False)
class _Stances:
    """The rare stances, numbered from the rarest. The matrices hold ones, but `levels` holds level + 1."""

    item: Ints  # (stances,)
    praise: Ints  # (stances,), 1 or 0
    of_user: "csr_array[np.float32]"  # (users, stances)
    holders: "csr_array[np.float32]"  # (stances, users)
    made: Ints  # (users,)
    support: Ints  # (stances,)
    levels: "csr_array[np.float32]"  # (items, users), every event of the items that have a rare stance
    reach: Ints  # (users,), their events in `levels`


@dataclass(frozen=True, eq=False)
class _Block:
    members: Ints
    stances: Ints
    filled: Floats  # for each stance, the share of the members who take it


@dataclass(frozen=True, eq=False)
class _BlockRatings:
    """Every rating of a block's items, by anyone. The arrays are `(ratings,)`."""

    stance: Ints  # an index into the block's stances
    toward: Floats  # from 0 to 1, which is all the way to the block's side
    inside: Mask
    crowd: Mask  # by a member, or by someone who met as many of the items, whatever they made of them
    fringe: float  # outsiders per member who met more of the items than chance explains


def find_dense_blocks(events: Events, sets: SetTest) -> list[Ring]:
    """The rings among the dense blocks. They may overlap."""
    stances, users = _rare_stances(events), len(events.user_ids)
    examined = np.zeros(len(stances.item), bool)
    blocks: dict[bytes, _Block] = {}
    fresh = (seed for seed in _seeds(stances) if not examined[seed[0]])
    for seed in islice(fresh, SEEDS + len(events) // EVENTS_PER_SEED):
        if block := _grow(stances, seed):
            examined[block.stances] = True
            if (events.stars and _dissents(stances, block)) or _in_lockstep(stances, block, sets):
                blocks.setdefault(block.members.tobytes(), block)
    rings = [Ring(block.members, stances.item[block.stances]) for block in blocks.values()]
    if is_minority(rings, users):
        return rings
    # Most people here belong to a block, so blocks are tastes. A ring has to be much tighter than they are.
    slack = np.array([1 - np.sort(block.filled)[-LOCKSTEP_STANCES:].mean() for block in blocks.values()])
    rings = [ring for ring, tight in zip(rings, slack < np.median(slack) / 3, strict=True) if tight]
    return rings if is_minority(rings, users) else []


def _rare_stances(events: Events) -> _Stances:
    users, items = len(events.user_ids), len(events.item_ids)
    praised = np.where(np.isnan(events.rating) | (not events.stars), events.liked, events.level >= PRAISE)
    sided = praised | (events.level <= BLAME)
    stance = 2 * events.item + praised
    support = np.bincount(stance[sided], minlength=2 * items)
    rare = np.flatnonzero((support >= MIN_RING) & (support <= max(RARE_COUNT, RARE_SHARE * users)))
    rare = rare[np.argsort(support[rare], kind="stable")]
    number = np.full(2 * items, -1, np.int32)
    number[rare] = np.arange(len(rare))
    kept = sided & (number[stance] >= 0)
    cells = events.user[kept], number[stance[kept]]
    of_user = csr_array((np.ones(kept.sum(), np.float32), cells), shape=(users, len(rare)))
    of_user.sort_indices()
    involved = (number.reshape(items, 2).max(axis=1) >= 0)[events.item]
    cells = events.item[involved], events.user[involved]
    levels = csr_array((events.level[involved] + 1, cells), shape=(items, users))
    made, reach = np.diff(of_user.indptr), np.bincount(cells[1], minlength=users)
    return _Stances(rare // 2, rare % 2, of_user, of_user.T.tocsr(), made, support[rare], levels, reach)


def _seeds(stances: _Stances) -> Iterator[Ints]:
    """A stance followed by its companions, the stance with the strongest companion first."""
    rarest = stances.of_user.copy()
    rarest.data *= np.arange(rarest.nnz) - np.repeat(rarest.indptr[:-1], stances.made) < SEED_STANCES
    rarest.eliminate_zeros()
    holders = rarest.T.tocsr()
    support, strength = np.diff(holders.indptr), np.zeros(len(stances.item))
    draws = np.asarray(holders @ (np.diff(rarest.indptr) - 1.0))  # the other stances that the holders took
    companions: dict[int, Ints] = {}
    for start in range(0, len(support), _CHUNK):
        together = (holders[start : start + _CHUNK] @ rarest).tocoo()
        often = (together.data >= MIN_RING / 2) & (together.row + start != together.col)
        seed, other, count = together.row[often] + start, together.col[often], together.data[often]
        chance = -np.expm1(-draws[seed] / support[seed] * support[other] / rarest.nnz)
        surprise = surprisal(count, support[seed], chance)
        often_enough = count >= np.maximum(LIFT * chance, COVERAGE / 2) * support[seed]
        close = often_enough & (surprise >= SEED_NATS)
        seed, other = seed[close], other[close]
        np.maximum.at(strength, seed, surprise[close] / support[seed])
        found, starts = np.unique(seed, return_index=True)
        companions |= dict(zip(found.tolist(), np.split(other, starts)[1:], strict=True))
    for stance in np.argsort(-strength, kind="stable")[: len(companions)].tolist():
        yield np.append(stance, companions[stance])


def _grow(stances: _Stances, chosen: Ints) -> _Block | None:
    """In turn, take the users who take these stances beyond chance, and the stances that those users take."""
    density, users = 0.6, len(stances.made)
    for _ in range(_ROUNDS):
        holders, hits = _tally(stances.holders, chosen)
        chance = _chance(stances.made[holders], stances.support[chosen].mean() / stances.of_user.nnz)
        members = holders[_belongs(hits, len(chosen), chance, density, users)]
        if not MIN_RING <= len(members) <= MINORITY * users:
            return None
        made, count = _tally(stances.of_user, members)
        outside = (stances.support[made] - count + 1) / max(stances.of_user.nnz - count.sum(), 1)
        chance = _chance(stances.made[members].mean(), outside)
        least_share = np.maximum(LIFT * chance, max(COVERAGE, PEAK_SHARE * count.max() / len(members)))
        common = count >= least_share * len(members)
        if common.sum() < 2:
            return None
        before, chosen, filled = chosen, made[common], count[common] / len(members)
        density = float(filled.mean())
        if np.array_equal(before, chosen):
            break
    return _Block(members, chosen, filled)


def _tally(matrix: "csr_array[np.float32]", rows: Ints) -> tuple[Ints, Ints]:
    """The columns that these rows hold, and how often. scipy's indexing costs far more on so few rows."""
    spans = zip(matrix.indptr[rows].tolist(), matrix.indptr[rows + 1].tolist(), strict=True)
    return np.unique(np.concatenate([matrix.indices[start:end] for start, end in spans]), return_counts=True)


def _chance(draws: "Floats | Ints | float", share: "Floats | float") -> Floats:
    """Of meeting something that takes this share of all draws: 1 − exp(−draws · share)."""
    return np.asarray(-np.expm1(-draws * share)).clip(1e-9, 0.99)


def _belongs(hits: Ints, tries: int, chance: Floats, density: float, users: int) -> Mask:
    """Whether so many hits are likelier for a member than for a bystander, of whom there are many more.

    ln Binomial(hits; tries, density) − ln Binomial(hits; tries, chance) ≥ ln(users / `MIN_RING`).
    """
    density = min(density, 0.9)
    odds = hits * np.log(density / chance) + (tries - hits) * np.log((1 - density) / (1 - chance))
    return np.asarray((hits >= 2) & (chance < density) & (odds >= math.log(users / MIN_RING)))


def _block_ratings(stances: _Stances, members: Ints, chosen: Ints, density: float) -> _BlockRatings:
    rated = stances.levels[stances.item[chosen]].tocoo()
    level, size = rated.data - 1, len(chosen)
    raters, rater, hits = np.unique(rated.col, return_inverse=True, return_counts=True)
    member = np.isin(raters, members)
    chance = _chance(stances.reach[raters], rated.nnz / size / stances.levels.nnz)
    near = ~member & (hits >= 2) & (surprisal(hits, size, chance) >= FRINGE_NATS)
    return _BlockRatings(
        stance=rated.row,
        toward=np.where(stances.praise[chosen][rated.row], level, 1 - level),
        inside=member[rater],
        crowd=(member | _belongs(hits, size, chance, density, len(stances.made)))[rater],
        fringe=near.sum() / len(members),
    )


def _dissents(stances: _Stances, block: _Block) -> bool:
    """The block is of one mind, and far from everyone else who rated its items.

    Fans differ among themselves, agree with outsiders, or shade off into people who know a few of the items.
    """
    seen = _block_ratings(stances, block.members, block.stances, float(block.filled.mean()))
    if seen.fringe > FRINGE or seen.inside.all():
        return False
    own, count = np.bincount(seen.stance, seen.inside), np.bincount(seen.stance)
    stake = (own / count)[seen.stance] ** 2  # the targets outweigh any camouflage that crept in
    unanimity = np.average(seen.toward[seen.crowd] >= PRAISE, weights=stake[seen.crowd])
    say = (stake / (count - own + 2)[seen.stance])[~seen.inside]  # by item, however many rated it
    ours = np.average(seen.toward[seen.inside], weights=stake[seen.inside])
    gap = ours - np.average(seen.toward[~seen.inside], weights=say)
    standard_error = RATING_SD * np.linalg.norm(say) / say.sum()
    return bool(unanimity >= UNANIMITY and gap - standard_error >= DISSENT)


def _in_lockstep(stances: _Stances, block: _Block, sets: SetTest) -> bool:
    """Nearly every member gives the same ratings or clicks to the same items, and few others come close."""
    core = block.stances[block.filled >= LOCKSTEP]
    if len(core) < max(LOCKSTEP_STANCES, len(block.stances) / 3):
        return False
    seen = _block_ratings(stances, block.members, core, LOCKSTEP)
    stance, toward = seen.stance[seen.inside], seen.toward[seen.inside]
    spread = np.abs(toward - (np.bincount(stance, toward) / np.bincount(stance))[stance]).mean()
    in_step = bool(seen.fringe <= LOCKSTEP_FRINGE and spread <= LOCKSTEP_SPREAD)
    return in_step and not sets.is_set(stances.item[core])
