"""The processes that train together: one, or those that torchrun started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as distributed

from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Floats
from tacitrec_shared.errors import TacitrecError

T = TypeVar("T")
PATIENCE = timedelta(hours=6)  # the others wait while the leader reads the data


@dataclass(frozen=True)
class Workers:
    """Every worker must make the same calls in the same order."""

    rank: int = 0
    size: int = 1
    device: str = "cpu"

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def total(self, values: Floats) -> Floats:
        """The sum of every worker's array."""
        if self.size == 1:
            return values
        summed = torch.from_numpy(values.copy())
        distributed.all_reduce(summed)
        return summed.numpy()

    def joined(self, rows: Floats) -> Floats:
        """Every worker's rows, in the order of their ranks."""
        if self.size == 1:
            return rows
        parts: list[Any] = [None] * self.size
        distributed.all_gather_object(parts, rows)
        return np.concatenate(parts)

    def sum_gradients(self, parameters: list[torch.nn.Parameter]) -> None:
        if self.size > 1:
            gradients = [each.grad for each in parameters if each.grad is not None]
            flat = torch.cat([gradient.ravel() for gradient in gradients])
            distributed.all_reduce(flat)
            sums = torch.split(flat, [each.numel() for each in gradients])
            for gradient, summed in zip(gradients, sums, strict=True):
                gradient.copy_(summed.view_as(gradient))

    def from_leader(self, work: Callable[[], T]) -> T:
        """What the leader makes of `work`. If its input is bad, every worker stops with the same message."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_leader:
            try:
                outcome[0] = work()
            except (TacitrecError, ValueError, OSError) as error:
                outcome[1] = str(error)
        distributed.broadcast_object_list(outcome, device=torch.device("cpu"))
        if outcome[1] is not None:
            raise InputError(outcome[1])
        result: T = outcome[0]
        return result


@contextmanager
def join_workers(device: str = "cpu") -> Iterator[Workers]:
    """Join the workers that torchrun's environment names, if any."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    if device == "cuda" and size > 1:
        device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {device} cannot be used: {str(error).splitlines()[0]}") from None
    if size == 1:
        yield Workers(device=device)
        return
    distributed.init_process_group("gloo" if device == "cpu" else "cpu:gloo,cuda:nccl", timeout=PATIENCE)
    try:
        yield Workers(distributed.get_rank(), size, device)
    finally:
        distributed.destroy_process_group()
