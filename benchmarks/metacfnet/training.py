"""Pre-train each branch with Adam, fuse them, then tune the whole with SGD. Validation chooses each epoch."""

import copy
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tacitrec_server.console.text import Progress
from tacitrec_server.errors import InputError

from .metrics import accuracy
from .network import Fusion, Matching, Representation
from .sampling import Masking, bags
from .splits import Clicks, Scores, Split, click_pairs, draw_unclicked, validation_split

NEGATIVES = 4
ADAM_RATE = 0.001
SGD_RATE_PER_EXAMPLE = 0.001 / 256  # the thesis's rate and batch; a larger batch takes a longer step
CASES_AT_ONCE = 128


@dataclass(frozen=True)
class Schedule:
    clicks_per_batch: int = 512  # each brings its negatives
    epochs: int = 40
    patience: int = 6
    tuning_epochs: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        if min(astuple(self)) < 0 or self.clicks_per_batch == 0:
            raise InputError("no setting may be negative, and a batch needs at least one click")

    @property
    def name(self) -> str:
        """Keeps the saved runs of different schedules apart."""
        return "-".join(map(str, astuple(self)))


@dataclass(frozen=True)
class Stage:
    """A network at its best validation epoch."""

    name: str  # "rl", "ml" or "fused"
    epoch: int
    scores: Scores  # logits, aligned with the test's candidates


def predict(network: nn.Module, split: Split) -> Scores:
    """Logits for `split.candidates`, from whole rows and columns."""
    by_item = split.clicks.T.tocsr()
    parts = []
    with torch.no_grad():
        for start in range(0, len(split.users), CASES_AT_ONCE):
            items = split.candidates[start : start + CASES_AT_ONCE]
            users = np.repeat(split.users[start : start + CASES_AT_ONCE], items.shape[1])
            parts.append(network(bags(split.clicks, users), bags(by_item, items.ravel())))
    return torch.cat(parts).numpy().reshape(split.candidates.shape)


def run_epoch(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    clicks: Clicks,
    masking: Masking,
    clicks_per_batch: int,
    rng: np.random.Generator,
) -> float:
    """One pass over the clicks, with fresh negatives and masks. Returns the mean loss."""
    by_item = clicks.T.tocsr()
    users, clicked = click_pairs(clicks)
    items = np.column_stack([clicked, draw_unclicked(clicks, users, NEGATIVES, rng)])
    labels = torch.tensor([1.0] + [0.0] * NEGATIVES)
    losses = []
    for batch in np.array_split(rng.permutation(len(users)), -(-len(users) // clicks_per_batch)):
        rows = bags(clicks, np.repeat(users[batch], 1 + NEGATIVES), rng if masking.rows else None)
        columns = bags(by_item, items[batch].ravel(), rng if masking.columns else None)
        loss = functional.binary_cross_entropy_with_logits(network(rows, columns), labels.repeat(len(batch)))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return float(np.mean(losses))


def train(test: Split, masking: Masking, schedule: Schedule, progress: Progress) -> Iterator[Stage]:
    """Both branches, then their fusion. The test lists are scored once a stage, after its epoch is chosen."""
    torch.manual_seed(schedule.seed)
    rng = np.random.default_rng(schedule.seed)
    validation = validation_split(test, rng)

    def fit(name: str, network: nn.Module, optimizer: torch.optim.Optimizer, epochs: int) -> Stage:
        best_hits = accuracy(validation, predict(network, validation)).hits.mean()
        best_epoch, best_weights = 0, copy.deepcopy(network.state_dict())
        for epoch in range(1, epochs + 1):
            started = time.process_time()
            loss = run_epoch(network, optimizer, validation.clicks, masking, schedule.clicks_per_batch, rng)
            scores = predict(network, validation)
            result = accuracy(validation, scores)
            progress(
                f"{name} epoch {epoch}: loss {loss:.4f}, validation {result}, "
                f"seen {accuracy(validation, scores, least_clicks=1)}, {time.process_time() - started:.1f} s"
            )
            if result.hits.mean() > best_hits:
                best_hits = result.hits.mean()
                best_epoch, best_weights = epoch, copy.deepcopy(network.state_dict())
            elif epoch - best_epoch >= schedule.patience:
                break
        network.load_state_dict(best_weights)
        return Stage(name, best_epoch, predict(network, test))

    branches = {"rl": Representation(*test.clicks.shape), "ml": Matching(*test.clicks.shape)}
    for name, branch in branches.items():
        yield fit(name, branch, torch.optim.Adam(branch.parameters(), ADAM_RATE, fused=True), schedule.epochs)
    whole = Fusion(list(branches.values()))
    rate = SGD_RATE_PER_EXAMPLE * schedule.clicks_per_batch * (1 + NEGATIVES)
    yield fit("fused", whole, torch.optim.SGD(whole.parameters(), rate), schedule.tuning_epochs)
