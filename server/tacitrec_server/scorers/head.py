"""The head that gives the probability of liking, the rating and its spread.

It is fitted on the held-out users, under MetaCF's masking, so it is calibrated for people whom the model has
not seen and for histories of every length. Its inputs come from the device's own code.
"""

import math

import numpy as np
import torch
from torch.nn import functional

from tacitrec_server.scorers.shard import Shard, draw, kept_shares
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_server.scorers.workers import Workers
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.network import FEATURES, Inputs, Network

HIDDEN = 24
HISTORIES = 4000
ASKED = 24  # hidden events for each history, at the most
UNSEEN = 4  # with clicks only: sampled unseen items for each click
NEWCOMERS = 0.3  # the first few events change the answer most
STEPS, BATCH = 600, 1024
EXPECTED, RELEVANCE = 0, 5  # places in `Network.features`


def _cases(
    network: Network, stats: Statistics, shard: Shard, half_life: float, rng: np.random.Generator
) -> Floats:
    """Rows of features, then the level, then a weight. An unseen item has the level 0."""
    users = np.tile(shard.users(held_out=True), int(np.clip(HISTORIES // max(stats.held_out, 1), 1, 20)))
    if not len(users):
        return np.empty((0, FEATURES + 2), np.float32)
    shares = kept_shares(np.diff(shard.starts)[users], rng, NEWCOMERS)
    examples = draw(shard, users, shares, rng.random(len(users)) < 0.5, half_life, rng)
    found = []
    for own in np.split(np.arange(len(examples.at)), np.flatnonzero(np.diff(examples.owner)) + 1):
        kept, hidden = own[examples.kept[own]], examples.at[own[~examples.kept[own]]]
        at, asked = examples.at[kept], rng.permutation(hidden)[: ASKED if stats.stars else ASKED // UNSEEN]
        inputs = Inputs(
            shard.item[at], shard.level[at], examples.weight[kept], shard.disliked[at].astype("f")
        )
        wanted: Ints = shard.item[asked]
        levels = shard.level[asked]
        if not stats.stars:
            unseen = rng.integers(stats.items, size=UNSEEN * len(asked))
            unseen = unseen[~np.isin(unseen, shard.item[examples.at[own]])]
            wanted, levels = np.r_[wanted, unseen], np.r_[levels, np.zeros(len(unseen))]
        features = network.features(inputs, wanted, network.relevance(inputs)[wanted])
        weight = math.sqrt(len(hidden) / max(len(asked), 1))  # between a vote per user and one per event
        found.append(np.column_stack([features, levels, np.full(len(levels), weight)]))
    return np.concatenate(found, dtype=np.float32)


def _plain_answer(network: Network, stats: Statistics) -> Floats:
    """The linear head that the models imply on their own. With few held-out users it is all there is."""
    skip = np.zeros((FEATURES + 1, 3), np.float32)
    skip[-1, 1:] = stats.centre, math.log(0.25)
    if stats.stars and stats.stretch:
        slope = 1.7 / math.sqrt(network.noise)  # a probit, as a logit
        skip[EXPECTED, :2] = slope, 1 / stats.stretch
        skip[-1, 0] = -slope * (stats.like_level - 0.075 - stats.centre) * stats.stretch
        skip[-1, 2] = math.log(1.1 * math.sqrt(network.noise) / stats.stretch)
    elif not stats.stars:
        skip[RELEVANCE, 0], skip[-1, 0] = 4, math.log(stats.items * stats.users / stats.events / UNSEEN) - 4
    return skip


def fit_head(
    network: Network, stats: Statistics, shard: Shard, half_life_days: float, workers: Workers, seed: int
) -> dict[str, Table]:
    rng = np.random.default_rng([seed, workers.rank])
    cases = torch.from_numpy(workers.joined(_cases(network, stats, shard, half_life_days, rng)))
    generator, plain = torch.Generator().manual_seed(seed), torch.from_numpy(_plain_answer(network, stats))
    first = (0.5 * torch.randn(FEATURES, HIDDEN, generator=generator)).requires_grad_()
    bias, last, change = (
        torch.zeros(shape, requires_grad=True) for shape in (HIDDEN, (HIDDEN, 3), plain.shape)
    )
    optimizer = torch.optim.Adam([first, bias, last, change], 0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, STEPS)
    units = torch.tensor([1.0, 0.2, 0.5])  # so that one step means as much to each output
    for _ in range(STEPS if len(cases) else 0):
        batch = cases[torch.randint(len(cases), (BATCH,), generator=generator)]
        features, level, weight = batch[:, :FEATURES], batch[:, -2], batch[:, -1]
        skip = plain + change * units
        output = torch.tanh(features @ first + bias) @ (last * units) + features @ skip[:-1] + skip[-1]
        liked = (level >= stats.like_level).float()
        loss = functional.binary_cross_entropy_with_logits(output[:, 0], liked, reduction="none")
        if stats.stars:
            spread = output[:, 2].clamp(min=-5)
            loss = loss + spread + 0.5 * ((level - output[:, 1]) * torch.exp(-spread)) ** 2
        shrinkage = (last.square().sum() + 0.1 * change[:-1].square().sum()) / stats.held_out
        optimizer.zero_grad()
        torch.autograd.backward((loss * weight).sum() / weight.sum() + shrinkage)
        optimizer.step()
        schedule.step()
    fitted = {"in": first, "bias": bias, "out": last * units, "skip": plain + change * units}
    return {f"head_{name}": Table.exact(values.detach().numpy()) for name, values in fitted.items()}
