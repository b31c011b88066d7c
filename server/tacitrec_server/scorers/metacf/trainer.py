"""Steps of training, shared among the workers, and their state."""

import copy
import math
from typing import Any

import numpy as np
import torch

from tacitrec_server.console.progress import tracked
from tacitrec_server.privacy.capacity import Capacity
from tacitrec_server.scorers.metacf.encoder import Encoder
from tacitrec_server.scorers.optimizer import Optimizer
from tacitrec_server.scorers.shard import Shard, draw, kept_shares
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_server.scorers.workers import Workers

LEARNING_RATE = 8e-3
DECAY = 0.1
NEWCOMERS = 0.05  # of the examples
AVERAGING = 0.8  # over a round's steps: how far the published weights move toward the live ones in each
ROUND_STEPS = 80, 160  # one for every ten items, within these. Or a pass over the users, if that is more


class Trainer:
    """`average`, a running mean of the live weights, is the model that is judged and published."""

    def __init__(self, stats: Statistics, shard: Shard, workers: Workers, seed: int) -> None:
        self.stats, self.shard, self.workers, self.seed = stats, shard, workers, seed
        self.live = Encoder(stats, workers.device, torch.Generator().manual_seed(seed))
        self.average = copy.deepcopy(self.live, {id(stats): stats}).requires_grad_(False)
        self.optimizer = Optimizer(self.live, stats.items, workers, DECAY, (0.9, 0.999))
        self.batch = int(np.clip(stats.users // 250, min(128, max(stats.users // 4, 1)), 1024))
        self.steps = 0

    def run_round(self, number: int, penalty: float, half_life_days: float) -> None:
        """A round depends only on the state before it and its number, so a resumed run repeats it exactly."""
        shard, workers = self.shard, self.workers
        rng = np.random.default_rng([self.seed, number, workers.rank])
        users = shard.users(held_out=False)
        population = self.stats.users - self.stats.held_out
        steps = max(int(np.clip(self.stats.items // 10, *ROUND_STEPS)), population // self.batch)
        steps, period = self.optimizer.whole(steps), self.optimizer.period
        share = math.ceil(self.batch / workers.size)
        passes = [rng.permutation(users) for _ in range(math.ceil(steps * share / len(users)))]

        def penalize(parameter: torch.nn.Parameter, steps: int) -> None:
            if parameter.grad is not None and (parameter is self.live.own or parameter is self.live.by_tag):
                parameter.grad.add_(parameter, alpha=2 * steps * penalty / population)

        for batch in tracked("Training", np.concatenate(passes)[: steps * share].reshape(steps, share)):
            counts = shard.starts[batch + 1] - shard.starts[batch]
            kept = kept_shares(counts, rng, NEWCOMERS)
            examples = draw(shard, batch, kept, rng.random(share) < 0.5, half_life_days, rng)
            weights = shard.vote[batch] * Capacity.user_weights(counts, self.stats.events / self.stats.users)
            self.live.learn(shard, examples, weights / (share * workers.size), rng)
            self.optimizer.step(self.steps, LEARNING_RATE, penalize)
            self.steps += 1
            if self.steps % period == 0:
                moved = max(AVERAGING * period / steps, 4 / (self.steps // period + 4))
                for mean, now in zip(self.average.parameters(), self.live.parameters(), strict=True):
                    mean.lerp_(now.detach(), moved)

    def narrow(self, width: int) -> None:
        self.live.narrow(width)
        self.average.narrow(width)

    def state(self) -> dict[str, Any]:
        parts: dict[str, Any] = {"live": self.live, "average": self.average, "optimizer": self.optimizer}
        return copy.deepcopy(
            {name: part.state_dict() for name, part in parts.items()} | {"steps": self.steps}
        )

    def restore(self, state: dict[str, Any]) -> None:
        self.live.load_state_dict(state["live"])
        self.average.load_state_dict(state["average"])
        self.optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))
        self.steps = state["steps"]
