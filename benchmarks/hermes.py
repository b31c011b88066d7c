"""What does the JavaScript SDK cost on Hermes, the engine of React Native, which has no JIT?

    python benchmarks/hermes.py BUNDLE... [--items 20000] [--before CHECKOUT BUNDLE]

It needs `npm ci --prefix device_sdk/js`. Each `channels` bundle is grown to that many items by repeating its
rows, and published. A device installs it and stores 100 events, in memory. `--before` adds a column for a
checkout of release 0.2, with a bundle that it trained.

Hermes has no CPU clock. So each figure is the CPU time of a process that repeats the step, less that of a
process that does not, over the number of repeats. It is a mean, with garbage collection included.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from tacitrec_server import release
from tacitrec_server.console.text import table
from tacitrec_shared.format.columns import spans
from tacitrec_shared.format.contents import Contents, read_contents
from tacitrec_shared.format.tables import Table

ROOT = Path(__file__).parents[1]
MODULES = ROOT / "device_sdk" / "js" / "node_modules"
HERMES = MODULES / "hermes-engine-cli" / ("osx-bin" if sys.platform == "darwin" else "linux64-bin") / "hermes"
EVENTS = 100
STEPS = {
    "A click and a default page": ("page", 40),
    "Opening to the first page": ("opening", 6),
    "An update that finds nothing": ("update", 20),
}
APP = """
import { memoryStorage, Recommender } from "./src/index.js";

function bytesOf(text) {
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}
const storage = memoryStorage();
const open = (site) => Recommender.open({
  storage,
  trustedRoot: site["root.json"],
  randomBytes: (count) => new Uint8Array(count).map(() => Math.random() * 256),
  async fetch(url) {
    const file = site[url.slice("https://site.test/".length)];
    return { status: file ? 200 : 404, arrayBuffer: async () => bytesOf(file ?? "").buffer };
  },
});

globalThis.install = async (site, history) => {
  const rec = await open(site);
  await rec.update("https://site.test");
  await rec.importHistory(history);
  await rec.close();
  const stored = {};
  for (const key of await storage.keys("")) {
    stored[key] = Buffer.from(await storage.get(key)).toString("latin1");
  }
  return JSON.stringify(stored);
};

globalThis.repeat = async (site, stored, step, times) => {
  for (const key in stored) await storage.set(key, bytesOf(stored[key]));
  let [rec, seed, page] = [await open(site), 0];
  async function show() {
    page = await rec.recommend(10, { seed: seed++ });
    const read = page.map((item) => [item.title, item.tags, item.uncertainty, item.reason.text]);
    if (read.length !== 10 || !page.personalized) throw new Error("the page is not a personal one");
  }
  const steps = {
    page: () => rec.record(page[1].itemId, "click", { page }).then(show),
    opening: () => rec.close().then(async () => { rec = await open(site); await show(); }),
    update: () => rec.update("https://site.test"),
  };
  await show();
  for (let n = 0; n < times; n++) await steps[step]();
  return "done";
};
"""
PUBLISH_BEFORE = """
import sys
from pathlib import Path
from browser import grown, history, read_contents, release

contents, folder = grown(read_contents(Path(sys.argv[1]))[1], int(sys.argv[2])), Path(sys.argv[3])
(folder / "model.bundle").write_bytes(contents.to_bytes())
release.init(folder / "site", folder / "keys")
release.publish(folder / "model.bundle", folder / "site", folder / "keys")
print(history(contents))
"""


def grown(contents: Contents, items: int) -> Contents:
    """With the same shares of learned items, vectors and links, and with today's trends."""
    old, tables, trends = len(contents.catalog), dict(contents.tables), contents.trends
    rows = np.arange(items) * old // items

    def repeated(each: Table) -> Table:
        return Table(each.stored[rows[rows < len(each.stored)]], each.scale)

    tables |= {name: repeated(tables[name]) for name in ("popularity", "quality", "vectors", "contexts")}
    starts = tables["link_starts"].stored.astype(np.intp)
    linked = rows[rows < len(starts) - 1]
    counts = np.diff(starts)[linked]
    sources, cells = spans(starts[linked], counts)
    first, end = (rows.searchsorted(tables["link_rows"].stored[cells], side) for side in ("left", "right"))
    tables["link_starts"] = Table.indices(np.append(0, counts.cumsum()))
    tables["link_rows"] = Table.indices(first + sources % (end - first))
    tables["link_values"] = Table(tables["link_values"].stored[cells], tables["link_values"].scale)
    ids = [f"item-{row}" for row in np.random.default_rng(0).permutation(items)]
    return replace(
        contents,
        catalog=replace(contents.catalog.take(rows), ids=ids),
        learned=len(tables["popularity"].stored),
        tables=tables,
        trends=trends and replace(trends, as_of=time.time(), counts=repeated(trends.counts)),
    )


