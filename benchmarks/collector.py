"""What `tacitrec collect` sustains on loopback, and whether a kill loses anything that it acknowledged.

    python benchmarks/collector.py [--seconds 10] [--clients 32] [--kills 50] [--folder DIR]

Each request opens a connection, as a device's does. The inbox is made under `--folder`, whose disk decides
what a sync costs. "Per CPU second" is what one core would sustain with no client beside it. It needs Linux.
"""

import argparse
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tacitrec_server import experiments, release
from tacitrec_server.console.text import table
from tacitrec_server.data.inbox import bit_counts, contributions, summary
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.sharing import BIT, CONTRIBUTION, WITHDRAWAL, contributor_id
from tacitrec_shared.format.tables import Table

Process = subprocess.Popen[str]
Request = tuple[str, dict[str, Any]]


def site_beside(inbox: Path) -> Path:
    """A site with an experiment that takes bits now."""
    site, keys, bundle = (inbox.with_suffix(suffix) for suffix in (".site", ".keys", ".bundle"))
    if not site.exists():
        tables = {"popularity": Table.exact(np.zeros(0)), "quality": Table.exact(np.zeros(1))}
        bundle.write_bytes(Contents(Catalog.of_ids(["sku"]), Feedback(), 0, "tags", tables).to_bytes())
        release.init(site, keys)
        release.publish(bundle, site, keys)
        experiments.start(site, keys, "load", experiments.Side(""), experiments.Side(""))
        experiments.stop(site, keys, "load")
    return site


