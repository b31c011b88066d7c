"""The bytes that a device fetches as a shop changes, with the signed metadata and without HTTP's headers.

    python benchmarks/downloads.py BUNDLE [--items 5000] [--days 1]

The model is the bundle's. The catalog is filled up with made-up items, and each item gets an image link, a
price and a stock flag. Every hour 2% of the prices change.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tacitrec import Updater
from tacitrec_server import release
from tacitrec_server.console.text import table
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents, read_contents
from tacitrec_shared.format.tables import Table

CHANGING = 0.02


def shop(contents: Contents, count: int, rng: np.random.Generator) -> Contents:
    old = contents.catalog
    words = sorted({word for title in old.titles for word in title.split()})
    new = [f"sku-{number}" for number in range(len(old), count)]
    titles = [" ".join(rng.choice(words, 5)) for _ in new]
    tags = [old.tags[row] for row in rng.integers(len(old), size=len(new))]
    catalog = old.with_rows(Catalog(new, titles, tags, [None] * len(new)))
    columns = {
        "image": [f"https://example.com/images/{rng.bytes(16).hex()}.jpg" for _ in catalog.ids],
        "price": (rng.integers(100, 20_000, len(catalog)) / 100).tolist(),
        "stock": [True] * len(catalog),
    }
    catalog = replace(catalog, columns={**catalog.columns, **columns})
    quality = Table.quantized(np.pad(contents.quality, (0, len(new))))
    return replace(contents, catalog=catalog, tables={**contents.tables, "quality": quality})


def measure(contents: Contents, days: int, folder: Path, rng: np.random.Generator) -> dict[str, int]:
    site, keys = folder / "site", folder / "keys"
    root, ids = release.init(site, keys), contents.catalog.ids
    some = round(CHANGING * len(ids))

    def fetched(device: str = "current") -> int:
        sizes: list[int] = []
        Updater(folder / device, root, on_request=lambda _, size: sizes.append(size)).update(site)
        return sum(sizes)

    def new_model() -> Contents:
        popularity = Table.half(contents.popularity[: contents.learned] * rng.uniform(0.5, 1))
        return replace(contents, tables={**contents.tables, "popularity": popularity})

    for _ in range(5):  # a site in use lists five releases
        release.publish_contents(contents := new_model(), site, keys)
    sizes = {"A new device": fetched(), "Nothing new": fetched()}
    fetched("absent")
    total = 0
    for _ in range(24 * days):
        changed = Catalog.of_ids(rng.choice(ids, some, replace=False).tolist())
        prices = (rng.integers(100, 20_000, some) / 100).tolist()
        release.update_catalog(site, keys, replace(changed, columns={"price": prices}))
        total += fetched()
    sizes["A day of hourly prices, on average"] = total // days
    sizes[f"A device that missed all {24 * days} hours"], sizes["A new device, then"] = (
        fetched("absent"),
        fetched("new"),
    )

    stock = (rng.random(len(ids)) > CHANGING).tolist()
    catalog, trends = (
        replace(contents.catalog, columns={**contents.catalog.columns, "stock": stock}),
        contents.trends,
    )
    if trends:
        trends = replace(
            trends, as_of=trends.as_of + 86_400, counts=Table.exact(rng.gamma(trends.counts.values()))
        )
    release.publish_contents(contents := replace(contents, catalog=catalog, trends=trends), site, keys)
    sizes["A night of new trends and 2% of the stock"] = fetched()
    release.publish_contents(new_model(), site, keys)
    return sizes | {"A new model": fetched()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--items", type=int, default=5000)
    parser.add_argument("--days", type=int, default=1)
    args, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        sizes = measure(shop(read_contents(args.bundle)[1], args.items, rng), args.days, Path(folder), rng)
    print(table(("update", "bytes"), [(name, f"{size:,}") for name, size in sizes.items()]))


if __name__ == "__main__":
    main()
