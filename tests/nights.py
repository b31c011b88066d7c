"""A folder with a shop's files and a config for `tacitrec release`."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np

from tacitrec_server import release
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.nightly import read_plan, run_release
from tacitrec_server.nightly.state import State
from tacitrec_server.release.listing import spending

CLUBS, EACH = 6, 15
IDS = [f"sku-{number:02}" for number in range(CLUBS * EACH)]
END, DAY = 1_700_000_000, 86_400
OFF = '[training]\nepsilon = "off"'


def day(number):
    """That many days after END."""
    return datetime.fromtimestamp(END + number * DAY, UTC)


@cache
def taste(user, count=8):
    """Items of the user's club. Nothing in the catalog tells the clubs apart."""
    picks = np.random.default_rng(user).permutation(EACH)[:count]
    return [IDS[user % CLUBS + CLUBS * pick] for pick in picks]


def rows_of(users, last_day=0):
    """User, item and time. Each has one item a day, up to that day."""
    end = END + last_day * DAY
    return [(f"person-{user}", item, end - n * DAY) for user in users for n, item in enumerate(taste(user))]


@dataclass(frozen=True)
class Shop:
    folder: Path

    @property
    def site(self):
        return self.folder / "site"

    @property
    def keys(self):
        return self.folder / "keys"

    @property
    def work(self):
        return self.folder / "release.work"

    @property
    def plan(self):
        return read_plan(self.folder / "release.toml")

    @property
    def live(self):
        return release.current_bundle(self.site)

    @property
    def releases(self):
        return release.releases(self.site)

    @property
    def draws(self):
        """What the ledger says that each draw could have cost."""
        return {name: draw.cost for name, draw in spending(self.site).draws.items()}

    @property
    def paid(self):
        """What each person has paid in all, by the tally."""
        tally = State(self.work).tally
        return np.bincount(tally.charges["person"], tally.charges["cost"], len(tally.people))

    def configure(self, more="", events='events = "events.csv"'):
        text = f'{events}\nitems = "items.csv"\nsite = "site"\nkeys = "keys"\n{more}\n'
        (self.folder / "release.toml").write_text(text, "utf-8")

    def events(self, rows):
        (self.folder / "events.csv").write_bytes(csv_bytes(("user", "item", "time"), rows))

    def forget(self, users):
        (self.folder / "forget.txt").write_text("".join(f"person-{user}\n" for user in users))

    def items(self, ids=IDS, prices=None, time=None):
        rows = [(item, item[4:], (prices or {}).get(item, 10), True) for item in ids]
        (self.folder / "items.csv").write_bytes(csv_bytes(("item", "title", "price", "stocked"), rows))
        if time:
            os.utime(self.folder / "items.csv", (time, time))

    def run(self, on=0, **options):
        """A run on that day."""
        return run_release(self.plan, now=day(on), **options)


def make_shop(folder, users=0, more=""):
    folder.mkdir(exist_ok=True)
    shop = Shop(folder)
    shop.configure(more)
    shop.items()
    shop.events(rows_of(range(users)))
    shop.forget([])
    return shop
