"""Letting a killed run go on from its last finished round."""

import io
from pathlib import Path
from typing import Any

import torch

from tacitrec_server.scorers.workers import Workers
from tacitrec_shared.durable import write_durably


class Checkpoint:
    """Keeps nothing without a folder. `fingerprint` stands for the data and the settings of the run."""

    def __init__(self, folder: Path | None, fingerprint: str, workers: Workers) -> None:
        self._path = folder / f"checkpoint-{fingerprint}.pt" if folder else None
        self._team = workers

    def load(self) -> dict[str, Any] | None:
        def read() -> dict[str, Any] | None:
            if self._path is None or not self._path.exists():
                return None
            saved: dict[str, Any] = torch.load(self._path, "cpu", weights_only=True)
            return saved

        return self._team.from_leader(read)

    def save(self, state: dict[str, Any]) -> None:
        if self._path and self._team.is_leader:
            packed = io.BytesIO()
            torch.save(state, packed)
            write_durably(self._path, packed.getvalue(), 0o600)

    def discard(self) -> None:
        if self._path and self._team.is_leader:
            self._path.unlink(missing_ok=True)
