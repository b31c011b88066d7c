"""The operator's promotions: their file, and whether they fit a release."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tacitrec import Bundle, Ranker
from tacitrec_server.config.toml_file import read_toml
from tacitrec_server.console.text import Progress
from tacitrec_server.errors import InputError
from tacitrec_shared.format.archive import to_json
from tacitrec_shared.format.promotions import MAX_PROMOTIONS, Promotion

_FIELDS = ("start", "end", "item", "position", "where", "factor")


def read_promotions(path: Path) -> list[Promotion]:
    """Read the TOML file at `path`, which has a `[[promotion]]` table for each. Raises InputError."""
    tables = read_toml(path)
    entries = tables.pop("promotion", [])
    if tables or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path}: each promotion must be a table under the line [[promotion]]")
    promotions = []
    for number, entry in enumerate(entries, 1):
        try:
            promotions.append(_promotion(entry))
        except ValueError as error:
            raise InputError(f"{path}, promotion {number}: {error}") from None
    return promotions


def _promotion(entry: dict[str, Any]) -> Promotion:
    if unknown := sorted(set(entry) - set(_FIELDS)):
        raise ValueError(f"there is no field {unknown[0]!r}; the fields are {', '.join(_FIELDS)}")
    for name in ("start", "end"):
        moment = entry.get(name)
        if not isinstance(moment, datetime) or moment.utcoffset() is None:
            raise ValueError(f"{name} must be a time with a zone and no quotes, such as 2030-11-29T00:00:00Z")
        entry[name] = moment.timestamp()
    return Promotion(**entry)


def check_promotions(
    promotions: Sequence[Promotion], bundle: Bundle, now: datetime, progress: Progress
) -> None:
    """A device passes over one that it cannot use, so a slip must show here. Raises InputError."""
    if len(promotions) > MAX_PROMOTIONS:
        raise InputError(f"there are {len(promotions):,} promotions, and the limit is {MAX_PROMOTIONS:,}")
    ranker = Ranker(bundle)
    for number, promotion in enumerate(promotions, 1):
        if promotion.item and bundle.item(promotion.item) is None:
            raise InputError(f"promotion {number} pins {promotion.item!r}, which the catalog lacks")
        try:
            to_json(promotion.to_json())
            start = datetime.fromtimestamp(max(promotion.start, now.timestamp()), UTC)
            among = [promotion.item] if promotion.item else None
            found = ranker.recommend(
                [], 1, mode="quality", candidates=among, where=promotion.where, now=start
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"promotion {number}: {error}") from None
        if promotion.end <= now.timestamp():
            progress(f"Warning: promotion {number} has already ended.")
        elif not found:
            progress(f"Warning: promotion {number} applies to no item that is on offer.")
