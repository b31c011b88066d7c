"""What do the commands cost on a large catalog, a wide one, and one that is past a limit?

    python benchmarks/catalog_commands.py new [--items 200000 1000000] [--columns 4]
    python benchmarks/catalog_commands.py wide
    python benchmarks/catalog_commands.py limits

Each figure is the CPU time of a whole command, in a new process. The site has one release. Linux only.
"""

import argparse
import csv
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import openpyxl

from tacitrec_shared.format.catalog import MAX_ITEMS, Catalog


def generate(items: int) -> Catalog:
    """Each item has an id, a title, up to three tags, a price and a brand."""
    rng = np.random.default_rng(0)
    words = ["".join(map(chr, rng.integers(97, 123, rng.integers(3, 9)))) for _ in range(5000)]

    def drawn(among: int, each: int) -> list[list[int]]:
        return list((among * rng.random((items, each)) ** 3).astype(int).tolist())

    ids = [f"SKU-{number:08}" for number in rng.permutation(3 * items)[:items].tolist()]
    ids[items // 10 :] = sorted(ids[items // 10 :])
    titles = [" ".join([words[word] for word in title]) for title in drawn(5000, 4)]
    tags = [tuple(words[tag] for tag in sorted(set(each))) for each in drawn(60, 3)]
    prices, brands = rng.lognormal(3, 1, items).round(2).tolist(), [words[each] for (each,) in drawn(500, 1)]
    return Catalog(ids, titles, tags, [None] * items, {"price": prices, "brand": brands})


def tacitrec(*words: object, refusal: str = "") -> str:
    """Stops the benchmark unless the command succeeds or, given a `refusal`, fails with those words."""
    command = [sys.executable, "-m", "tacitrec_server", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        said = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    if bool(status) != bool(refusal) or refusal not in said:
        sys.exit(said)
    return f"{used.ru_utime + used.ru_stime:.1f} s"


def write(path: Path, columns: dict[str, list]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def items_file(path: Path, items: int, columns: int, prefix: str = "") -> Path:
    """An id, a title, tags and a price. Further columns are by turns a brand, a count, a flag and a link."""
    catalog, rng = generate(items), np.random.default_rng(1)
    ids = [prefix + item_id for item_id in catalog.ids]
    cells = {"id": ids, "title": catalog.titles, "tags": list(map("|".join, catalog.tags))}
    cells["price"] = catalog.columns["price"]
    further = [
        lambda: rng.permutation(catalog.columns["brand"]).tolist(),
        lambda: rng.integers(0, 500, items).tolist(),
        lambda: rng.choice(["yes", "no"], items).tolist(),
        lambda: [f"https://shop.example/p/{item_id}" for item_id in ids],
    ]
    return write(path, cells | {f"field {n}": further[n % 4]() for n in range(columns - 4)})


def new_site(folder: Path, items: Path) -> list[object]:
    folder = Path(tempfile.mkdtemp(dir=folder))
    site = ["--site", folder / "site", "--keys", folder / "keys"]
    tacitrec("train", "--items", items, "--out", folder / "first.bundle")
    tacitrec("init", *site)
    tacitrec("publish", folder / "first.bundle", *site)
    return site


def new(folder: Path, args: argparse.Namespace) -> None:
    for items in args.items:
        site = new_site(folder, items_file(folder / "first.csv", 4000, args.columns, "first-"))
        added = tacitrec("catalog", items_file(folder / "new.csv", items, args.columns), *site)
        one = (folder / "new.csv").read_text().split("\n", 2)[1].partition(",")[0]
        withdrawn = tacitrec("catalog", "--withdraw", one, *site)
        changed = tacitrec("catalog", write(folder / "one.csv", {"id": [one], "price": [0.5]}), *site)
        print(f"{items:,} new items with {args.columns} columns: {added}.", end=" ")
        print(f"Then one --withdraw: {withdrawn}. Then one new price: {changed}")


def wide(folder: Path, args: argparse.Namespace) -> None:
    rng, ids = np.random.default_rng(0), [f"item-{n}" for n in range(200)]
    events = write(folder / "events.csv", {"user": [f"user-{n % 9}" for n in range(200)], "item": ids})

    def numbers(columns: int) -> Path:
        cells = {f"figure {n}": rng.lognormal(3, 1, len(ids)).round(2).tolist() for n in range(columns)}
        return write(folder / "wide.csv", {"id": ids, "title": ids} | cells)

    for columns in (1, 250):
        items, bundle = numbers(columns), folder / "wide.bundle"
        costs = {
            "check": tacitrec("check", events, "--items", items),
            "train": tacitrec("train", events, "--items", items, "--out", bundle),
            "inspect": tacitrec("inspect", bundle),
        }
        site = new_site(folder, items)
        costs["catalog"] = tacitrec("catalog", numbers(columns), *site)
        print(f"{len(ids)} items with {columns} numeric columns: {costs}")


def limits(folder: Path, args: argparse.Namespace) -> None:
    site = new_site(folder, items_file(folder / "first.csv", 100, 4))
    events = write(folder / "events.csv", {"user": ["a", "b"], "item": ["x", "y"]})
    rows = "SELECT 'new-' || n AS id, {} AS title, 'a|b' AS tags, n % 999 AS price FROM range({}) t(n)"
    cases = {
        "5,000,000": rows.format("'Item ' || n || ', large'", MAX_ITEMS + 1),
        "67,108,864": rows.format("sha256(n::TEXT) || sha256(n || 'x') || sha256(n || 'y')", 1_000_000),
    }
    forms = {"csv": "", "csv.gz": None, "jsonl": "(FORMAT json)", "json": "(ARRAY)", "parquet": ""}
    for limit, query in cases.items():
        for suffix, flags in forms.items():
            path = folder / f"items.{suffix}"
            if flags is None:
                with (folder / "items.csv").open("rb") as plain, gzip.open(path, "wb", 1) as packed:
                    shutil.copyfileobj(plain, packed)
            else:
                duckdb.sql(f"SET enable_progress_bar = false; COPY ({query}) TO '{path}' {flags}")
            print(f"Past {limit}, {suffix}: catalog {tacitrec('catalog', path, *site, refusal=limit)}")
        if limit == "5,000,000":
            path = long_workbook(folder / "items.xlsx")
            print(f"Past {limit}, xlsx: catalog {tacitrec('catalog', path, *site, refusal=limit)}")
            for command in (["check"], ["train", "--out", folder / "never.bundle"], ["evaluate"], ["audit"]):
                cost = tacitrec(*command, events, "--items", folder / "items.csv", refusal=limit)
                print(f"Past {limit}, csv: {command[0]} {cost}")
    query = rows.format("repeat(sha256(n::TEXT), 7)", 3_000_000)
    duckdb.sql(f"COPY ({query}) TO '{folder / 'items.csv'}'")
    out = ["--out", folder / "never.bundle"]
    cost = tacitrec("train", events, "--items", folder / "items.csv", *out, refusal="1,073,741,824")
    print(f"Past 1,073,741,824, csv: train {cost}")


def long_workbook(path: Path) -> Path:
    """Longer than a spreadsheet program would write."""
    book, short = openpyxl.Workbook(), path.with_name("short.xlsx")
    book.active.append(["id"])
    book.save(short)
    with (
        zipfile.ZipFile(short) as old,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out,
    ):
        for name in old.namelist():
            head, end, tail = old.read(name).partition(b"</sheetData>")
            numbers = range(2, MAX_ITEMS + 3) if end else ()
            rows = b"".join(b'<row r="%d"><c r="A%d"><v>%d</v></c></row>' % (n, n, n) for n in numbers)
            out.writestr(name, head + rows + end + tail)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cases = {case.__name__: case for case in (new, wide, limits)}
    parser.add_argument("case", choices=cases)
    parser.add_argument("--items", type=int, nargs="+", default=[200_000, 1_000_000])
    parser.add_argument("--columns", type=int, default=4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases[args.case](Path(folder), args)


if __name__ == "__main__":
    main()
