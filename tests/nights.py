"""A folder with a shop's files and a config for `tacitrec release`, and training that takes fewer steps."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tacitrec_server import release
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.nightly import read_plan, run_release
from tacitrec_server.scorers import head
from tacitrec_server.scorers.metacf import search, trainer
from tacitrec_server.scorers.sequence import fit, repeats

CLUBS, EACH = 6, 15
IDS = [f"sku-{number:02}" for number in range(CLUBS * EACH)]
END, DAY = 1_700_000_000, 86_400


def train_briefly(patch=setattr):
    patch(trainer, "ROUND_STEPS", (25, 25))
    patch(search, "MOST_ROUNDS", 2)
    patch(search, "MOST_TRIALS", 1)
    patch(fit, "LEAST_STEPS", 64)
    patch(fit, "MOST_PASSES", 1)
    patch(repeats, "STEPS", 30)
    patch(head, "STEPS", 30)
    patch(head, "HISTORIES", 200)


def taste(user, count=8):
    """Items of the user's club. Nothing in the catalog tells the clubs apart."""
    picks = np.random.default_rng(user).permutation(EACH)[:count]
    return [IDS[user % CLUBS + CLUBS * pick] for pick in picks]


def rows_of(users, end=END):
    """User, item and time. Each has one item a day, up to `end`."""
    return [(f"person-{user}", item, end - n * DAY) for user in users for n, item in enumerate(taste(user))]


@dataclass(frozen=True)
class Shop:
    folder: Path

    @property
    def site(self):
        return self.folder / "site"

    @property
    def plan(self):
        return read_plan(self.folder / "release.toml")

    @property
    def live(self):
        return release.current_bundle(self.site)

    @property
    def releases(self):
        return release.releases(self.site)

    def configure(self, more="", events='events = "events.csv"'):
        text = f'{events}\nitems = "items.csv"\nsite = "site"\nkeys = "keys"\n{more}\n'
        (self.folder / "release.toml").write_text(text, "utf-8")

    def events(self, rows, timed=False):
        header = ("user", "item", "time")[: 2 + timed]
        (self.folder / "events.csv").write_bytes(csv_bytes(header, [row[: len(header)] for row in rows]))

    def items(self, ids=IDS, prices=None, time=None):
        rows = [(item, item[4:], (prices or {}).get(item, 10), True) for item in ids]
        (self.folder / "items.csv").write_bytes(csv_bytes(("item", "title", "price", "stocked"), rows))
        if time:
            os.utime(self.folder / "items.csv", (time, time))

    def run(self, **options):
        return run_release(self.plan, **options)


def make_shop(folder, users=0, more=""):
    folder.mkdir(exist_ok=True)
    shop = Shop(folder)
    shop.configure(more)
    shop.items()
    shop.events(rows_of(range(users)))
    return shop
