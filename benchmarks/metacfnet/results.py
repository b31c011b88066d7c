"""A folder of finished runs. Each keeps its raw scores, so a new table or plot needs no training."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tacitrec_shared.durable import write_durably

from .splits import Scores


@dataclass(frozen=True)
class Run:
    scores: Scores  # aligned with the test's candidates
    epoch: int | None = None  # the one that validation chose, for a network


@dataclass(frozen=True)
class Results:
    """The runs on one split. A name is a model, with ".rl" or ".ml" for one branch of a network."""

    folder: Path

    def save(self, name: str, run: Run) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        data = io.BytesIO()
        np.savez(data, scores=run.scores, epoch=-1 if run.epoch is None else run.epoch)
        write_durably(self.folder / f"{name}.npz", data.getvalue())

    def load(self, name: str) -> Run | None:
        path = self.folder / f"{name}.npz"
        if not path.exists():
            return None
        with np.load(path) as saved:
            return Run(saved["scores"], None if saved["epoch"] < 0 else int(saved["epoch"]))
