"""The files that `tacitrec quality` writes. A cell is empty where there are no stars to go on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.events import Events
from tacitrec_server.quality.assess import Assessment
from tacitrec_shared.arrays import Floats, Mask
from tacitrec_shared.durable import write_durably


def holds_other_files(folder: Path) -> Path | None:
    """A file that the report would replace and did not write, such as a catalog that is also items.csv."""
    for name, header in (("items.csv", b"item_id,count,mean,"), ("raters.csv", b"user_id,count,fairness,")):
        if (folder / name).exists():
            with (folder / name).open("rb") as file:
                if file.read(len(header)) != header:
                    return folder / name
    return None


def write_report(folder: Path, events: Events, found: Assessment) -> None:
    """items.csv, best first. raters.csv and rings.txt name people, and so are for their owner alone."""
    starred = ~np.isnan(events.rating) & events.stars
    rated, rater = events.per_item(starred) > 0, events.per_user(starred) > 0
    items: dict[str, Sequence[object]] = {
        "item_id": events.item_ids,
        "count": found.count.tolist(),
        "mean": _cells(found.mean, rated),
        "goodness": _cells(found.goodness, rated),
        "quality": _cells(found.quality),
        "trimmed_10": _cells(found.trimmed_10, rated),
        "trimmed_25": _cells(found.trimmed_25, rated),
        "count_corrected": _cells(found.count_corrected, rated),
    }
    ring = {user: number for number, ring in enumerate(found.rings, 1) for user in ring.members.tolist()}
    users = np.arange(len(events.user_ids))
    raters: dict[str, Sequence[object]] = {
        "user_id": events.user_ids,
        "count": found.given.tolist(),
        "fairness": _cells(found.fairness, rater),
        "objectivity": _cells(found.objectivity, rater),
        "weight": _cells(found.weight),
        "ring": [ring.get(user, 0) for user in users.tolist()],
        "panel": np.isin(users, found.panel).astype(int).tolist(),
    }
    item_rows = list(zip(*items.values(), strict=True))
    best_first = (item_rows[item] for item in np.argsort(-found.quality, kind="stable"))
    folder.mkdir(parents=True, exist_ok=True)
    write_durably(folder / "items.csv", csv_bytes(list(items), best_first))
    write_durably(folder / "raters.csv", csv_bytes(list(raters), zip(*raters.values(), strict=True)), 0o600)
    spare = (f"{events.user_ids[user]}\n" for ring in found.rings for user in ring.members[1:].tolist())
    write_durably(folder / "rings.txt", "".join(spare).encode(), 0o600)


def _cells(values: Floats, known: "Mask | bool" = True) -> Sequence[object]:
    return list(np.where(known, (values.astype(float).round(6) + 0.0).astype(object), np.array(None)))
