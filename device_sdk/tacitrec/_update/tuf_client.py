"""python-tuf's client, fitted to a phone: durable writes, no links, and no files outside our folder."""

import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from tuf.api import exceptions
from tuf.ngclient.config import UpdaterConfig
from tuf.ngclient.fetcher import FetcherInterface
from tuf.ngclient.updater import Updater

from tacitrec._update.fetch import Missing, Transport
from tacitrec._update.verify import MAX_ROOT_BYTES, MAX_TIMESTAMP_BYTES
from tacitrec_shared.durable import write_durably
from tacitrec_shared.errors import BundleError, TransferError
from tacitrec_shared.format import archive
from tacitrec_shared.format.site import METADATA

_LIMITS = UpdaterConfig(
    max_root_rotations=sys.maxsize,  # this limit also counts the roots that the device has followed before
    root_max_length=MAX_ROOT_BYTES,
    timestamp_max_length=MAX_TIMESTAMP_BYTES,
    snapshot_max_length=2**17,
    targets_max_length=2**20,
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


def refresh(folder: Path, root: bytes, transport: Transport) -> tuple[int, datetime]:
    """Bring the metadata up to date. Gives the root's version, and when the first signature expires.

    Args:
        folder: Each file is stored there as it passes, even if a later one fails, so a revoked key stays so.
        root: The trusted root that the app ships.
        transport: The way to the site.

    Raises:
        BundleError: The root or the site's metadata fails a check.
        TransferError: A file cannot be fetched.
    """
    try:
        client = _Client(str(folder), METADATA, fetcher=_Fetcher(transport), config=_LIMITS, bootstrap=root)
    except (exceptions.RepositoryError, *archive.DAMAGE) as error:
        raise BundleError(f"the trusted root is damaged or is not a site's root.json: {error}") from error
    try:
        client.refresh()
    except (exceptions.RepositoryError, *archive.DAMAGE) as error:
        meaning = _MEANING.get(type(error), "its metadata is damaged or is not tacitrec's")
        raise BundleError(f"{transport.source} is refused: {meaning} ({error})") from error
    return client._trusted_set.root.version, min(role.expires for role in client._trusted_set)
