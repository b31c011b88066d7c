"""The competitive voting model: P(choose i) = softmax(α_i · h_i) over the options of a trial.

Where a randomized log gives the helpfulness h, fit α. Where it does not, hold α and fit h.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tacitrec_server.errors import InputError
from tacitrec_server.votes.bias import Bias, unbiased
from tacitrec_server.votes.cues import fit_cue
from tacitrec_server.votes.helpfulness import FLOOR, naive_helpfulness, vote_shares
from tacitrec_server.votes.log import VoteLog
from tacitrec_shared.arrays import Floats, Ints, Mask

PENALTY = 0.3  # λ, on the mean of (α - 1)². From 0.1 to 1, the held-out loss is the same to 0.1%
PRIOR_VOTES = 0.5  # for each option (Jeffreys), so that one which nobody saw or chose stays finite
LEAST_ALPHA = 0.05  # at 0 or below, votes would count against an option
_STEPS, _RATE, _BATCH_TRIALS, _BATCH_PAIRS = 300, 0.005, 256, 30_000  # Adam, for the two networks


@dataclass(frozen=True, eq=False)
class Debiased:
    """The arrays are `(options,)`. `measured` marks the helpfulness that the randomized log gave."""

    bias: Bias
    naive: Floats
    helpfulness: Floats
    measured: Mask


def debias(
    log: VoteLog, randomized: VoteLog, form: str = "linear", *, penalty: float = PENALTY, seed: int = 0
) -> Debiased:
    """Fit α where `randomized` gives h, then h elsewhere. Raises `InputError` if the logs share no vote."""
    known = measured_helpfulness(log, randomized)
    bias = fit_bias(log, known, form, penalty, np.random.default_rng(seed))
    measured = np.bincount(log.group, np.isnan(known))[log.group] == 0  # h compares only within one source
    fitted = fit_helpfulness(log.take(~measured[log.option]), bias)
    return Debiased(bias, naive_helpfulness(log), np.where(measured, known, fitted), measured)


def debias_with(log: VoteLog, bias: Bias) -> Debiased:
    """With an α that was fitted earlier, and no randomized log."""
    measured = np.zeros(len(log.options), bool)
    return Debiased(bias, naive_helpfulness(log), fit_helpfulness(log, bias), measured)


def measured_helpfulness(log: VoteLog, randomized: VoteLog) -> Floats:
    """For each option of `log`, its helpfulness in `randomized`. NaN if that never showed it."""
    found = zip(randomized.options, naive_helpfulness(randomized), randomized.per_option(), strict=True)
    known = {option: value for option, value, shown in found if shown}
    return np.array([known.get(option, np.nan) for option in log.options])


def fit_bias(log: VoteLog, helpfulness: Floats, form: str, penalty: float, rng: np.random.Generator) -> Bias:
    """Minimize cross-entropy + penalty · mean (α − 1)², on the options whose `helpfulness` is not NaN.

    `helpfulness` is `(options,)`. Raises `InputError` if no trial has two such options.
    """
    cues = [fit_cue(name, values) for name, values in zip(log.cue_names, log.cues.T, strict=True)]
    log = log.take(~np.isnan(helpfulness[log.option]))
    sizes = np.bincount(log.trial)
    if sizes.max(initial=0) < 2:
        raise InputError(
            "no vote in the log is between options that the randomized log has too, so the bias cannot be "
            "measured. Both logs must use the same group and item ids"
        )
    bias = unbiased(form, cues, rng)
    inputs, true = bias.inputs(log), torch.from_numpy(helpfulness[log.option])
    layers = [layer.requires_grad_() for layer in (*bias.node, *bias.edge)]

    def loss(rows: Ints, trial: Ints) -> Tensor:
        alpha = bias.forward(inputs[rows], trial)
        chosen = _log_softmax(alpha * true[rows], trial)[torch.from_numpy(log.chosen[rows])]
        return penalty * (alpha - 1).square().mean() - chosen.mean()

    if form == "linear":
        _minimize(lambda: loss(np.arange(len(inputs)), log.trial), layers)
    else:
        adam, starts = torch.optim.Adam(layers), np.cumsum(sizes) - sizes
        size = min(log.trials, _BATCH_TRIALS)
        if bias.edge:
            size = min(size, int(_BATCH_PAIRS / np.mean(sizes**2)) + 1)
        for step in range(_STEPS):
            batch = rng.choice(log.trials, size, replace=False)
            trial = np.repeat(np.arange(size), sizes[batch])
            adam.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            adam.zero_grad()
            rows = starts[batch][trial] + np.arange(len(trial)) - np.searchsorted(trial, trial)
            torch.autograd.backward(loss(rows, trial))
            adam.step()
    for layer in layers:
        layer.requires_grad_(False)
    return bias


def fit_helpfulness(log: VoteLog, bias: Bias) -> Floats:
    """`(options,)`. Shifting h changes α · h, so the unknowns are shares, which fix each group's scale."""
    if not log.trials:
        return naive_helpfulness(log)
    alpha = torch.from_numpy(np.maximum(bias.alpha(log), LEAST_ALPHA))
    option, chosen = torch.from_numpy(log.option), torch.from_numpy(log.chosen)
    start = torch.from_numpy(np.log(vote_shares(log) + FLOOR))
    # An option with many votes is held tightly. Steps scaled to match let all groups converge together.
    stride = torch.from_numpy(1 / np.sqrt(log.per_option(log.chosen) + 1))
    steps = torch.zeros_like(start, requires_grad=True)

    def estimates() -> tuple[Tensor, Tensor]:
        log_share = _log_softmax(start + stride * steps, log.group)
        return log_share, torch.log1p(log_share.exp() / FLOOR)

    def loss() -> Tensor:
        log_share, helpfulness = estimates()
        likelihood = _log_softmax(alpha * helpfulness[option], log.trial)[chosen].sum()
        return -likelihood - PRIOR_VOTES * log_share.sum()

    _minimize(loss, [steps])
    return estimates()[1].detach().numpy()


def _log_softmax(scores: Tensor, segment: Ints) -> Tensor:
    """Within each segment, whatever its size."""
    index, count = torch.from_numpy(segment.astype(np.int64)), int(segment.max()) + 1
    top = scores.new_full((count,), -torch.inf).scatter_reduce(0, index, scores.detach(), "amax")
    scores = scores - top[index]
    return scores - scores.new_zeros(count).index_add(0, index, scores.exp())[index].log()


def _minimize(loss: Callable[[], Tensor], unknowns: Sequence[Tensor]) -> None:
    search = torch.optim.LBFGS(
        unknowns, max_iter=200, history_size=10, tolerance_grad=1e-6, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        search.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        return value.detach()

    search.step(evaluate)  # type: ignore[no-untyped-call]
