"""The small network that says which of a user's own items come again, on the scale of the new ones."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tacitrec_server.scorers.tensors import to_numpy
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.repeats import FEATURES, LAYERS

HIDDEN = 16
STEPS, BATCH = 600, 4096
PRIOR = 10.0  # cases' worth of pull toward a linear model, for logs with few


def fit_repeats(own: Floats, new: Floats, seed: int) -> dict[str, Table]:
    """Rows of `own` are an item's features, and of `new` a relevance; then whether it was had, and a weight.

    Both are fitted by logistic regression. If a new item's true log-odds are a × relevance + b, then a
    repeat with the log-odds r belongs beside the relevance (r − b) / a.
    """
    generator = torch.Generator().manual_seed(seed)
    first = (0.3 * torch.randn(FEATURES, HIDDEN, generator=generator)).requires_grad_()
    bias, last, skip, line = (
        torch.zeros(size, requires_grad=True) for size in (HIDDEN, HIDDEN, FEATURES + 1, 2)
    )
    optimizer = torch.optim.Adam([first, bias, last, skip, line], 0.03, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, STEPS)
    centre = float(new[:, 0].mean()) if len(new) else 0.0

    def draw(cases: Floats) -> Tensor:
        return torch.from_numpy(cases)[torch.randint(len(cases), (BATCH,), generator=generator)]

    def loss(log_odds: Tensor, batch: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            log_odds, batch[:, -2], batch[:, -1] / batch[:, -1].mean()
        )

    for _ in range(STEPS if len(own) and len(new) else 0):
        had, fresh = draw(own), draw(new)
        features = had[:, :FEATURES]
        total = loss(torch.tanh(features @ first + bias) @ last + features @ skip[:-1] + skip[-1], had)
        total += loss((fresh[:, 0] - centre) * (1 + line[0]) + centre + line[1], fresh)
        total += PRIOR * (last.square().sum() + 0.1 * skip[:-1].square().sum()) / len(own)
        optimizer.zero_grad()
        torch.autograd.backward(total + PRIOR * line[0] ** 2 / len(new))
        optimizer.step()
        schedule.step()
    slope = float(np.clip(1 + to_numpy(line)[0], 0.5, 2))
    direct = to_numpy(skip) / slope
    direct[-1] += centre - (centre + to_numpy(line)[1]) / slope
    layers = to_numpy(first), to_numpy(bias), to_numpy(last) / slope, direct
    return {f"repeat_{name}": Table.exact(values) for name, values in zip(LAYERS, layers, strict=True)}
