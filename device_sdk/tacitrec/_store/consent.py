"""What the user has allowed to be shared, and how far the sharing has got, in one small file.

It lies beside the database so that damage there cannot lose the secret that a withdrawal needs. Nothing here
sends: `tacitrec.sharing` does.
"""

import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from tacitrec._store.codec import PLAIN, Codec, is_encrypted
from tacitrec._store.records import MALFORMED
from tacitrec_shared.durable import write_durably
from tacitrec_shared.errors import StoreError
from tacitrec_shared.format.sharing import DEVICE_EPSILON

VERSION = 1


@dataclass(frozen=True)
class Contribution:
    """The events that were recorded under `label`, which never leaves the device.

    `revision` is the last that may have been sent. The collector at `url` is known to hold the first `held`
    events, which hash to `digest`. Unless `settled`, it may hold more after them. `stale` is how many it had
    acknowledged when the sending had to start over, until it acknowledges their replacement.
    """

    secret: str = field(default_factory=partial(secrets.token_hex, 32), repr=False)
    label: str = field(default_factory=partial(secrets.token_hex, 8))
    revision: int = 0
    url: str = ""
    held: int = 0
    digest: str = ""
    settled: bool = True
    stale: int = 0


@dataclass(frozen=True)
class Trial:
    """An experiment that the device has joined. `bit` is drawn once, when it has ended."""

    name: str
    sides: str  # a digest of both, in case a site uses the name for something else
    epsilon: float
    end: int
    until: int
    salt: int = field(default_factory=partial(secrets.randbits, 32))  # for the draws of its pages
    bit: int | None = None
    sent: bool = False


@dataclass(frozen=True)
class Consent:
    """There is a `contribution` while the history may be shared. `withdrawals` are earlier ones' secrets."""

    contribution: Contribution | None = None
    withdrawals: tuple[str, ...] = field(default=(), repr=False)
    experiments: bool = False
    max_epsilon: float = DEVICE_EPSILON
    trials: Mapping[str, Trial] = field(default_factory=dict)
    bytes_sent: int = 0

    def withdrawn(self) -> "Consent":
        """With no contribution. Even an unsent one is withdrawn, since a copy may have sent it."""
        sent = (self.contribution.secret,) if self.contribution else ()
        return replace(self, contribution=None, withdrawals=self.withdrawals + sent)

    def started_over(self) -> "Consent":
        """Any contribution is withdrawn, and what is recorded from now on goes under a new id."""
        return replace(self.withdrawn(), contribution=Contribution()) if self.contribution else self


NOTHING = Consent()


class ConsentFile:
    """Write only inside the database's transaction, which keeps other processes out."""

    def __init__(self, folder: Path, codec: Codec) -> None:
        self._path, self._codec = folder / "consent", codec
        self._parsed = b"", NOTHING

    def read(self) -> Consent:
        """A damaged file allows nothing. Raises OSError, or StoreError if a newer SDK wrote it."""
        try:
            frame = self._path.read_bytes()
        except FileNotFoundError:
            return NOTHING
        if frame != self._parsed[0]:
            self._parsed = frame, self._parse(frame)
        return self._parsed[1]

    def write(self, consent: Consent) -> None:
        """Raises OSError."""
        for path in self._path.parent.glob(f".{self._path.name}.*"):  # left by a crash
            path.unlink(missing_ok=True)
        write_durably(self._path, self._codec.encode({"version": VERSION, **asdict(consent)}), 0o600)

    def encrypt(self) -> None:
        """For a store that is being given its first key. Raises as `read` does."""
        if self.read() is not NOTHING and not is_encrypted(self._parsed[0]):
            self.write(self.read())

    def _parse(self, frame: bytes) -> Consent:
        try:
            data = (self._codec if is_encrypted(frame) else PLAIN).decode(frame)
            if (version := data.pop("version")) > VERSION:
                raise StoreError(f"{self._path} has the newer version {version}: upgrade tacitrec")
            return replace(
                Consent(**data),
                contribution=data["contribution"] and Contribution(**data["contribution"]),
                withdrawals=tuple(data["withdrawals"]),
                trials={name: Trial(**trial) for name, trial in data["trials"].items()},
            )
        except MALFORMED:
            return NOTHING
