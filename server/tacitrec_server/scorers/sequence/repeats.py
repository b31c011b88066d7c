"""The small network that says which of a user's own items come again, on the scale of the new ones."""

import math
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tacitrec_server.scorers.sequence.context import Context
from tacitrec_server.scorers.sequence.held_out import MOST_VISITS, moments
from tacitrec_server.scorers.shard import Shard
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_server.scorers.tensors import to_numpy
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.repeats import FEATURES, LAYERS, RELEVANCE, features
from tacitrec_shared.scorers.sequence_network import SequenceNetwork, Visits

HIDDEN = 16
STEPS, BATCH = 1000, 2048
PRIOR = 100.0  # cases' worth of pull toward a linear model, for logs with few
# In log-odds. The cases are from the months that the network learned from. After those its new items fare
# worse, and the user's own counts do not.
LEAD = 0.3
MOST_CASES, MOST_ITEMS = 12_000, 100  # visits in all, and the user's own items that are asked about at each


def repeat_cases(
    network: SequenceNetwork, stats: Statistics, context: Context, shard: Shard, rng: np.random.Generator
) -> Floats:
    """As `fit_repeats` takes them. The held-out users alone would be too few, so these are everyone's.

    The network and the aptitudes learned from the others and would tell their answers. So their items get no
    aptitude, and a relevance of NaN.
    """
    found: list[Floats] = [np.empty((0, FEATURES + 2))]
    users = rng.permutation(len(shard.vote)) if context.aptitudes.any() else np.empty(0, np.intp)
    users = users[np.argsort(~shard.held_out[users], kind="stable")]
    later = (each for each in moments(shard, stats, context, users, MOST_VISITS, rng) if len(each.past))
    for moment in islice(later, MOST_CASES * len(shard.vote) // stats.users):
        history, held_out = moment.history(), shard.held_out[moment.user]
        visits = Visits.of(history, stats.like_level)
        own = np.unique(visits.entries[history.levels[visits.entries] >= stats.like_level])
        entries = rng.permutation(own)[:MOST_ITEMS]
        if not len(rows := history.rows[entries]):
            continue
        relevance = moment.read(network, history)[0][rows] if held_out else np.full(len(rows), np.nan)
        table = features(
            visits, entries, relevance, context.aptitudes[rows] * held_out, moment.trends[:, rows]
        )
        # Between a vote for each visit and one for each item.
        weight = shard.vote[moment.user] * math.sqrt(len(own) / max(len(moment.liked), 1)) / len(rows)
        found.append(np.column_stack([table, np.isin(rows, moment.liked), np.full(len(rows), weight)]))
    return np.concatenate(found, dtype=np.float32)


def fit_repeats(own: Floats, new: Floats, seed: int) -> dict[str, Table]:
    """Rows of `own` are an item's features, and of `new` a relevance; then whether it was had, and a weight.

    Both are fitted by logistic regression. If a new item's true log-odds are a × relevance + b, then a
    repeat with the log-odds r belongs beside the relevance (r − b) / a.
    """
    generator = torch.Generator().manual_seed(seed)
    first = 0.3 * torch.randn(FEATURES, HIDDEN, generator=generator)
    first.requires_grad_()
    bias, last, skip, line = (
        torch.zeros(size, requires_grad=True) for size in (HIDDEN, HIDDEN, FEATURES + 1, 2)
    )
    optimizer = torch.optim.Adam([first, bias, last, skip, line], 0.03, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, STEPS)
    known = ~np.isnan(own[:, RELEVANCE])
    own[~known, RELEVANCE] = own[known, RELEVANCE].sum() / max(known.sum(), 1)
    # Half of each batch has every feature, however few of the users are held out.
    pools = [each for each in (own[known], own) if len(each)]
    centre = float(new[:, 0].mean()) if len(new) else 0.0

    def draw(cases: Floats) -> Tensor:
        return torch.from_numpy(cases)[torch.randint(len(cases), (BATCH,), generator=generator)]

    def loss(log_odds: Tensor, batch: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            log_odds, batch[:, -2], batch[:, -1] / batch[:, -1].mean()
        )

    for _ in range(STEPS if len(own) and len(new) else 0):
        had, fresh = torch.cat([draw(each) for each in pools]), draw(new)
        features = had[:, :FEATURES]
        total = loss(torch.tanh(features @ first + bias) @ last + features @ skip[:-1] + skip[-1], had)
        total += loss((fresh[:, 0] - centre) * (1 + line[0]) + centre + line[1], fresh)
        total += PRIOR * (last.square().sum() + 0.1 * skip[:-1].square().sum()) / len(own)
        optimizer.zero_grad()
        torch.autograd.backward(total + PRIOR * line[0] ** 2 / len(new))
        optimizer.step()
        schedule.step()
    slope = float(np.clip(1 + to_numpy(line)[0], 0.3, 2))
    direct = to_numpy(skip) / slope
    direct[-1] += centre - (centre + to_numpy(line)[1] - LEAD) / slope
    layers = to_numpy(first), to_numpy(bias), to_numpy(last) / slope, direct
    return {f"repeat_{name}": Table.exact(values) for name, values in zip(LAYERS, layers, strict=True)}
