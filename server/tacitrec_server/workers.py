"""The processes that read and sum together: one, or those that torchrun started."""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Array

T = TypeVar("T")
PATIENCE = timedelta(hours=6)


@dataclass(frozen=True)
class Workers:
    """Every worker must make the same calls in the same order. A lone one never imports torch."""

    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def total(self, values: Array) -> Array:
        """The sum of every worker's array, in place."""
        if self.size > 1:
            import torch.distributed

            torch.distributed.all_reduce(torch.from_numpy(values))
        return values

    def gather(self, value: T) -> list[T]:
        """Every worker's value, in the order of their ranks."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            import torch.distributed

            torch.distributed.all_gather_object(values, value)
        return values

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait at the end for every worker. If one has raised `InputError` or `OSError`, all raise it."""
        failure = None
        try:
            yield
        except (InputError, OSError) as error:
            failure = error
        if failure := next(filter(None, self.gather(failure)), None):
            raise failure

    def from_leader(self, work: Callable[[], T]) -> T:
        """What the leader makes of `work`. Its arrays are sent as they lie, since they may be a whole log."""
        if self.size == 1:
            return work()
        import torch.distributed

        buffers: list[pickle.PickleBuffer] = []
        with self.together():
            made: Any = work() if self.is_leader else None
        packed = pickle.dumps(made, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        packed, sizes = self.gather((packed, [each.raw().nbytes for each in buffers]))[0]
        parts: list[Any] = [each.raw() for each in buffers] if self.is_leader else [*map(bytearray, sizes)]
        for part in filter(len, parts):
            torch.distributed.broadcast(torch.frombuffer(part, dtype=torch.uint8), 0)
        return cast("T", made if self.is_leader else pickle.loads(packed, buffers=parts))


ALONE = Workers()


@contextmanager
def join_workers() -> Iterator[Workers]:
    """Join the workers that torchrun's environment names, if any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    import torch.distributed as distributed

    distributed.init_process_group("gloo", timeout=PATIENCE)
    try:
        yield Workers(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
