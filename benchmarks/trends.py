"""How much does `catalog --events` raise the trending page's hit rate, and how long does it take?

    python benchmarks/trends.py events.csv --out build/trends

The log has the columns user, item and time, in seconds. The trends are first counted from its earliest 60%,
and then refreshed from the last 12 hours. A hit is an event of the next hour whose item is among the top ten.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np

from tacitrec import Ranker
from tacitrec_server import release
from tacitrec_server.accounts.build import with_groups
from tacitrec_server.contributors import prepare
from tacitrec_server.data.read_events import read_events
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.settings import Settings

HOUR = 3600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    site, keys, part, bundle = (args.out / name for name in ("site", "keys", "part.csv", "model.bundle"))
    log = duckdb.read_csv(str(args.events), dtype={"user": "text", "item": "text"})
    columns = log.fetchnumpy()
    items, times = np.array(columns["item"], str), np.array(columns["time"])
    trained = float(np.quantile(times, 0.6))

    log.filter(f"time <= {trained}").write_csv(str(part))
    prepared = prepare(read_events(part), Catalog.of_ids(np.unique(items).tolist()))
    bundle.write_bytes(with_groups(prepared, "tags", Settings(), {}, 0, 20, 50, 50).to_bytes())
    release.init(site, keys)
    release.publish(bundle, site, keys)

    def top() -> list[str]:
        live = release.current_bundle(site)
        return [item.item_id for item in Ranker(live).recommend([], 10, mode="trending")] if live else []

    stale = top()
    for hours in (3, 6, 12, 24):
        now = trained + hours * HOUR
        log.filter(f"time > {now - 12 * HOUR} and time <= {now}").write_csv(str(part))
        command = ["catalog", "--events", part, "--site", site, "--keys", keys]
        before = sum(os.times()[2:4])
        subprocess.run([sys.executable, "-m", "tacitrec_server", *map(str, command)], check=True)
        seconds, coming = sum(os.times()[2:4]) - before, items[(times > now) & (times <= now + HOUR)]
        print(
            f"After {hours} h, of {len(coming):,} events: {np.isin(coming, stale).mean():.3f} as trained, "
            f"{np.isin(coming, top()).mean():.3f} refreshed, in {seconds:.1f} s of CPU"
        )


if __name__ == "__main__":
    main()
