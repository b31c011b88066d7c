"""What one run leaves for the next. It is one file, so noise is never stored without the charge for it."""

import io
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from tacitrec_server.errors import InputError
from tacitrec_server.nightly.tally import Tally
from tacitrec_server.release.spending import Draw
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.archive import DAMAGE

FILE_NAME = "tally.npz"


@dataclass
class RecentCounts:
    """The noised counts behind the trends. Times are in seconds, and dates in seconds since 1970.

    Attributes:
        ids: The items.
        counts: Each one's, faded to `as_of`.
        variance: That of the noise that has been added to each count.
        people: A noised count of the people in them, faded alike.
        as_of: When they were last added to.
        half_life: How fast they fade.
        start: No event before this is added, since the model's own trends hold it.
        lag: How far the log was behind the clock when the model was drawn.
        checked: When the people with new events were last counted.
    """

    ids: list[str]
    counts: list[float]
    variance: float
    people: float
    as_of: float
    half_life: float
    start: float
    lag: float
    checked: float


@dataclass
class Answers:
    """The noised answers that are kept, to be used again for nothing.

    Attributes:
        unknown_draws: The ids of the ledger's draws that the tally did not know when these were drawn.
        model_people: How many people the last model was drawn from.
        model_time: When it was drawn.
        model_draw: The id of the kept model's noise.
        census: How many people could pay for a model, at `census_time`.
        arrivals: How many have joined since.
        recent: None where the model has no trends.
    """

    unknown_draws: list[str]
    model_people: float = 0
    model_time: float = 0
    model_draw: str = ""
    census: float = 0
    census_time: float = 0
    arrivals: float = 0
    recent: RecentCounts | None = None


@dataclass
class Offer:
    """The last model that a run was about to commit. The site tells whether it went out.

    Attributes:
        bundle_id: That of its release.
        time: When it was staged.
        retires: Whether the site's other models are to be deleted once it goes to all.
        inputs: With privacy off, a digest of what it was trained on.
        withdrawals: With privacy off, a digest of the withdrawals that it leaves out.
    """

    bundle_id: str = ""
    time: float = 0
    retires: bool = False
    inputs: str = ""
    withdrawals: str = ""


@dataclass
class Releases:
    """Where the releases stand.

    Attributes:
        offer: The last model that was staged.
        settings: A digest of the settings that the live model was last given.
        honoured: A digest of the withdrawals that no bundle on the site holds.
        withdrawn_since: When a run first saw a later one.
    """

    offer: Offer = field(default_factory=Offer)
    settings: str = ""
    honoured: str = ""
    withdrawn_since: float | None = None


_DESCRIBED = TypeAdapter(tuple[Releases, Answers | None, dict[str, Draw]])


class State:
    """Make one only while holding the work folder's lock. Raises InputError if the file is damaged.

    Attributes:
        releases: Where the releases stand.
        answers: None before the first private run.
        tally: What each person has paid.
        model: The bytes of the last private model that was drawn.
    """

    def __init__(self, work: Path) -> None:
        self._path = work / FILE_NAME
        self.releases, self.tally, self.model = Releases(), Tally(), b""
        self.answers: Answers | None = None
        if self._path.exists():
            self._read(self._path.read_bytes())

    def _read(self, data: bytes) -> None:
        try:
            saved = np.load(io.BytesIO(data))
            self.releases, self.answers, draws = _DESCRIBED.validate_json(saved["described"].tobytes())
            self.tally, self.model = Tally(saved["people"], saved["charges"], draws), saved["model"].tobytes()
        except DAMAGE as error:
            raise InputError(
                f"{self._path} is damaged. Restore it from a backup. If you delete it, everyone counts as "
                "having paid the most that they could have"
            ) from error

    def save(self) -> None:
        """Raises OSError, and the file is then as it was."""
        described = _DESCRIBED.dump_json((self.releases, self.answers, self.tally.draws))
        np.savez(
            packed := io.BytesIO(),
            described=np.frombuffer(described, np.uint8),
            model=np.frombuffer(self.model, np.uint8),
            people=self.tally.people,
            charges=self.tally.charges,
        )
        write_durably(self._path, packed.getvalue(), 0o600)
