"""What does the JavaScript SDK cost in Chromium, beside the Python SDK?

    python benchmarks/browser.py BUNDLE... [--items 20000]

It needs /usr/bin/chromium and `npm ci --prefix device_sdk/js`. A smaller bundle is first grown to that many
items, by repeating its rows with a little noise. Each SDK installs it from a site on loopback, and stores 100
events. A page is `Recommender.recommend()` just after a click, with every field read.

The SDKs take turns, and a page's time is the median of a tab's first 60. Opening runs from the navigation
of a new tab, and is the best of several. On a busy machine, go by the CPU times.
"""

import os

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

import argparse
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from flask import Flask, send_from_directory
from playwright.sync_api import BrowserContext, sync_playwright

from tacitrec import Recommender
from tacitrec_server import release
from tacitrec_server.console.text import table
from tacitrec_server.web.app import Server, create_app
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents, read_contents
from tacitrec_shared.format.tables import Table

PACKAGE = Path(__file__).parents[1] / "device_sdk" / "js"
EVENTS, PAGES = 100, 60
SETTLING = 2.0  # seconds. A new window keeps the cores busy with Chromium's own pages at first
Times = tuple[float, float]  # milliseconds by the clock, and of CPU
APP = """
import { Recommender } from "./src/index.js";
import { indexedDbStorage } from "./src/adapters/browser.js";

const read = (page) => page.map((item) => [item.title, item.uncertainty, item.reason.text]);
const download = async (path) => (await fetch(path)).arrayBuffer();
const open = (more) => Recommender.open({ storage: indexedDbStorage(), ...more });

globalThis.install = async ([trustedRoot, site, history]) => {
  const rec = await open({ trustedRoot });
  await rec.update(site);
  await rec.importHistory(history);
  await rec.close();
};
globalThis.nextPage = async (seed) => {
  const start = performance.now();
  globalThis.page = await rec.recommend(10, { seed });
  read(page);
  return performance.now() - start;
};
globalThis.click = () => rec.record(page[1].itemId, "click", { page });
if (location.search) {
  globalThis.firstPage = open({ fallbackBundle: () => download("model.bundle") }).then(async (rec) => {
    globalThis.rec = rec;
    await nextPage(0);
    return performance.now();
  });
}
"""


def grown(contents: Contents, items: int) -> Contents:
    """With the same shares of learned and rare items, and still most rated first."""
    old, rng = len(contents.catalog), np.random.default_rng(0)
    rows = np.arange(items) * old // items
    learned = rows[rows < contents.learned]
    scored = np.append(learned, contents.learned + np.arange(1 + len(contents.tags)))
    by_length = {old: rows, contents.learned: learned, contents.learned + 1 + len(contents.tags): scored}

    def repeated(table: Table) -> Table:
        stored = table.stored[by_length.get(len(table.stored), slice(None))]
        if stored.dtype == np.int8 and stored.ndim == 2:  # or copies would tie, and compress to nothing
            stored = (stored + rng.integers(-1, 2, stored.shape) * (stored != 0)).clip(-127, 127)
        return Table(stored.astype(table.stored.dtype), table.scale)

    texts, trends = contents.catalog.take(np.arange(items) % old), contents.trends
    ids = [f"item-{row}" for row in rng.permutation(items)]
    return replace(
        contents,
        catalog=Catalog(ids, texts.titles, texts.tags, texts.expires, texts.columns),
        learned=len(learned),
        tables={name: repeated(each) for name, each in contents.tables.items()},
        trends=trends and replace(trends, counts=repeated(trends.counts)),
    )


def history(contents: Contents) -> str:
    """An export of one event an hour, drawn by popularity."""
    rng, now, odds = np.random.default_rng(0), datetime.now(UTC), contents.popularity + 1e-4
    rows = rng.choice(len(odds), EVENTS, replace=False, p=odds / odds.sum())
    events = [
        {
            "item_id": contents.catalog.ids[row],
            "action": "click",
            "rating": int(rng.integers(2, 6)) if contents.card.get("feedback") == "stars" else None,
            "time": (now - timedelta(hours=EVENTS - place)).isoformat(),
        }
        for place, row in enumerate(rows)
    ]
    return json.dumps({"format": "tacitrec history", "version": 1, "events": events})


def python_page(rec: Recommender, seed: int) -> Times:
    clock, cpu = time.perf_counter(), time.thread_time()
    page = rec.recommend(10, seed=seed)
    [(item.title, item.uncertainty, item.reason.text) for item in page]
    times = 1000 * (time.perf_counter() - clock), 1000 * (time.thread_time() - cpu)
    rec.record(page[1].item_id, "click", page=page)
    return times


