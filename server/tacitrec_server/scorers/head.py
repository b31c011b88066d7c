"""The head that gives the probability of liking, the rating and its spread.

It is fitted on the held-out users, under MetaCF's masking, so it is calibrated for people whom the model has
not seen and for histories of every length. Its inputs come from the device's own code.
"""

import math

import numpy as np
import torch
from torch.nn import functional

from tacitrec_server.scorers.shard import Shard
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.head import FEATURES, Head, Inputs

HIDDEN = 24
HISTORIES = 4000
ASKED = 24  # hidden events for each history, at the most
UNSEEN = 4  # with clicks only: sampled unseen items for each click
STEPS, BATCH = 600, 1024
EXPECTED, RELEVANCE = 0, 5  # places in `Head.features`


def cases(
    network: Head,
    stats: Statistics,
    shard: Shard,
    inputs: Inputs,
    relevance: Floats,
    hidden: Ints,
    own: Ints,
    rng: np.random.Generator,
) -> Floats:
    """For one history, rows of features, then the level, then a weight. An unseen item has the level 0.

    `hidden` are places in the shard, and `own` all the user's items.
    """
    asked = rng.permutation(hidden)[: ASKED if stats.stars else ASKED // UNSEEN]
    wanted, levels = shard.item[asked], shard.level[asked]
    if not stats.stars:
        unseen = rng.integers(stats.items, size=UNSEEN * len(asked))
        unseen = unseen[~np.isin(unseen, own)]
        wanted, levels = np.r_[wanted, unseen], np.r_[levels, np.zeros(len(unseen))]
    weight = math.sqrt(len(hidden) / max(len(asked), 1))  # between a vote per user and one per event
    features = network.features(inputs, wanted, relevance[wanted])
    return np.column_stack([features, levels, np.full(len(levels), weight)])


def _plain_answer(network: Head, stats: Statistics) -> Floats:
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


def fit_head(found: Floats, network: Head, stats: Statistics, seed: int) -> dict[str, Table]:
    """`found` holds every worker's `cases`."""
    rows = torch.from_numpy(found)
    generator, plain = torch.Generator().manual_seed(seed), torch.from_numpy(_plain_answer(network, stats))
    first = (0.5 * torch.randn(FEATURES, HIDDEN, generator=generator)).requires_grad_()
    bias, last, change = (
        torch.zeros(shape, requires_grad=True) for shape in (HIDDEN, (HIDDEN, 3), plain.shape)
    )
    optimizer = torch.optim.Adam([first, bias, last, change], 0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, STEPS)
    units = torch.tensor([1.0, 0.2, 0.5])  # so that one step means as much to each output
    for _ in range(STEPS if len(rows) else 0):
        batch = rows[torch.randint(len(rows), (BATCH,), generator=generator)]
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
