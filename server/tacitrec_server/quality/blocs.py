"""Rings that show across items: many accounts take the same side on the same little-rated items.

A *claim* is an item and a side, praise or blame. Claims that are made together far beyond chance seed a
*bloc* of accounts and claims. Honest fans form blocs too, so a bloc is a ring only if it also does what
fans do not: it dissents, or it moves in lockstep.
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
    evidence,
    is_minority,
)
from tacitrec_shared.arrays import Floats, Ints, Mask

RARE_COUNT, RARE_SHARE = 200, 0.02  # a claim is rare with this many holders, or this share of all users
SEED_CLAIMS = 200  # of each user's, the rarest. This bounds the work per user
SEED_EVIDENCE = 12.0  # nats
LIFT = 3.0  # times as often as chance
COVERAGE = 0.25  # the least share of a bloc that makes each of its claims
FRINGE, FRINGE_EVIDENCE = 2.0, 4.0  # outsiders per member who met several of the items, and how surely
RATING_SD = 0.25  # of the scale, about the same in every public data set
# With nobody to disagree with, a ring shows only if it is nearly complete, sharp-edged and uniform.
LOCKSTEP, LOCKSTEP_CLAIMS, LOCKSTEP_FRINGE, LOCKSTEP_SPREAD = 0.9, 5, 0.5, 0.03
SEEDS, EVENTS_PER_SEED = 300, 10_000  # how many of the strongest seeds are grown, and one more for so many
_CHUNK = 256  # claims whose companions are counted at a time
_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class _Claims:
    """The rare claims, numbered from the rarest. The matrices hold ones, but `levels` holds level + 1."""

    item: Ints  # (claims,)
    praise: Ints  # (claims,), 1 or 0
    of_user: "csr_array[np.float32]"  # (users, claims)
    holders: "csr_array[np.float32]"  # (claims, users)
    made: Ints  # (users,)
    support: Ints  # (claims,)
    levels: "csr_array[np.float32]"  # (items, users), every event of the items that have a rare claim
    reach: Ints  # (users,), their events in `levels`


@dataclass(frozen=True, eq=False)
class _Bloc:
    members: Ints
    claims: Ints
    filled: Floats  # for each claim, the share of the members who make it


@dataclass(frozen=True, eq=False)
class _Survey:
    """Every rating of a bloc's items, by anyone. The arrays are `(ratings,)`."""

    claim: Ints  # an index into the bloc's claims
    toward: Floats  # from 0 to 1, which is all the way to the bloc's side
    inside: Mask
    crowd: Mask  # by a member, or by someone who met as many of the items, whatever they made of them
    fringe: float  # outsiders per member who met more of the items than chance explains


