"""python-tuf's client, fitted to a phone: durable writes, no links, and no files outside our folder."""

import hashlib
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from tuf.api import exceptions
from tuf.ngclient.config import UpdaterConfig
from tuf.ngclient.fetcher import FetcherInterface
from tuf.ngclient.updater import Updater

from tacitrec._update.fetch import Missing, Transport
from tacitrec_shared.durable import write_durably
from tacitrec_shared.errors import BundleError, TransferError
from tacitrec_shared.format import archive
from tacitrec_shared.format.experiments import experiments_of
from tacitrec_shared.format.parts import Part
from tacitrec_shared.format.site import METADATA, TARGETS, entries_of, stored_name

_LIMITS = UpdaterConfig(
    root_max_length=2**17, timestamp_max_length=2**14, snapshot_max_length=2**17, targets_max_length=2**20
)
# Roots that one update fetches, so that it ends whatever a site sends. The next goes on from there.
MAX_NEW_ROOTS = 4096
_MEANING: dict[type[Exception], str] = {
    exceptions.UnsignedMetadataError: "it is not signed by the keys that the trusted root names, so the root "
    "is another site's or the files were tampered with",
    exceptions.ExpiredMetadataError: "its signatures have expired, so it needs `tacitrec resign`, "
    "or an old copy is being served, or this device's clock is wrong",
    exceptions.BadVersionNumberError: "it is older than what this device has seen, or mixes two versions",
    exceptions.LengthOrHashMismatchError: "a file does not match its signed hash, so it is damaged or was "
    "tampered with",
}


class _Fetcher(FetcherInterface):
    def __init__(self, transport: Transport) -> None:
        self._transport, self._roots = transport, 0

    def _fetch(self, url: str) -> Iterator[bytes]:
        raise NotImplementedError("only download_bytes is used")

    def download_bytes(self, url: str, max_length: int) -> bytes:
        """The base class would spool through the system's temporary folder."""
        self._roots += url.endswith(".root.json")
        if self._roots > MAX_NEW_ROOTS:
            raise TransferError(
                f"{self._transport.source} has more new keys than one update takes: update again"
            )
        try:
            return self._transport.get(url, min(max_length, _LIMITS.targets_max_length))
        except Missing as error:
            if url.endswith(".root.json"):  # how TUF learns that the keys have not changed
                raise exceptions.DownloadHTTPError(str(error), 404) from error
            raise


class _Client(Updater):
    """These two hooks are not public in python-tuf, so tests check that they still take effect."""

    def _persist_file(self, filename: str, data: bytes) -> None:
        path = Path(filename)
        if not path.exists() or path.read_bytes() != data:
            write_durably(path, data)

    def _update_root_symlink(self) -> None:
        """Only a client with no `bootstrap` reads the link, and Android or Windows may allow none."""


class VerifiedSite:
    """A site's releases, once its metadata has passed every check. Raises BundleError or TransferError.

    Metadata is stored as it passes, even if a later step fails, so that a revoked key stays revoked.
    """

    def __init__(self, folder: Path, root: bytes, transport: Transport) -> None:
        self._transport = transport
        try:
            # python-tuf's own limit counts the roots that the device has followed before, too.
            config = replace(_LIMITS, max_root_rotations=sys.maxsize)
            client = _Client(
                str(folder), METADATA, fetcher=_Fetcher(transport), config=config, bootstrap=root
            )
        except (exceptions.RepositoryError, *archive.DAMAGE) as error:
            raise BundleError(f"the trusted root is damaged or is not a site's root.json: {error}") from error
        try:
            client.refresh()
            trusted = client._trusted_set
            self.entries = entries_of(trusted.targets.unrecognized_fields)
        except (exceptions.RepositoryError, *archive.DAMAGE) as error:
            meaning = _MEANING.get(type(error), "its metadata is damaged or is not tacitrec's")
            raise BundleError(f"{transport.source} is refused: {meaning} ({error})") from error
        self.experiments = experiments_of(trusted.targets.unrecognized_fields)
        self._targets = trusted.targets.targets
        self.expires: datetime = min(role.expires for role in trusted)

    def target(self, name: str, limit: int) -> Part:
        """Raises BundleError unless the target `name` is listed with a hash and has at most `limit` bytes."""
        listed = self._targets.get(name)
        if listed is None or not str(listed.hashes.get("sha256", "")).isalnum():
            raise BundleError(f"{self._transport.source} is refused: it offers {name} without a hash")
        if listed.length > limit:
            raise BundleError(
                f"{name} is refused: it has {listed.length:,} bytes, past the limit of {limit:,}"
            )
        return Part(stored_name(name, listed.hashes["sha256"]), listed.length)

    def download(self, part: Part) -> bytes:
        """Raises TransferError, or BundleError unless the bytes of `part` match their signed hash."""
        data = self._transport.get(f"{TARGETS}/{part.file}", part.length)
        if not part.file.startswith(f"{hashlib.sha256(data).hexdigest()}."):
            raise BundleError(
                f"{part.file} from {self._transport.source} does not match its signed hash, so it is "
                "damaged or was tampered with"
            )
        return data
