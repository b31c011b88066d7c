"""The `updates` part of a case file: catalog updates to the bundle, and the catalog that each leaves."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from conformance.old_formats import update_bytes
from conformance.questions import NOW, UNKNOWN, some
from tacitrec import Bundle, Ranker
from tacitrec_shared.format.catalog import Catalog, Cell
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import Contents, read_contents
from tacitrec_shared.format.tables import Table

# What a careless reader would drop, merge or reorder.
TEXTS = [
    "\ufeffmark",
    "mark",
    "__proto__",
    "10",
    "9",
    "\U0001f350",
    "\uff21",
    "e\u0301",
    "\u00e9",
    "a\x00b",
    ' "a|b" ',
]
CELLS: dict[str, Sequence[Cell]] = {
    "case mixed": [None, False, True, 0.0, 1.0, "", "1", (), ("a", "\U0001f350"), ("a",)],
    "case cents": [-0.07, 19.99, 1.1, None],
    "case doubles": [1e-7, 2.0**53, -1 / 3],
    "__proto__": TEXTS,
}


def cases(bundle: Path, seed: int) -> list[dict[str, Any]]:
    """The first has no update, and so checks how the bundle's own catalog is read."""
    bundle_id, contents = read_contents(bundle)
    rng, ids = np.random.default_rng(seed), contents.catalog.ids
    now = contents.trends.as_of if contents.trends else NOW
    made = []
    for name, update in [("no update", None), *_updates(bundle_id, contents, rng)]:
        changed = [*update.items.ids, *sorted(update.withdrawn)] if update else []
        asked = list(dict.fromkeys([*changed, *some(ids, 10, rng), UNKNOWN]))
        packed = update and base64.b64encode(update_bytes(update)).decode()
        case = {"name": name, "update": packed, "now": now, "asked": asked}
        made.append(case | _answers(bundle_id, contents, case))
    return made


def differences(bundle: Path, cases: list[Mapping[str, Any]]) -> Iterator[str]:
    bundle_id, contents = read_contents(bundle)
    for case in cases:
        for name, ours in _answers(bundle_id, contents, case).items():
            if ours != case[name]:
                yield f"update {case['name']!r}: {name} differs"


def _updates(
    bundle_id: str, contents: Contents, rng: np.random.Generator
) -> Iterator[tuple[str, CatalogUpdate]]:
    base = contents.catalog
    empty = CatalogUpdate(bundle_id, 1, Catalog.of_ids([]), frozenset())
    new = [text for text in TEXTS if text not in base.row_of()]
    ids = [*new[:3], *some(base.ids, 6, rng), *new[3:]]

    def cycled(cells: Sequence[Any]) -> list[Any]:
        return [cells[row % len(cells)] for row in range(len(ids))]

    tags = [(), ("__proto__", "\U0001f350"), ("10", "9")]
    rows = Catalog(ids, cycled([*TEXTS, ""]), cycled(tags), cycled([None, -1.5, 4e9 + 0.25, 1e12]))
    yield "nothing", empty
    yield "withdrawals", replace(empty, withdrawn=frozenset([*base.ids[:5:2], UNKNOWN]))
    yield "rows without the bundle's columns", replace(empty, items=rows, withdrawn=frozenset(ids[::4]))
    columns = {name: cycled(cells) for name, cells in CELLS.items()}
    cleared = {name: cycled([None]) for name in list(base.columns)[:1]}
    yield "new columns", replace(empty, items=replace(rows, columns=columns | cleared))
    yield "a column and no rows", replace(empty, items=replace(empty.items, columns={"case empty": []}))
    if contents.trends:
        counts = rng.random((len(base) + len(new) - 1, 3), np.float32)  # the last item has no row
        counts[[len(base) + 1, 0, len(base) // 2]] += np.array([[30], [20], [10]])
        yield (
            "fresh trends",
            replace(empty, items=rows, trends=replace(contents.trends, counts=Table.half(counts.round()))),
        )


def _answers(bundle_id: str, contents: Contents, case: Mapping[str, Any]) -> dict[str, Any]:
    bundle = Bundle(bundle_id, contents)
    if case["update"] is not None:
        update = CatalogUpdate.from_bytes(base64.b64decode(case["update"]), bundle_id, "the case's update")
        bundle = Bundle(bundle_id, update.applied(contents), update.withdrawn)
    ranker, now, asked = Ranker(bundle), datetime.fromtimestamp(case["now"], UTC), case["asked"]
    shown = ranker.recommend([], len(asked), mode="quality", candidates=asked, now=now)
    trending = ranker.recommend([], 3, mode="trending", now=now) if contents.trends else []
    return {
        "added": list(bundle.item_ids[len(contents.catalog) :]),
        "items": [_item(bundle, item_id) for item_id in asked],
        "shown": [item.item_id for item in shown],
        "trending": [item.item_id for item in trending],
    }


def _item(bundle: Bundle, item_id: str) -> dict[str, Any] | None:
    if (item := bundle.item(item_id)) is None:
        return None
    return asdict(item) | {"tags": list(item.tags), "expires": item.expires and item.expires.timestamp()}
