"""Reading a site. Nothing here needs a key, writes a file, or minds that the signatures have expired."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tacitrec import Bundle
from tacitrec_server.errors import InputError
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.repository import Repository
from tacitrec_server.release.spending import Spending
from tacitrec_shared.format.site import CANDIDATE


@dataclass(frozen=True)
class SiteRelease:
    """A release that the site still holds.

    `rollout` is the percentage that it was offered to, and 0 once it was halted or `rolled_back`. `share` is
    the percentage of devices that get it now, and it is `live` if any do.

    `catalog_path` lists its parts, and is None until its catalog differs from its bundle's.
    `whole` says that its files are there and match their signed hashes. `expires` is when the site's
    signatures expire.
    """

    number: int
    bundle_id: str
    bundle_path: Path
    catalog_version: int
    catalog_path: Path | None
    rollout: float
    live: bool
    published: datetime
    expires: datetime
    share: float = 0
    rolled_back: bool = False
    whole: bool = True

    @property
    def state(self) -> str:
        """In words, such as "live, 90%" or "rolled back"."""
        if self.number == CANDIDATE:
            state = "an experiment's candidate"
        elif self.live:
            state = f"live, {self.share:g}%"
        elif self.rollout:
            state = "replaced"
        else:
            state = "rolled back" if self.rolled_back else "halted"
        return state if self.whole else f"{state}, files damaged"


def releases(site: Path) -> list[SiteRelease]:
    """The releases on the `site`, oldest first. Raises InputError if it is no site, or is damaged."""
    repository = Repository(site)
    index = ReleaseIndex(repository)
    shares, left = {}, 100.0
    for entry in reversed(index.entries):  # as a device chooses
        shares[entry] = round(left * entry.rollout / 100, 2)
        left -= shares[entry]
    return [
        SiteRelease(
            entry.number,
            entry.bundle_id,
            repository.path(entry.bundle_target),
            entry.catalog_version,
            repository.path(entry.targets[-1]) if entry.catalog_version else None,
            entry.rollout,
            shares[entry] > 0,
            datetime.fromtimestamp(entry.published, UTC),
            min(repository.expiry.values()),
            shares[entry],
            entry.number in index.rolled_back,
            index.is_whole(entry),
        )
        for entry in index.entries
    ]


def problems(site: Path) -> list[str]:
    """What needs the operator, each with its remedy. Raises InputError, as `releases` does."""
    return ReleaseIndex(Repository(site)).problems()


def spending(site: Path) -> Spending:
    """The privacy budget that the site has used. Raises InputError, as `releases` does."""
    index = ReleaseIndex(Repository(site))
    return Spending().lost(time.time()) if index.ledger is None else index.spending


def expiry(site: Path) -> dict[str, datetime]:
    """When each TUF role's signature on the `site` expires. Raises InputError."""
    return Repository(site).expiry


def current_bundle(site: Path) -> Bundle | None:
    """The bundle that the `site` gives to devices outside any rollout, or None before any release.

    Raises InputError.
    """
    index = ReleaseIndex(Repository(site))
    return index.bundle(index.general) if index.general else None


def release_bundle(site: Path, number: int) -> Bundle:
    """That release's bundle, with its catalog update. Raises InputError if it is not there, or is damaged."""
    index = ReleaseIndex(Repository(site))
    for entry in index.entries:
        if entry.number == number:
            return index.bundle(entry)
    raise InputError(f"{site} does not hold release {number}")
