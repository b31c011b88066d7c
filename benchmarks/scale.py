"""How long does `tacitrec train` take on a large generated log, and how much memory?

    python benchmarks/scale.py --events 20e6 --users 140e3 --items 27e3 --out build/scale [--clicks]

Users mix a few of 200 topics, and both their activity and the items' popularity have long tails. The bundle
is left in the folder, for device.py.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np

TOPICS = 200
TOPICS_A_USER = 4


def generate(events: int, users: int, items: int, stars: bool, path: Path) -> None:
    """Exactly `events` distinct pairs of user and item, as CSV."""
    rng = np.random.default_rng(0)
    topic_of = np.sort(rng.integers(TOPICS, size=items))
    fame = np.cumsum((rng.permutation(items) + items / 500) ** -0.85)
    edges = np.r_[0, fame][np.searchsorted(topic_of, np.arange(TOPICS + 1))]
    topics = rng.choice(TOPICS, (users, TOPICS_A_USER), p=np.diff(edges) / edges[-1])
    activity = np.cumsum(rng.lognormal(0, 1, users))
    pairs = np.empty(0, np.int64)
    while len(pairs) < events:
        count = int(1.2 * (events - len(pairs))) + 1000
        user = np.searchsorted(activity, np.sort(rng.random(count)) * activity[-1])
        topic, place = topics[user, rng.integers(TOPICS_A_USER, size=count)], rng.random(count)
        within = edges[topic] + place * (edges[topic + 1] - edges[topic])
        item = np.searchsorted(fame, np.where(rng.random(count) < 0.4, place * fame[-1], within))
        pairs = np.sort(np.r_[pairs, user * items + np.minimum(item, items - 1)])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    user, item = np.divmod(rng.permutation(pairs)[:events], items)
    columns = {"user": user, "item": item}
    if stars:
        suits = (topics[user] == topic_of[item][:, None]).any(axis=1)
        felt = 3 + 0.8 * suits + rng.normal(0, 0.5, items)[item] + rng.normal(0, 0.4, users)[user]
        columns["rating"] = np.clip(np.rint(felt + rng.normal(0, 0.7, events)), 1, 5).astype(np.int8)
        columns["time"] = rng.integers(1.6e9, 1.7e9, events)
    with duckdb.connect() as database:
        database.register("events", columns)
        database.table("events").write_csv(str(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("events", "users", "items"):
        parser.add_argument(f"--{name}", type=lambda text: int(float(text)), required=True)
    parser.add_argument("--clicks", action="store_true", help="no ratings and no times")
    parser.add_argument("--workers", type=int, default=1, help="the memory is then the largest one's")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    args = parser.parse_args()
    if args.events > args.users * args.items / 10:
        parser.error("the events may fill at most a tenth of users × items")

    args.out.mkdir(parents=True, exist_ok=True)
    log, bundle = args.out / "events.csv", args.out / "model.bundle"
    if (child := os.fork()) == 0:  # a process's peak memory would pass to the trainer that it starts
        generate(args.events, args.users, args.items, not args.clicks, log)
        os._exit(0)
    os.waitpid(child, 0)
    start = time.perf_counter()
    command = ["-m", "tacitrec_server", "train", log, "--out", bundle]
    if args.workers > 1:
        torchrun = "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={args.workers}"
        command = [*torchrun, *command, "--work", args.out / "work"]
    command.insert(0, sys.executable)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as train:
        for line in train.stderr:
            print(f"{time.perf_counter() - start:6.0f} s  {line}", end="", file=sys.stderr, flush=True)
        _, status, usage = os.wait4(train.pid, 0)
    if status:
        sys.exit("train failed")
    print(
        f"{args.events:,} events, {args.users:,} users, {args.items:,} items: "
        f"{time.perf_counter() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