def find_blocs(events: Events) -> list[Ring]:
    claims, users = _rare_claims(events), len(events.user_ids)
    examined = np.zeros(len(claims.item), bool)
    blocs: dict[bytes, _Bloc] = {}
    fresh = (seed for seed in _seeds(claims) if not examined[seed[0]])
    for seed in islice(fresh, SEEDS + len(events) // EVENTS_PER_SEED):
        if bloc := _grow(claims, seed):
            key = bloc.members.tobytes()
            examined[bloc.claims] = True
            if key not in blocs and (
                _in_lockstep(claims, bloc) or (events.stars and _dissents(claims, bloc))
            ):
                blocs[key] = bloc
    rings = [Ring(bloc.members, claims.item[bloc.claims]) for bloc in blocs.values()]
    if is_minority(rings, users):
        return rings
    # Most people here belong to a bloc, so blocs are tastes. A ring has to be much tighter than they are.
    slack = np.array([1 - np.sort(bloc.filled)[-LOCKSTEP_CLAIMS:].mean() for bloc in blocs.values()])
    rings = [ring for ring, tight in zip(rings, slack < np.median(slack) / 3, strict=True) if tight]
    return rings if is_minority(rings, users) else []


def _rare_claims(events: Events) -> _Claims:
    users, items = len(events.user_ids), len(events.item_ids)
    praised = np.where(np.isnan(events.rating) | (not events.stars), events.liked, events.level >= PRAISE)
    sided = praised | (events.level <= BLAME)
    claim = 2 * events.item + praised
    support = np.bincount(claim[sided], minlength=2 * items)
    rare = np.flatnonzero((support >= MIN_RING) & (support <= max(RARE_COUNT, RARE_SHARE * users)))
    rare = rare[np.argsort(support[rare], kind="stable")]
    number = np.full(2 * items, -1, np.int32)
    number[rare] = np.arange(len(rare))
    kept = sided & (number[claim] >= 0)
    cells = events.user[kept], number[claim[kept]]
    of_user = csr_array((np.ones(kept.sum(), np.float32), cells), shape=(users, len(rare)))
    of_user.sort_indices()
    involved = (number.reshape(items, 2).max(axis=1) >= 0)[events.item]
    cells = events.item[involved], events.user[involved]
    levels = csr_array((events.level[involved] + 1, cells), shape=(items, users))
    made, reach = np.diff(of_user.indptr), np.bincount(cells[1], minlength=users)
    return _Claims(rare // 2, rare % 2, of_user, of_user.T.tocsr(), made, support[rare], levels, reach)


def _seeds(claims: _Claims) -> Iterator[Ints]:
    """A claim followed by its companions, the claim with the strongest companion first."""
    rarest = claims.of_user.copy()
    rarest.data *= np.arange(rarest.nnz) - np.repeat(rarest.indptr[:-1], claims.made) < SEED_CLAIMS
    rarest.eliminate_zeros()
    holders = rarest.T.tocsr()
    support, strength = np.diff(holders.indptr), np.zeros(len(claims.item))
    draws = np.asarray(holders @ (np.diff(rarest.indptr) - 1.0))  # the other claims that the holders made
    companions: dict[int, Ints] = {}
    for start in range(0, len(support), _CHUNK):
        together = (holders[start : start + _CHUNK] @ rarest).tocoo()
        often = (together.data >= MIN_RING / 2) & (together.row + start != together.col)
        seed, other, count = together.row[often] + start, together.col[often], together.data[often]
        chance = -np.expm1(-draws[seed] / support[seed] * support[other] / rarest.nnz)
        surprise = evidence(count, support[seed], chance)
        close = (surprise >= SEED_EVIDENCE) & (
            count >= np.maximum(LIFT * chance, COVERAGE / 2) * support[seed]
        )
        seed, other = seed[close], other[close]
        np.maximum.at(strength, seed, surprise[close] / support[seed])
        found, starts = np.unique(seed, return_index=True)
        companions |= dict(zip(found.tolist(), np.split(other, starts)[1:], strict=True))
    for claim in np.argsort(-strength, kind="stable")[: len(companions)].tolist():
        yield np.append(claim, companions[claim])


def _grow(claims: _Claims, chosen: Ints) -> _Bloc | None:
    """In turn, take the users who make these claims beyond chance, and the claims that those users make."""
    density, users = 0.6, len(claims.made)
    for _ in range(_ROUNDS):
        holders, hits = _tally(claims.holders, chosen)
        chance = _chance(claims.made[holders], claims.support[chosen].mean() / claims.of_user.nnz)
        members = holders[_belongs(hits, len(chosen), chance, density, users)]
        if not MIN_RING <= len(members) <= MINORITY * users:
            return None
        made, count = _tally(claims.of_user, members)
        outside = (claims.support[made] - count + 1) / max(claims.of_user.nnz - count.sum(), 1)
        chance = _chance(claims.made[members].mean(), outside)
        common = count >= np.maximum(LIFT * chance, max(COVERAGE, count.max() / len(members) / 2.5)) * len(
            members
        )
        if common.sum() < 2:
            return None
        before, chosen, filled = chosen, made[common], count[common] / len(members)
        density = float(filled.mean())
        if np.array_equal(before, chosen):
            break
    return _Bloc(members, chosen, filled)


def _tally(matrix: "csr_array[np.float32]", rows: Ints) -> tuple[Ints, Ints]:
    """The columns that these rows hold, and how often. scipy's indexing costs far more on so few rows."""
    spans = zip(matrix.indptr[rows].tolist(), matrix.indptr[rows + 1].tolist(), strict=True)
    return np.unique(np.concatenate([matrix.indices[start:end] for start, end in spans]), return_counts=True)


def _chance(draws: "Floats | Ints | float", share: "Floats | float") -> Floats:
    """Of meeting something that takes this share of all draws."""
    return np.asarray(-np.expm1(-draws * share)).clip(1e-9, 0.99)


def _belongs(hits: Ints, tries: int, chance: Floats, density: float, users: int) -> Mask:
    """Whether so many hits are likelier for a member than for a bystander, of whom there are many more."""
    density = min(density, 0.9)
    odds = hits * np.log(density / chance) + (tries - hits) * np.log((1 - density) / (1 - chance))
    return np.asarray((hits >= 2) & (chance < density) & (odds >= math.log(users / MIN_RING)))


def _survey(claims: _Claims, members: Ints, chosen: Ints, density: float) -> _Survey:
    rated = claims.levels[claims.item[chosen]].tocoo()
    level, size = rated.data - 1, len(chosen)
    raters, rater, hits = np.unique(rated.col, return_inverse=True, return_counts=True)
    member = np.isin(raters, members)
    chance = _chance(claims.reach[raters], rated.nnz / size / claims.levels.nnz)
    near = ~member & (hits >= 2) & (evidence(hits, size, chance) >= FRINGE_EVIDENCE)
    return _Survey(
        claim=rated.row,
        toward=np.where(claims.praise[chosen][rated.row], level, 1 - level),
        inside=member[rater],
        crowd=(member | _belongs(hits, size, chance, density, len(claims.made)))[rater],
        fringe=near.sum() / len(members),
    )


def _dissents(claims: _Claims, bloc: _Bloc) -> bool:
    """The bloc is of one mind, and far from everyone else who rated its items.

    Fans differ among themselves, agree with outsiders, or shade off into people who know a few of the items.
    """
    seen = _survey(claims, bloc.members, bloc.claims, float(bloc.filled.mean()))
    if seen.fringe > FRINGE or seen.inside.all():
        return False
    own, count = np.bincount(seen.claim, seen.inside), np.bincount(seen.claim)
    stake = (own / count)[seen.claim] ** 2  # the targets outweigh any camouflage that crept in
    unanimity = np.average(seen.toward[seen.crowd] >= PRAISE, weights=stake[seen.crowd])
    say = (stake / (count - own + 2)[seen.claim])[~seen.inside]  # by item, however many rated it
    ours = np.average(seen.toward[seen.inside], weights=stake[seen.inside])
    gap = ours - np.average(seen.toward[~seen.inside], weights=say)
    standard_error = RATING_SD * np.linalg.norm(say) / say.sum()
    return bool(unanimity >= UNANIMITY and gap - standard_error >= DISSENT)


def _in_lockstep(claims: _Claims, bloc: _Bloc) -> bool:
    """Nearly every member gives the same ratings or clicks to the same items, and few others come close."""
    core = bloc.claims[bloc.filled >= LOCKSTEP]
    if len(core) < max(LOCKSTEP_CLAIMS, len(bloc.claims) / 3):
        return False
    seen = _survey(claims, bloc.members, core, LOCKSTEP)
    claim, toward = seen.claim[seen.inside], seen.toward[seen.inside]
    spread = np.abs(toward - (np.bincount(claim, toward) / np.bincount(claim))[claim]).mean()
    return bool(seen.fringe <= LOCKSTEP_FRINGE and spread <= LOCKSTEP_SPREAD)
