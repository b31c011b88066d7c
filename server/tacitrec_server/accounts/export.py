"""Accounts as synthetic histories, which the operator's own recommender can answer like any user's."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.events import Events
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.errors import InputError
from tacitrec_server.privacy.guarantee import DELTA
from tacitrec_server.training import Dataset, train
from tacitrec_shared.arrays import Ints
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents, parse_contents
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
    min_size: int = 20,
    panel_size: int = 10,
    min_support: int = 5,
    seed: int = 0,
    forget: Collection[str] | None = None,
    settings: Settings | None = None,
    epsilon: float | Literal["off"] = 4.0,
    delta: float = DELTA,
    reading: ReadOptions = INFER,
    progress: Progress = quiet,
) -> Contents:
    """A bundle's contents with the accounts of a trained model, and without the model itself.

    Args:
        events: The consenting users' events.
        catalog: The operator's items.
        count: How many accounts to make, or None to choose from the data.
        min_size: The fewest contributors for each account.
        panel_size: The fewest contributors for each of the panel's groups.
        min_support: The raters that an item needs.
        seed: It varies the clustering.
        forget: The ids of the users to leave out.
        settings: The settings that devices read from the bundle.
        epsilon: As in `Config`.
        delta: As in `Config`.
        reading: How to read the files, as a `ReadOptions`.
        progress: A function called with each step and warning, as text.

    Raises:
        InputError: There are too few people for any account.
        ValueError: A setting is out of range.
    """
    sizes = {"accounts": count, "account_size": min_size, "panel_size": panel_size}
    config = Config(epsilon=epsilon, delta=delta, seed=seed, min_support=min_support, **sizes)  # type: ignore[arg-type]
    contents = train(Dataset(events, catalog, forget, reading=reading), config, progress)
    if not contents.accounts:
        raise InputError(
            "no account can be made, as too few people have items in common. "
            "`tacitrec train` can still make a bundle that ranks by tags"
        )
    if count is not None and len(contents.accounts) < count:
        progress(
            f"Warning: there are people enough for only {len(contents.accounts)} of the {count} accounts"
        )
    tables = {name: contents.tables[name] for name in ("popularity", "quality")}
    return replace(contents, scorer="none", tables=tables, onnx=b"", settings=settings or Settings())


def account_ids(bundle_id: str, count: int) -> list[str]:
    """Ids that name their export, so that lists made for another one are refused and not misassigned."""
    return [f"account-{bundle_id[:6]}-{number:02}" for number in range(1, count + 1)]


def history_of(account: Group) -> Ints:
    """The head of the published list, so a history tells nothing that a bundle would not."""
    return account.items[:HISTORY_LENGTH]


def write_export(contents: Contents, folder: Path) -> list[str]:
    """Write the accounts of `contents` to the `folder`, as synthetic users. Returns their ids."""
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
