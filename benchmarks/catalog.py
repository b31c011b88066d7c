"""How large is a catalog in each format, and what does opening it cost?

    python benchmarks/catalog.py --out build/catalog [--items 4000 100000 1000000]

Each generated item has an id, a title, up to three tags, a price and a brand, and a tenth of them are in no
order, as learned items are. The bundle has no model. Each is opened in a new process. Linux only.
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from tacitrec import Bundle
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.tables import Table


def generate(items: int) -> Catalog:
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


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def measure(path: Path) -> None:
    before, start = megabytes("VmRSS"), time.process_time()
    bundle = Bundle.load(path)
    seconds = time.process_time() - start
    held, peak = megabytes("VmRSS") - before, megabytes("VmHWM") - before
    print(
        f"{bundle}, {path.name}: {path.stat().st_size / 1e6:.3f} MB, opens in {seconds:.3f} s of CPU, ",
        end="",
    )
    print(f"holds {held:.0f} MB, peaks at {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--items", type=int, nargs="+", default=[4000, 100_000, 1_000_000])
    parser.add_argument("--out", type=Path, metavar="DIR", default=Path("build/catalog"))
    parser.add_argument("--open", type=Path, metavar="BUNDLE", help="measure just this file")
    args = parser.parse_args()
    if args.open:
        measure(args.open)
        return
    args.out.mkdir(parents=True, exist_ok=True)
    for items in args.items:
        catalog = generate(items)
        tables = {"popularity": Table.half(np.zeros(0)), "quality": Table.quantized(np.zeros(items))}
        path = args.out / "items.bundle"
        path.write_bytes(Contents(catalog, Feedback(), 0, "tags", tables).to_bytes())
        subprocess.run([sys.executable, __file__, "--open", path], check=True)


if __name__ == "__main__":
    main()
