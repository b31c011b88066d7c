"""Steps of training, shared among the workers, and their state."""

import copy
import math
from typing import Any

import numpy as np
import torch

from tacitrec_server.privacy.capacity import Capacity
from tacitrec_server.scorers.metacf.encoder import Encoder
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
        named = dict(self.live.named_parameters())
        steady = [named.pop(name) for name in ("biases", "offset", "gate")]
        self.optimizer = torch.optim.AdamW(named.values(), LEARNING_RATE, weight_decay=DECAY, fused=True)
        self.optimizer.add_param_group({"params": steady, "weight_decay": 0.0})
        self.batch = int(np.clip(stats.users // 250, min(128, max(stats.users // 4, 1)), 1024))
        self.steps = 0

    def run_round(self, number: int, penalty: float, half_life_days: float) -> None:
        """A round depends only on the state before it and its number, so a resumed run repeats it exactly."""
        shard, workers = self.shard, self.workers
        rng = np.random.default_rng([self.seed, number, workers.rank])
        users = shard.users(held_out=False)
        population = self.stats.users - self.stats.held_out
        steps = max(int(np.clip(self.stats.items // 10, *ROUND_STEPS)), population // self.batch)
        share = math.ceil(self.batch / workers.size)
        passes = [rng.permutation(users) for _ in range(math.ceil(steps * share / len(users)))]
        parameters = list(self.live.parameters())
        for batch in np.concatenate(passes)[: steps * share].reshape(steps, share):
            counts = shard.starts[batch + 1] - shard.starts[batch]
            kept = kept_shares(counts, rng, NEWCOMERS)
            examples = draw(shard, batch, kept, rng.random(share) < 0.5, half_life_days, rng)
            weights = shard.vote[batch] * Capacity.user_weights(counts, self.stats.events / self.stats.users)
            self.optimizer.zero_grad()
            self.live.learn(shard, examples, weights / (share * workers.size), rng)
            workers.sum_gradients(parameters)
            with torch.no_grad():
                for vectors in (self.live.own, self.live.by_tag):
                    if vectors.grad is not None:
                        vectors.grad.add_(vectors, alpha=2 * penalty / population)
                self.optimizer.step()
                self.steps += 1
                for mean, now in zip(self.average.parameters(), parameters, strict=True):
                    mean.lerp_(now, max(AVERAGING / steps, 4 / (self.steps + 4)))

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
