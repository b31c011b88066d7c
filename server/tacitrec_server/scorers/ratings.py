"""The rating model: a Gaussian factor model with the users integrated out, fitted by EM.

An opinion is the item's usual one, plus its traits times the user's taste, plus noise. Tastes are standard
normal and are never stored: the device solves for its own. The first trait is the same for every item, so the
first taste is how generously the user rates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tacitrec_server.console.progress import tracked
from tacitrec_server.scorers.shard import Shard
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_server.scorers.workers import Workers
from tacitrec_shared.arrays import Floats, Mask

FACTORS = 16
ROUNDS = 15
USERS_AT_ONCE, ITEMS_AT_ONCE = 8192, 512


@dataclass(frozen=True, eq=False)
class RatingModel:
    """`traits` is `(items, 1 + FACTORS)`. `usual` and `disagreement`, the log of an item's relative noise,
    are `(items,)`. `noise` is a variance."""

    traits: Floats
    usual: Floats
    disagreement: Floats
    noise: float

    @classmethod
    def blank(cls, items: int) -> "RatingModel":
        """For data with no stars."""
        return cls(np.zeros((items, 1)), np.zeros(items), np.zeros(items), 1.0)


def fit_shard_ratings(stats: Statistics, shard: Shard, workers: Workers, seed: int) -> RatingModel:
    """From the shard's users, less the held-out ones."""
    if not stats.stars:
        return RatingModel.blank(stats.items)
    entries = stats.opinions(shard.level), shard.item, shard.starts.astype(np.int32)
    opinions = csr_array(entries, (len(shard.vote), stats.items), dtype=np.float32)
    votes, allowed = shard.vote * ~shard.held_out, np.arange(FACTORS) < stats.widths[:, None]
    return fit_ratings(opinions, shard.weight, votes, allowed, workers, np.random.default_rng(seed))


def fit_ratings(
    opinions: "csr_array[np.float32]",
    weights: Floats,
    votes: Floats,
    allowed: Mask,
    workers: Workers,
    rng: np.random.Generator,
) -> RatingModel:
    """`opinions` is `(users, items)`, and `weights` is aligned with its entries. `votes` is `(users,)`.

    `allowed`, `(items, FACTORS)`, says which traits each item has enough raters for. Each item's traits have
    a Gaussian prior whose variance is estimated too (Lim and Teh, 2007), so nothing needs tuning.
    """
    items, size = opinions.shape[1], FACTORS + 1
    traits = np.column_stack([np.full(items, 0.3), rng.normal(0, 0.05, (items, FACTORS)) * allowed])
    usual, noise = np.zeros(items), 0.4
    free = np.column_stack([np.ones(items, bool), allowed])  # the usual opinion, then the traits
    prior = np.full(size, 0.02)
    blocks = [slice(first, first + ITEMS_AT_ONCE) for first in range(0, items, ITEMS_AT_ONCE)]
    for _ in tracked("Fitting the ratings", range(ROUNDS)):
        packed, cross, squares, spread = map(
            workers.total, _moments(opinions, weights, votes, traits, usual, noise)
        )
        parts = [_solve_items(packed[at], cross[at], free[at], traits[0, 0], prior, noise) for at in blocks]
        solved, variances, explained = map(np.concatenate, zip(*parts, strict=True))
        usual, traits[:, 1:] = solved[:, 0], solved[:, 1:]
        prior = np.maximum(((solved**2 + variances) * free).sum(0) / np.maximum(free.sum(0), 1), 1e-4)
        error, support = squares - explained, packed[:, 0]
        noise = max(float(error.sum() / support.sum()), 0.01)
        traits[:, 0] *= np.sqrt(spread[0] / spread[1])
    return RatingModel(traits, usual, np.log((np.maximum(error, 0) / noise + 30) / (support + 30)), noise)


def _solve_items(
    packed: Floats, cross: Floats, free: Mask, generosity: float, prior: Floats, noise: float
) -> tuple[Floats, Floats, Floats]:
    """The M step. For each item: the posterior mean and variances of its usual opinion and free traits,
    and how much of its sum of squared opinions they are expected to explain."""
    size = free.shape[1]
    upper, place = np.triu_indices(size + 1), np.zeros((size + 1, size + 1), int)
    place[upper] = place[upper[::-1]] = np.arange(len(upper[0]))
    second = packed[:, place]  # over a constant, generosity and the other tastes
    others = np.r_[0, 2 : size + 1]
    inner = packed[:, place[np.ix_(others, others)]] * (free[:, :, None] & free[:, None, :])
    covariance = np.linalg.inv(inner / noise + np.diag(1 / prior))
    target = (cross[:, others] - generosity * second[:, others, 1]) * free / noise
    solved = np.einsum("ijk,ik->ij", covariance, target)
    whole = np.insert(solved, 1, generosity, axis=1)
    explained = (whole * (2 * cross - np.einsum("ijk,ik->ij", second, whole))).sum(1)
    explained -= np.einsum("ijk,ijk->i", covariance, inner)
    return solved, np.einsum("ijj->ij", covariance).copy(), explained


def _moments(
    opinions: "csr_array[np.float32]",
    weights: Floats,
    votes: Floats,
    traits: Floats,
    usual: Floats,
    noise: float,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Sums over each item's raters, under their posteriors, with z = [1, taste].

    They are the upper triangle of zzᵀ, opinion × z and opinion², then the sums of generosity² and of votes.
    """
    (users, items), size = opinions.shape, traits.shape[1]
    inner, outer = np.triu_indices(size), np.triu_indices(size + 1)
    products = (traits[:, inner[0]] * traits[:, inner[1]] / noise).astype(np.float32, order="C")
    second, cross = np.zeros((items, len(outer[0]))), np.zeros((items, size + 1))
    squares, spread = np.zeros(items), np.zeros(2)
    for first in range(0, users, USERS_AT_ONCE):
        part, vote = opinions[first : first + USERS_AT_ONCE], votes[first : first + USERS_AT_ONCE]
        weight = weights[opinions.indptr[first] :][: part.nnz]

        def shaped(values: Floats, part: "csr_array[np.float32]" = part) -> "csr_array[np.float32]":
            return csr_array((values.astype(np.float32), part.indices, part.indptr), shape=part.shape)

        precision = np.empty((len(vote), size, size), np.float32)
        precision[:, inner[0], inner[1]] = precision[:, inner[1], inner[0]] = shaped(weight) @ products
        covariance = np.linalg.inv(precision + np.eye(size, dtype=np.float32))
        pull = shaped(weight * (part.data - usual[part.indices])) @ (traits / noise).astype(np.float32)
        mean = np.column_stack([np.ones(len(vote), np.float32), np.einsum("ujk,uk->uj", covariance, pull)])
        moment = mean[:, :, None] * mean[:, None, :]
        moment[:, 1:, 1:] += covariance
        second += shaped(weight).T @ np.ascontiguousarray(moment[:, outer[0], outer[1]] * vote[:, None])
        cross += shaped(weight * part.data).T @ (mean * vote[:, None])
        squares += shaped(weight * part.data**2).T @ vote
        spread += vote @ moment[:, 1, 1], vote.sum()
    return second, cross, squares, spread
