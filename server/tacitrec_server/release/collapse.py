"""Whether a new bundle has lost much of what the live one has. It reads the two bundles and nothing else."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents

LEAST_SHARE = 0.5


@dataclass(frozen=True)
class Check:
    """One test of a new bundle, with what it `found` in words. `passed` is None if it could not be run."""

    name: str
    passed: bool | None
    found: str


def size_checks(
    live: Contents,
    new: Contents,
    learned_items: float = LEAST_SHARE,
    contributors: float = LEAST_SHARE,
    catalog: float = LEAST_SHARE,
) -> Iterator[Check]:
    """Each number is the least share of the live bundle's count that the new one must have."""
    yield _kept("learned_items", "learned items", live.learned, new.learned, learned_items)
    people = _contributors(live), _contributors(new)
    if people[0] is not None and people[1] is not None:
        yield _kept("contributors", "contributors", people[0], people[1], contributors)
    # Training adds a bare row for each learned item that the items file lacks, which would mask a cut file.
    if described := len(described_ids(live.catalog)):
        yield _kept("catalog", "described items", described, len(described_ids(new.catalog)), catalog)
    else:
        yield _kept("catalog", "items", len(live.catalog), len(new.catalog), catalog)


def described_ids(catalog: Catalog) -> list[str]:
    """The items that have a title, a tag or a further column."""
    rows = zip(catalog.ids, catalog.titles, catalog.tags, *catalog.columns.values(), strict=True)
    return [item_id for item_id, *cells in rows if any(cell not in (None, "", (), []) for cell in cells)]


def _contributors(contents: Contents) -> int | None:
    count = contents.card.get("contributors", contents.card.get("noised_contributors"))
    return count if type(count) is int and count >= 0 else None


def _kept(name: str, things: str, before: int, after: int, share: float) -> Check:
    """A count of n moves by about √n by chance, which matters where it is small."""
    passed = after + min(math.sqrt(before), after) >= share * before
    return Check(name, passed, f"{after:,} {things}, where the live bundle has {before:,}")