@contextmanager
def collector(inbox: Path) -> Iterator[tuple[Process, int]]:
    """The real command, with its port. The limits on one address are lifted, as all clients share one."""
    flags = ["--inbox", str(inbox), "--site", str(site_beside(inbox)), "--port", "0"]
    flags += ["--rate", "1000000", "--address-megabytes", "1000000"]
    command = [sys.executable, "-m", "tacitrec_server", "collect", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout is not None
            yield process, int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.kill()


def acknowledged(port: int, path: str, fields: dict[str, Any]) -> bool:
    """False if no answer came. A bare socket leaves more of the CPU to the collector than a library would."""
    body = json.dumps(fields).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    try:
        with socket.create_connection(("127.0.0.1", port), 60) as connection:
            connection.sendall(head.encode() + body)
            with connection.makefile("rb") as answer:
                status = answer.readline()
    except OSError:
        return False
    if status and b" 204 " not in status:
        raise RuntimeError(f"{path}: {status!r}")
    return bool(status)


def contribution(secret: str, revision: int, keep: int, items: list[str]) -> Request:
    events = [[item, "click", None, 1_772_389_800_000] for item in items]
    return CONTRIBUTION, {"secret": secret, "revision": revision, "keep": keep, "events": events}


# Throughput


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def throughput(inbox: Path, events: int, clients: int, seconds: float) -> tuple[str, ...]:
    """Each request is a new contributor's `events`, or with none a bit."""
    items = [f"sku-{number:06}" for number in range(events)]

    def client(_: int) -> list[float]:
        waits = []
        while (asked := time.monotonic()) < start + seconds:
            bit: Request = BIT, {"experiment": "load", "bit": 1}
            if not acknowledged(port, *(contribution(os.urandom(32).hex(), 1, 0, items) if items else bit)):
                raise RuntimeError("the collector did not answer")
            waits.append(time.monotonic() - asked)
        return waits

    with collector(inbox) as (process, port), ThreadPoolExecutor(clients) as pool:
        start, cpu = time.monotonic(), cpu_seconds(process.pid)
        waits = [wait for each in pool.map(client, range(clients)) for wait in each]
        wall, cpu = time.monotonic() - start, cpu_seconds(process.pid) - cpu
    if (stored := summary(inbox).contributors + bit_counts(inbox, "load").ones) != len(waits):
        raise RuntimeError(f"{len(waits):,} were acknowledged, and {stored:,} stored")
    percentiles = statistics.quantiles(waits, n=100)
    figures = len(waits) / wall, len(waits) / cpu, 1000 * percentiles[49], 1000 * percentiles[98]
    return f"{events} events" if events else "a bit", *(f"{figure:,.0f}" for figure in figures)


# Kills


class Client:
    """Adds, erases, withdraws and sends bits, and knows what the inbox may hold of all that."""

    def __init__(self, number: int, seed: int) -> None:
        self._random, self._sends_bits = random.Random(f"{number} {seed}"), number == 0
        self._revisions: Counter[str] = Counter()
        self._unsure = ""  # the secret of the latest request, until that is answered
        self.counts: Counter[str] = Counter()
        self._live: list[str] = []
        # By secret: what was acknowledged, and then what an unanswered request would have made of it.
        self._possible: dict[str, list[list[str]]] = {}
        self._bits = [0]

    def run(self, port: int, heard: Callable[[], object]) -> None:
        """Until the collector stops answering."""
        while True:
            request, possible = self._next()
            if not acknowledged(port, *request):
                self.counts["unanswered"] += 1
                return
            del possible[0]
            self._unsure = ""
            self.counts["acknowledged"] += 1
            heard()

    def _next(self) -> tuple[Request, list[Any]]:
        draw = self._random.random()
        if self._sends_bits and draw < 0.7 and not self._unsure:  # one client, since bits are only counted
            self._bits.append(self._bits[0] + 1)
            return (BIT, {"experiment": "load", "bit": 1}), self._bits
        if self._unsure:
            secret = self._unsure
        elif draw < 0.25 or not self._live:
            self._live.append(secret := self._random.randbytes(32).hex())
            self._possible[secret] = [[]]
        else:
            secret = self._random.choice(self._live)
        possible = self._possible[secret]
        if draw > 0.9:
            self._live.remove(secret)
            self._unsure = ""
            possible.append([])
            return (WITHDRAWAL, {"secret": secret}), possible
        keep = self._random.randint(0, len(possible[0])) if draw > 0.75 else len(possible[0])
        keep, self._unsure = 0 if self._unsure else keep, secret  # as a device starts again after a failure
        self._revisions[secret] += 1
        items = [f"{self._revisions.total()}-{number}" for number in range(self._random.randint(1, 30))]
        possible.append(possible[0][:keep] + items)
        return contribution(secret, self._revisions[secret], keep, items), possible

    def check(self, held: dict[str, list[str]], bits: int) -> None:
        """Count what is in neither state, and go on from what the inbox holds."""
        found: list[tuple[list[Any], Any]] = [(self._bits, bits)] if self._sends_bits else []
        found += ((possible, held[contributor_id(secret)]) for secret, possible in self._possible.items())
        for possible, actual in found:
            self.counts["wrong"] += actual not in possible
            possible[:] = [actual]


def killed(
    inbox: Path, kills: int, clients: int, seed: int = 0, tamper: Callable[[], object] = lambda: None
) -> Counter[str]:
    """Counts of what was acknowledged, unanswered and wrong. `tamper` runs after each kill, for a control."""
    chance, crowd = random.Random(seed), [Client(number, seed) for number in range(clients)]
    total: Counter[str] = Counter()
    for _ in range(kills):
        answers = threading.Semaphore(0)
        with ThreadPoolExecutor(clients) as pool, collector(inbox) as (_, port):
            runs = [pool.submit(client.run, port, answers.release) for client in crowd]
            if not all(answers.acquire(timeout=60) for _ in range(chance.randint(20, 200))):
                raise RuntimeError("the collector stopped answering")
            time.sleep(chance.uniform(0, 0.02))
        for run in runs:
            run.result()
        total["mid-transaction"] += any(inbox.glob("*-journal"))
        tamper()
        held = defaultdict(list)
        for contributor, events in contributions(inbox):
            held[contributor] += [event[0] for event in events]
        for client in crowd:
            client.check(held, bit_counts(inbox, "load").ones)
    for client in crowd:
        total.update(client.counts)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        rows = [throughput(Path(scratch, str(n)), n, args.clients, args.seconds) for n in (0, 20, 500)]
        print(table(("request", "a second", "a CPU second", "median ms", "99th percentile ms"), rows))
        print(f"Load average: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores", flush=True)
        counts = killed(Path(scratch, "killed"), args.kills, args.clients)
    print(
        f"{args.kills} kills, {counts['mid-transaction']} of them inside a transaction: "
        f"{counts['acknowledged']:,} requests acknowledged, {counts['unanswered']:,} unanswered, "
        f"{counts['wrong']} lost or half done"
    )
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()