class Tab:
    """Its CPU time is that of the main thread's tasks."""

    def __init__(self, context: BrowserContext, url: str) -> None:
        self.page = context.new_page()
        self.session = context.new_cdp_session(self.page)
        self.session.send("Performance.enable", {"timeDomain": "threadTicks"})
        time.sleep(SETTLING)
        self.page.goto(url)

    def run(self, code: str) -> Any:
        answer = self.session.send("Runtime.evaluate", {"expression": code, "awaitPromise": True})
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def cpu(self) -> float:
        metrics = self.session.send("Performance.getMetrics")["metrics"]
        return next(1000 * float(each["value"]) for each in metrics if each["name"] == "TaskDuration")

    def first_page(self, personalized: bool) -> Times:
        times = self.run("firstPage"), self.cpu()
        assert self.run("page.length === 10 && page.personalized") == personalized
        return times

    def next_page(self, seed: int) -> Times:
        """The CPU time is less that of an empty call, which is what answering this script costs."""
        start, _, before = self.cpu(), self.run("Promise.resolve(0)"), self.cpu()
        times = self.run(f"nextPage({seed})"), self.cpu() - before - (before - start)
        self.run("click()")
        return times


def files(folder: Path) -> Flask:
    """Nothing is cached, so each tab compiles the script anew."""
    app = Flask(__name__)

    @app.get("/<name>")
    def file(name: str) -> Any:
        response = send_from_directory(folder, name)
        response.headers["Cache-Control"] = "no-store"
        return response

    return app


def measure(contents: Contents, folder: Path, openings: int) -> dict[str, str]:
    bundle, site, keys = folder / "model.bundle", folder / "site", folder / "keys"
    bundle.write_bytes(contents.to_bytes())
    root = release.init(site, keys)
    release.publish(bundle, site, keys)
    (folder / "index.html").write_text('<!doctype html><script src="app.js"></script>')
    esbuild = PACKAGE / "node_modules" / ".bin" / "esbuild"
    command = [str(esbuild), "--bundle", "--minify", "--log-level=error", f"--outfile={folder / 'app.js'}"]
    subprocess.run(command, input=APP, text=True, cwd=PACKAGE, check=True)

    opens: dict[str, list[Times]] = defaultdict(list)
    with (
        Server(create_app(site)) as source,
        Server(files(folder)) as app,
        Recommender(folder / "python", root) as rec,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path="/usr/bin/chromium") as browser,
        playwright.chromium.launch_persistent_context(
            folder / "profile", executable_path="/usr/bin/chromium"
        ) as returning,
    ):
        rec.update(source.url)
        rec.import_history(history(contents))
        given = json.dumps([root.read_text(), source.url, history(contents)])
        Tab(returning, f"{app.url}/index.html").run(f"install({given})")
        for _ in range(openings):
            with browser.new_context() as new:
                for name, context in ("first visit", new), ("return", returning):
                    tab = Tab(context, f"{app.url}/index.html?open")
                    opens[name].append(tab.first_page(personalized=context is returning))
                    tab.page.close()
        tab = Tab(returning, f"{app.url}/index.html?open")
        tab.first_page(personalized=True)
        ours, pythons = np.median([(tab.next_page(n), python_page(rec, n)) for n in range(PAGES)], axis=0)
    rows = {
        "A default page in Chromium": ours,
        "A default page in Python": pythons,
        "Chromium over Python": ours / pythons,
        **{f"Opening to the first page, on a {name}": np.min(each, axis=0) for name, each in opens.items()},
    }
    return {
        "Items, and those with a vector": f"{len(contents.catalog)}, {contents.learned}",
        "Bundle, MB": f"{bundle.stat().st_size / 1e6:.2f}",
        **{name: f"{clock:.2f} ({cpu:.2f})" for name, (clock, cpu) in rows.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundles", type=Path, nargs="+", metavar="BUNDLE")
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--openings", type=int, default=5)
    args = parser.parse_args()
    columns = []
    for path in args.bundles:
        contents = read_contents(path)[1]
        if len(contents.catalog) < args.items:
            contents = grown(contents, args.items)
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(contents, Path(folder), args.openings))
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    print(table(("Milliseconds (of CPU)", *(path.name for path in args.bundles)), rows))


if __name__ == "__main__":
    main()
