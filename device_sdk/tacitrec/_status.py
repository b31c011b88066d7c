"""Where a device stands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tacitrec._update.installed import Release


@dataclass(frozen=True)
class Status:
    """`source` is "download" for a verified release, "fallback" for the app's own bundle, or None.

    `release` describes the download. It is `stale` once its signatures have expired, but is still used.
    `personalizing` is the user's switch. `set_aside` lists the files of damaged stores and records, and
    `store_error` is the reason if the store could not be refreshed.
    """

    bundle_id: str | None
    source: Literal["download", "fallback"] | None
    release: Release | None
    stale: bool
    events: int
    personalizing: bool
    encrypted: bool
    set_aside: tuple[Path, ...]
    store_error: str | None
