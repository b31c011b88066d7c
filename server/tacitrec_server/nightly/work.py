"""The work folder: what one run leaves for the next. None of what stays there names a contributor."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tacitrec_server.errors import InputError
from tacitrec_shared.durable import make_folder, write_durably
from tacitrec_shared.format.archive import DAMAGE, to_json


@dataclass
class Made:
    """A bundle, and what it was made from.

    `inputs` is a hash of the data and the settings, and `withdrawals` is what it honours. It learned from no
    event after `until`, in seconds since 1970.
    """

    bundle_id: str = ""
    inputs: str = ""
    withdrawals: dict[str, Any] = field(default_factory=dict)
    until: float | None = None


@dataclass
class Candidate:
    """A bundle that waits in the folder, with each test user's gains from the live one and from it."""

    made: Made
    against: str
    gains: list[list[float]] = field(default_factory=list)
    unseen: bool = False


@dataclass
class State:
    """`audit` has the last audit's figures, and what they were for. The times are in seconds since 1970.

    `withdrawn_since` is when a run first saw a withdrawal that `released` does not leave out. Once a release
    does, that time becomes `retire_since`, until the earlier bundles are off the site.
    """

    released: Made = field(default_factory=Made)
    released_at: float = 0
    candidate: Candidate | None = None
    withdrawn_since: float | None = None
    retire_since: float | None = None
    audit: dict[str, Any] = field(default_factory=dict)


class Work:
    """Make one only while holding the folder's lock. Raises InputError if the state is damaged."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / "state.json"
        self.state = self._read() if self._path.exists() else State()
        self.sweep()

    def _read(self) -> State:
        try:
            saved = json.loads(self._path.read_bytes())
            if waiting := saved["candidate"]:
                saved["candidate"] = Candidate(**waiting | {"made": Made(**waiting["made"])})
            return State(**saved | {"released": Made(**saved["released"])})
        except DAMAGE as error:
            raise InputError(f"{self._path} is damaged. Delete it, and the next run trains anew") from error

    def save(self) -> None:
        """Write the state, and then delete what it no longer names."""
        write_durably(self._path, to_json(asdict(self.state)), 0o600)
        self.sweep()

    def bundle_path(self, made: Made) -> Path:
        """Where the candidate lies."""
        return self.folder / f"candidate-{made.bundle_id}.bundle"

    def keep(self, candidate: Candidate, packed: bytes) -> None:
        """Once this returns, the same inputs are never trained on again."""
        write_durably(self.bundle_path(candidate.made), packed, 0o600)
        self.state.candidate = candidate
        self.save()

    def sweep(self) -> None:
        """Delete what a killed run left: the reader's copies of events, half-written files, old bundles."""
        shutil.rmtree(self.folder / "scratch", ignore_errors=True)
        kept = self.state.candidate and self.bundle_path(self.state.candidate.made)
        for pattern in ("candidate-*.bundle", ".candidate-*.tmp", ".state.json.*.tmp"):
            for path in self.folder.glob(pattern):
                if path != kept:
                    path.unlink()

    def checkpoints(self, inputs: str) -> Path:
        """The folder for these inputs' checkpoints. Any others' are deleted, as someone may have left."""
        own = self.folder / f"checkpoints-{inputs}"
        for folder in self.folder.glob("checkpoints-*"):
            if folder != own:
                shutil.rmtree(folder)
        return own

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Have the process's temporary files here, where the next run finds any that a kill leaves."""
        make_folder(folder := self.folder / "scratch", 0o700)
        before, tempfile.tempdir = tempfile.tempdir, str(folder.resolve())
        try:
            yield
        finally:
            tempfile.tempdir = before
            shutil.rmtree(folder, ignore_errors=True)