def history(contents: Contents) -> str:
    """An export of one event an hour, drawn by popularity."""
    rng, now, odds = np.random.default_rng(0), datetime.now(UTC), contents.popularity + 1e-4
    rows = rng.choice(len(odds), EVENTS, replace=False, p=odds / odds.sum())
    events = [
        {
            "item_id": contents.catalog.ids[row],
            "action": "click",
            "rating": int(rng.integers(2, 6)) if contents.feedback.kind == "stars" else None,
            "time": (now - timedelta(hours=EVENTS - place)).isoformat(),
        }
        for place, row in enumerate(rows)
    ]
    return json.dumps({"format": "tacitrec history", "version": 1, "events": events})


def publish(checkout: Path, bundle: Path, items: int, folder: Path) -> str:
    """Make `folder / "site"` as that checkout would, and return a history for it."""
    if checkout != ROOT:
        path = os.pathsep.join(
            str(checkout / each) for each in ("shared", "device_sdk", "server", "benchmarks")
        )
        return run(sys.executable, "-c", PUBLISH_BEFORE, bundle, str(items), folder, PYTHONPATH=path)
    contents = grown(read_contents(bundle)[1], items)
    print(f"{bundle.name}: {contents.learned} learned, vectors {contents.tables['vectors'].stored.shape}")
    (folder / "model.bundle").write_bytes(contents.to_bytes())
    release.init(folder / "site", folder / "keys")
    release.publish(folder / "model.bundle", folder / "site", folder / "keys")
    return history(contents)


def run(*command: str | Path, given: str = "", cwd: Path = ROOT, **variables: str) -> str:
    environment = os.environ | variables
    return subprocess.check_output(command, input=given, cwd=cwd, env=environment, encoding="utf-8")


def built(checkout: Path, folder: Path) -> str:
    """The app with that checkout's SDK, as Expo would build it."""
    esbuild = MODULES / ".bin" / "esbuild", "--bundle", "--log-level=error", f"--outfile={folder / 'app.js'}"
    run(*esbuild, given=APP, cwd=checkout / "device_sdk" / "js", NODE_PATH=str(MODULES))
    return run("node", MODULES.with_name("test") / "engines" / "lower.mjs", folder / "app.js")


def installed(app: str, folder: Path, events: str) -> str:
    """The site's metadata and the device's storage, as arguments of `repeat`. Node does the installing."""
    paths = (path for path in (folder / "site").rglob("*") if path.is_file())
    site = {str(path.relative_to(folder / "site")): path.read_bytes().decode("latin1") for path in paths}
    stored = run("node", "-", given=f"{app}\ninstall(...{json.dumps([site, events])}).then(console.log)")
    metadata = {name: text for name, text in site.items() if not name.startswith("targets/")}
    return f"{json.dumps(metadata)}, {json.dumps(json.loads(stored))}"


def cpu_ms(script: str, folder: Path, rounds: int) -> float:
    """The least CPU time of some runs, once the script is bytecode as it is in an app."""
    (folder / "run.js").write_text(script, "utf-8")
    run(HERMES, "-O", "-w", "-emit-binary", "-out", folder / "run.hbc", folder / "run.js")
    used = [sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]
    for _ in range(rounds):
        if (said := run(HERMES, folder / "run.hbc")) != "done\n":
            sys.exit(f"The app failed: {said}")
        used.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
    return 1000 * float(np.diff(used).min())


def measure(checkout: Path, app: str, bundle: Path, items: int, rounds: int) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        given = installed(app, folder, publish(checkout, bundle.resolve(), items, folder))
        none, *totals = (
            cpu_ms(f"{app}\nrepeat({given}, '{step}', {times}).then(print, print)", folder, rounds)
            for step, times in (("page", 0), *STEPS.values())
        )
    return [f"{(total - none) / times:.0f}" for total, (_, times) in zip(totals, STEPS.values(), strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundles", type=Path, nargs="+", metavar="BUNDLE")
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--before", type=lambda path: Path(path).resolve(), nargs=2, metavar=("CHECKOUT", "BUNDLE")
    )
    args = parser.parse_args()
    cases = [(ROOT, bundle) for bundle in args.bundles] + ([args.before] if args.before else [])
    with tempfile.TemporaryDirectory() as name:
        apps = {checkout: built(checkout, Path(name)) for checkout in dict(cases)}
    columns = [
        measure(checkout, apps[checkout], bundle, args.items, args.rounds) for checkout, bundle in cases
    ]
    print(
        table(
            ("Milliseconds of CPU", *(each.name for _, each in cases)),
            list(zip(STEPS, *columns, strict=True)),
        )
    )


if __name__ == "__main__":
    main()
