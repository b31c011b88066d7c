"""What the reference server sustains on loopback, and what a fleet costs behind a CDN.

    python benchmarks/serving.py BUNDLE [--seconds 5] [--clients 8] [--devices 10000000]

The peer is Python's `http.server` on the same folder. Each request opens a connection, as a device's does.
"Per CPU second" is what one core would sustain with no client beside it. It needs Linux's /proc.
"""

import argparse
import http.client
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tacitrec import Updater
from tacitrec_server import release
from tacitrec_server.console.text import table
from tacitrec_shared.format.contents import read_contents

NEW_ITEMS = 100  # in the catalog update
HEADER_BYTES = 500  # assumed, for a request and its response; TLS handshakes are left out


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def load(port: int, wanted: Sequence[tuple[str, int]], clients: int, seconds: float) -> int:
    """Fetch the paths in rounds until the time is up, checking each size. Gives the rounds made."""
    deadline = time.monotonic() + seconds

    def client(_: int) -> int:
        rounds = 0
        while time.monotonic() < deadline:
            for path, size in wanted:
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    connection.request("GET", path, headers={"Connection": "close"})
                    response = connection.getresponse()
                    body = response.read()
                if not (len(body) == size if size else response.status == 404):
                    raise RuntimeError(f"{path}: {response.status}, with {len(body):,} bytes")
            rounds += 1
        return rounds

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients)))


def record_updates(bundle: Path, scratch: Path) -> dict[str, list[tuple[str, int]]]:
    """The paths and sizes that a real device fetches for each kind of update."""
    site, keys = scratch / "site", scratch / "keys"
    heard: list[tuple[str, int]] = []
    device = Updater(
        scratch / "device",
        release.init(site, keys),
        on_request=lambda url, size: heard.append((url.removeprefix(str(site)), size)),
    )

    def fetched() -> list[tuple[str, int]]:
        heard.clear()
        device.update(site)
        return list(heard)

    contents = read_contents(bundle)[1]
    for edition in range(5):  # a site in use lists five releases
        (scratch / "next").write_bytes(
            replace(contents, card={**contents.card, "edition": edition}).to_bytes()
        )
        release.publish(scratch / "next", site, keys)
    new_bundle = fetched()
    items = contents.catalog.select(contents.catalog.ids[:NEW_ITEMS])
    release.update_catalog(site, keys, replace(items, ids=[f"new-{item_id}" for item_id in items.ids]))
    return {"new bundle": new_bundle, "catalog update": fetched(), "nothing new": fetched()}


def print_throughput(
    site: Path, updates: dict[str, list[tuple[str, int]]], clients: int, seconds: float
) -> None:
    servers = {
        "tacitrec serve": ["tacitrec_server", "serve", "--site", str(site), "--port", "0"],
        "http.server": ["http.server", "--bind", "127.0.0.1", "--directory", str(site), "0"],
    }
    rows = []
    for name, arguments in servers.items():
        command = [sys.executable, "-u", "-m", *arguments]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                assert server.stdout is not None
                port = int(re.findall(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[0])
                # The timestamp is the only file that has changed since, and not in size.
                for kind, wanted in updates.items():
                    start, cpu = time.monotonic(), cpu_seconds(server.pid)
                    rounds = load(port, wanted, clients, seconds)
                    wall, cpu = time.monotonic() - start, cpu_seconds(server.pid) - cpu
                    rates = rounds / wall, rounds / cpu, rounds * len(wanted) / cpu
                    rows.append((name, kind, *(f"{rate:,.0f}" for rate in rates)))
            finally:
                server.terminate()
    print(table(("server", "update", "updates/s", "updates/CPU s", "requests/CPU s"), rows), end="\n\n")


def print_fleet(updates: dict[str, list[tuple[str, int]]], devices: int) -> None:
    cost = {
        kind: (len(wanted), sum(size + HEADER_BYTES for _, size in wanted))
        for kind, wanted in updates.items()
    }
    print(table(("update", "requests", "bytes with headers"), [(kind, *pair) for kind, pair in cost.items()]))
    rows = []
    for name, checks, bundles in (
        ("daily, weekly", 30, 4),
        ("daily, daily", 30, 30),
        ("hourly, weekly", 720, 4),
    ):
        requests, size = (
            devices * (bundles * cost["new bundle"][n] + (checks - bundles) * cost["catalog update"][n])
            for n in (0, 1)
        )
        rows.append((name, f"{requests / 1e9:.1f}", f"{requests / (30 * 86400):,.0f}", f"{size / 1e12:,.1f}"))
    print(f"\n{devices:,} devices for 30 days, where every check finds a new bundle or a catalog update:")
    print(table(("checks, bundles", "billion requests", "requests/s", "TB"), rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--devices", type=int, default=10_000_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        updates = record_updates(args.bundle, Path(scratch))
        print(f"bundle: {args.bundle.stat().st_size:,} bytes\n")
        print_throughput(Path(scratch) / "site", updates, args.clients, args.seconds)
    print_fleet(updates, args.devices)


if __name__ == "__main__":
    main()
