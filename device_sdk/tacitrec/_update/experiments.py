"""The experiments that the site listed at the last update, and the candidate bundle of one."""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tacitrec._update.installed import Installation
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format import archive
from tacitrec_shared.format.experiments import EXPERIMENTS_FIELD, Experiment, experiments_of


class ListedExperiments:
    """Readers need no lock; writers hold the updater's."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "experiments.json"
        self.candidate = Installation(folder / "candidate")
        self._parsed: tuple[bytes, list[Experiment]] = b"", []

    def read(self) -> list[Experiment]:
        """A file that cannot be read lists none."""
        with suppress(OSError, *archive.DAMAGE):
            raw, parsed = self._path.read_bytes(), self._parsed
            if raw != parsed[0]:
                parsed = self._parsed = raw, experiments_of(json.loads(raw))
            return parsed[1]
        return []

    def write(self, experiments: Sequence[Experiment]) -> None:
        """Raises OSError."""
        if list(experiments) != self.read():
            listed = {EXPERIMENTS_FIELD: [experiment.to_json() for experiment in experiments]}
            write_durably(self._path, archive.to_json(listed))

    def drop_candidate(self) -> None:
        """The next update tries again if this fails."""
        shutil.rmtree(self.candidate.folder, ignore_errors=True)
