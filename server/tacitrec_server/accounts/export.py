"""Accounts as synthetic histories, which the operator's own recommender can answer like any user's."""

from collections.abc import Collection
from pathlib import Path

from tacitrec_server.accounts.build import MIN_SIZE, with_groups
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.contributors import MIN_CONTRIBUTORS, MIN_SUPPORT, leave_out, prepare
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Ints
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import MAX_GROUPS, Contents, parse_contents
from tacitrec_shared.format.groups import Group
from tacitrec_shared.format.settings import Settings

BASE = "base.bundle"
HISTORIES = "histories.csv"
ACCOUNTS = "accounts.csv"
HISTORY_LENGTH = 30


def accounts_only(
    events: Events,
    catalog: Catalog | None = None,
    *,
    count: int | None = None,
    min_size: int = MIN_SIZE,
    panel_size: int = Config.panel_size,
    min_support: int = MIN_SUPPORT,
    seed: int = 0,
    forget: Collection[str] | None = None,
    settings: Settings | None = None,
    progress: Progress = quiet,
) -> Contents:
    """A bundle's contents with no model, under the same promise to contributors as a trained one."""
    if count is not None and not 1 <= count <= MAX_GROUPS:
        raise InputError(f"--count must be from 1 to {MAX_GROUPS:,}, not {count}")
    if min_size < MIN_SIZE:
        raise InputError(f"--min-size must be at least {MIN_SIZE}, not {min_size}")
    if seed < 0:
        raise InputError(f"--seed must not be negative, and is {seed}")
    events, card = leave_out(events, forget, progress)
    if len(events.user_ids) < MIN_CONTRIBUTORS:
        raise InputError(
            f"accounts need at least {MIN_CONTRIBUTORS} contributors, or they would describe individuals. "
            f"There are {len(events.user_ids)}. `tacitrec train` can still make a bundle that ranks by tags"
        )
    data = prepare(events, catalog, min_support, progress=progress)
    progress("Grouping people by taste")
    contents = with_groups(data, "none", settings or Settings(), card, seed, count, min_size, panel_size)
    if not (accounts := contents.accounts):
        raise InputError(
            f"no account can be made: one needs {min_size} people who each like several items that have "
            f"at least {min_support} raters"
        )
    if count is not None and len(accounts) < count:
        progress(f"Warning: there are people enough for only {len(accounts)} of the {count} accounts")
    return contents


def account_ids(bundle_id: str, count: int) -> list[str]:
    """Ids that name their export, so that lists made for another one are refused and not misassigned."""
    return [f"account-{bundle_id[:6]}-{number:02}" for number in range(1, count + 1)]


def history_of(account: Group) -> Ints:
    """The head of the published list, so a history tells nothing that a bundle would not."""
    return account.items[:HISTORY_LENGTH]


def write_export(contents: Contents, folder: Path) -> list[str]:
    """Write the histories of `contents.accounts`, and all else that an import needs. Returns their ids."""
    packed = contents.to_bytes()
    bundle_id, published = parse_contents(packed, BASE)
    ids = account_ids(bundle_id, len(published.accounts))
    accounts = list(zip(ids, published.accounts, strict=True))
    feedback = published.feedback
    strength = {"stars": [feedback.high], "counts": [feedback.typical_count], "clicks": []}[feedback.kind]
    rating = [f"{number:g}" for number in strength]
    files = {
        HISTORIES: csv_bytes(
            ["user_id", "item_id", *["rating"] * len(rating), "share"],
            (
                [account_id, published.catalog.ids[row], *rating, f"{share:.3f}"]
                for account_id, account in accounts
                for row, share in zip(history_of(account).tolist(), account.values.tolist(), strict=False)
            ),
        ),
        ACCOUNTS: csv_bytes(
            ["user_id", "name", "people"],
            ([account_id, account.name, account.size] for account_id, account in accounts),
        ),
        BASE: packed,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        write_durably(folder / name, data)
    return ids
