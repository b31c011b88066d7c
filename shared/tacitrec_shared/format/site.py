"""What a site tells devices, beyond TUF itself. docs/spec/site.md describes the layout."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tacitrec_shared.format.archive import FORMAT, SDK_VERSION, version_parts

METADATA = "metadata"
TARGETS = "targets"
ROLES = ("root", "targets", "snapshot", "timestamp")  # TUF's, each with a key of its own
RELEASES_FIELD = "x-tacitrec-releases"  # in the signed targets metadata, oldest first
IN_PARTS = 3  # the first format whose releases come in parts
CANDIDATE = 0  # the number of an experiment's bundle, which is listed first and offered to no device


@dataclass(frozen=True)
class ReleaseEntry:
    """One release, as the site lists it.

    `rollout` is the percentage of devices that should take it: 0 once it was halted or rolled back.
    `catalog_version` is 0 while its bundle has no catalog update. `published` is in seconds since 1970.
    """

    number: int
    bundle_id: str
    format: int
    lowest_sdk: str
    rollout: float
    catalog_version: int
    published: int

    @property
    def bundle_target(self) -> str:
        """The bundle as it was published. From format 3 on, devices fetch its parts instead."""
        return f"{self.bundle_id}.bundle"

    @property
    def parts_target(self) -> str:
        """The list of the files that a device fetches, from format 3 on."""
        return f"{self.bundle_id}.parts"

    @property
    def catalog_target(self) -> str:
        """The catalog update of a release of format 1 or 2."""
        return f"{self.bundle_id}.catalog"

    @property
    def targets(self) -> list[str]:
        """Those of the three that this release has."""
        if self.format >= IN_PARTS:
            return [self.bundle_target, self.parts_target]
        return [self.bundle_target, self.catalog_target] if self.catalog_version else [self.bundle_target]

    @property
    def readable(self) -> bool:
        """Whether this version of the SDK can load it."""
        return self.format <= FORMAT and version_parts(self.lowest_sdk) <= version_parts(SDK_VERSION)

    def to_json(self) -> dict[str, Any]:
        fields = dict(vars(self))
        fields["basis_points"] = round(fields.pop("rollout") * 100)  # TUF's canonical JSON has no fractions
        return fields

    @classmethod
    def from_json(cls, data: Any) -> "ReleaseEntry":
        """Raises ValueError, TypeError or KeyError. Fields that a later version adds are ignored."""
        if not re.fullmatch(r"[0-9a-f]+", data["bundle_id"]):
            raise ValueError("a release has a malformed bundle id")
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)*", data["lowest_sdk"]):
            raise ValueError("a release has a malformed SDK version")
        return cls(
            int(data["number"]),
            data["bundle_id"],
            int(data["format"]),
            data["lowest_sdk"],
            int(data["basis_points"]) / 100,
            int(data["catalog_version"]),
            int(data["published"]),
        )


def entries_of(fields: Mapping[str, Any]) -> list[ReleaseEntry]:
    """From the targets metadata's own `fields`. Raises ValueError, TypeError or KeyError."""
    return [ReleaseEntry.from_json(entry) for entry in fields[RELEASES_FIELD]]


def choose(entries: Sequence[ReleaseEntry], bucket: Callable[[int], float]) -> ReleaseEntry | None:
    """The newest release that this SDK reads and whose rollout takes the device in.

    Args:
        entries: The site's list, oldest first.
        bucket: It gives the device's place, from 0 up to 100, in the release of that number. It is asked only
            about a release that is part of the way out.
    """
    for entry in reversed(entries):
        if (
            entry.readable
            and entry.rollout
            and (entry.rollout >= 100 or bucket(entry.number) < entry.rollout)
        ):
            return entry
    return None


def stored_name(target: str, sha256: str) -> str:
    """The file of the `target` with this `sha256`, under TUF's consistent snapshots."""
    return f"{sha256}.{target}"
