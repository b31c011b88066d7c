"""A site's signed list of releases, and the files that it vouches for."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tacitrec._update.fetch import Transport
from tacitrec_shared.durable import write_durably
from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import archive
from tacitrec_shared.format.experiments import experiments_of
from tacitrec_shared.format.parts import Part
from tacitrec_shared.format.site import METADATA, TARGETS, entries_of, stored_name

MAX_ROOT_BYTES = 2**17
MAX_TIMESTAMP_BYTES = 2**14
_VERIFIED = "verified.txt"  # what the last update found, under a fingerprint of the metadata that it checked

# TUF's client workflow. It gives the root's version, and when the first signature expires.
Refresh = Callable[[Path, bytes, Transport], tuple[int, datetime]]


class VerifiedSite:
    """A site's releases, once its metadata has passed every check. Raises BundleError or TransferError.

    Args:
        folder: Where the device keeps the metadata.
        root: The trusted root that the app ships.
        transport: The way to the site.
        refresh: It is not called if nothing has changed, as importing python-tuf takes most of an update.
    """

    def __init__(self, folder: Path, root: bytes, transport: Transport, refresh: Refresh) -> None:
        self._transport = transport
        expires = _expiry_if_unchanged(folder, root, transport)
        if expires is None:
            version, expires = refresh(folder, root, transport)
            write_durably(
                folder / _VERIFIED,
                archive.to_json([_fingerprint(folder, root), version, expires.timestamp()]),
            )
        self.expires: datetime = expires
        with archive.reading(transport.source, "tacitrec's"):
            fields = json.loads((folder / "targets.json").read_bytes())["signed"]
            self.entries, self.experiments = entries_of(fields), experiments_of(fields)
            self._targets: dict[str, Any] = fields["targets"]

    def target(self, name: str, limit: int) -> Part:
        """Raises BundleError unless the target `name` is listed with a hash and has at most `limit` bytes."""
        listed = self._targets.get(name)
        if listed is None or not str(listed["hashes"].get("sha256", "")).isalnum():
            raise BundleError(f"{self._transport.source} is refused: it offers {name} without a hash")
        if (length := listed["length"]) > limit:
            raise BundleError(f"{name} is refused: it has {length:,} bytes, past the limit of {limit:,}")
        return Part(stored_name(name, listed["hashes"]["sha256"]), length)

    def download(self, part: Part) -> bytes:
        """Raises TransferError, or BundleError unless the bytes of `part` match their signed hash."""
        data = self._transport.get(f"{TARGETS}/{part.file}", part.length)
        if not part.file.startswith(f"{hashlib.sha256(data).hexdigest()}."):
            raise BundleError(
                f"{part.file} from {self._transport.source} does not match its signed hash, so it is "
                "damaged or was tampered with"
            )
        return data


def _expiry_if_unchanged(folder: Path, root: bytes, transport: Transport) -> datetime | None:
    """None unless the site and the folder hold just what was verified last, and it has not expired.

    It makes the first two requests of TUF's workflow, and the transport keeps their answers for the rest.
    """
    with suppress(OSError, *archive.DAMAGE):
        fingerprint, version, expires = json.loads((folder / _VERIFIED).read_bytes())
        if (
            fingerprint == _fingerprint(folder, root)
            and datetime.now(UTC).timestamp() < expires
            and transport.peek(f"{METADATA}/{version + 1}.root.json", MAX_ROOT_BYTES) is None
            and transport.peek(f"{METADATA}/timestamp.json", MAX_TIMESTAMP_BYTES)
            == (folder / "timestamp.json").read_bytes()
        ):
            return datetime.fromtimestamp(expires, UTC)
    return None


def _fingerprint(folder: Path, root: bytes) -> str:
    files = [root, *(path.read_bytes() for path in sorted(folder.rglob("*.json")))]
    return hashlib.sha256(b"".join(hashlib.sha256(data).digest() for data in files)).hexdigest()
