"""AdamW for a model with a row for each item, at a cost that does not grow with the catalog."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from tacitrec_server.scorers.workers import Workers

ROWS_A_STEP = 12_000  # updating this many costs about a tenth of a step
BY_ITEM, STEADY = ("own", "gains", "biases"), ("biases", "offset", "gate", "scale")


class Optimizer:
    """In a large catalog the items' rows gather their gradients over `period` steps, and then move once.

    A step touches few of them, and Adam divides by a gradient's root mean square, which gathering raises by
    √period. So their rate and their decay are raised by as much, and they move as far as they would have.
    The parameters named in STEADY do not decay.
    """

    def __init__(
        self, model: nn.Module, items: int, workers: Workers, decay: float, betas: tuple[float, float]
    ) -> None:
        self.period, self._workers = math.ceil(items / ROWS_A_STEP), workers
        named = dict(model.named_parameters())
        self._parts = []
        for by_item, period in ((False, 1), (True, self.period)):
            own = {name: each for name, each in named.items() if (name in BY_ITEM) == by_item}
            groups: list[dict[str, Any]] = [
                {"params": [own[name] for name in own if name not in STEADY]},
                {"params": [own[name] for name in own if name in STEADY], "weight_decay": 0.0},
            ]
            slower = betas[0] ** period, betas[1]
            adam = torch.optim.AdamW(groups, betas=slower, weight_decay=decay * period**0.5, fused=True)
            self._parts.append((adam, list(own.values()), period))
        for parameter in named.values():
            parameter.grad = torch.zeros_like(parameter)  # so that sparse gradients are added in place

    def whole(self, steps: float) -> int:
        """Rounded up to whole periods, after which no gradient waits and the state can be saved."""
        return math.ceil(steps / self.period) * self.period

    @torch.no_grad()
    def step(
        self, number: int, rate: float, before: Callable[[nn.Parameter, int], None] | None = None
    ) -> None:
        """`number` counts from 0. `before` is called with each parameter that is about to move, and the
        number of steps in its gradient."""
        for adam, parameters, period in self._parts:
            if (number + 1) % period == 0:
                self._workers.sum_gradients(parameters)
                if before:
                    for parameter in parameters:
                        before(parameter, period)
                for group in adam.param_groups:
                    group["lr"] = rate * period**0.5
                adam.step()
                adam.zero_grad(set_to_none=False)

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [adam.state_dict() for adam, _, _ in self._parts]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for (adam, _, _), saved in zip(self._parts, state["parts"], strict=True):
            adam.load_state_dict(saved)
