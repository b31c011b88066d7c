"""Reading a site. Nothing here needs a key, writes a file, or minds that the signatures have expired."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tacitrec import Bundle
from tacitrec_server.errors import InputError
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.repository import Repository


@dataclass(frozen=True)
class SiteRelease:
    """A release that the site still holds.

    `rollout` is a percentage, and 0 once it was halted or rolled back. `live` says that devices are being
    given it. `expires` is when devices stop accepting the site, unless it is signed again.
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

    @property
    def state(self) -> str:
        """In a word or two, for a table."""
        return f"live, {self.rollout:g}%" if self.live else "replaced" if self.rollout else "halted"


def releases(site: Path) -> list[SiteRelease]:
    """Oldest first. Raises InputError if `site` is not a site, or its metadata is damaged."""
    repository = Repository(site)
    index = ReleaseIndex(repository)
    return [
        SiteRelease(
            entry.number,
            entry.bundle_id,
            repository.path(entry.bundle_target),
            entry.catalog_version,
            repository.path(entry.catalog_target) if entry.catalog_version else None,
            entry.rollout,
            entry == index.general or 0 < entry.rollout < 100,
            datetime.fromtimestamp(entry.published, UTC),
            min(repository.expiry.values()),
        )
        for entry in index.entries
    ]


def expiry(site: Path) -> dict[str, datetime]:
    """When each TUF role's signature runs out. Raises InputError, as `releases` does."""
    return Repository(site).expiry


def current_bundle(site: Path) -> Bundle | None:
    """What a device outside any rollout has after an update, or None before the first release.

    Raises InputError if the site or that release is damaged.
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
