"""For tests of `Recommender`: a bundle of shelves whose right pages are plain to see, and a clock to turn."""

import time
from datetime import UTC, datetime, timedelta

import numpy as np

from tacitrec._store.records import digest
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.groups import Group
from tacitrec_shared.format.settings import Settings
from tacitrec_shared.format.tables import Table

SHELVES = ("jazz", "crime", "vegan", "grill")


def shelf_bundle(shelves=SHELVES, scorer="tags", accounts=None, first=0, size=60, expiring=(), **settings):
    """A bundle's bytes, with items such as "jazz-07". Each account lists one shelf, and has its name.

    `expiring` maps ids to the days that they have left.
    """
    ids = [f"{shelf}-{number:02}" for number in range(first, first + size) for shelf in shelves]
    tags = [(item_id.split("-")[0],) for item_id in ids]
    expires = [time.time() + expiring[each] * 86_400 if each in expiring else None for each in ids]
    catalog = Catalog(ids, [item_id.upper().replace("-", "") for item_id in ids], tags, expires)
    groups = [
        Group(name, 20, np.arange(shelves.index(shelf), len(ids), len(shelves)), np.linspace(0.9, 0.3, size))
        for name, shelf in ({shelf: shelf for shelf in shelves} if accounts is None else accounts).items()
    ]
    tables = {"popularity": Table.exact(np.zeros(0)), "quality": Table.exact(np.linspace(1, 0, len(ids)))}
    return Contents(catalog, Feedback(), 0, scorer, tables, Settings(**settings), groups).to_bytes()


class Clock:
    def __init__(self):
        self.now = datetime.now(UTC)

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


def ids(page):
    return [item.item_id for item in page]


def browse(rec, wanted, pages, **options):
    """Click whatever `wanted` picks, on some seeded pages."""
    for seed in range(pages):
        page = rec.recommend(seed=seed, **options)
        for item_id in filter(wanted, ids(page)):
            rec.record(item_id, page=page)


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def traces(item_id, folder):
    """Whether any file holds the id, as events do, and whether any holds its digest, as pages do."""
    return [text.encode() in everything_in(folder) for text in (item_id, digest(item_id))]
