"""`tacitrec accounts`: put the recommender that you already run behind the representative accounts."""

import argparse
from pathlib import Path

from tacitrec import Bundle
from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._reading import (
    add_config_argument,
    add_reading_arguments,
    given_config,
    reading_options,
)
from tacitrec_server.console.text import plain, say, table
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.settings import Settings


def register(subparsers: Subparsers) -> None:
    summary = "bring your own recommender: export the accounts as histories, then import its lists"
    parser = subparsers.add_parser("accounts", help=summary, description=summary)
    steps = parser.add_subparsers(required=True, metavar="STEP")

    summary = "group the contributors into accounts, and write each as a synthetic history"
    step = steps.add_parser("export", help=summary, description=summary)
    add = step.add_argument
    add("events", type=Path, metavar="EVENTS", help="a file, or a folder of Parquet files")
    add("--items", type=Path, metavar="FILE", help="the catalog")
    add("--out", type=Path, metavar="DIR", required=True, help="the folder to write")
    add("--count", type=int, metavar="N", help="accounts to make (default: one for 30 people, up to 40)")
    add("--min-size", type=int, metavar="N", help="people in an account (default and least: 20)")
    add("--min-support", type=int, metavar="N", help="raters that an item needs (default: 5)")
    add("--seed", type=int, metavar="N", help="the same input and seed give the same files")
    add("--forget", type=Path, metavar="USERS", help="a file of the user ids to leave out, one on each line")
    add_config_argument(step, "as for train, and a flag overrides it")
    add_reading_arguments(step)
    step.set_defaults(run=run_export)

    summary = "build a bundle from your recommender's lists for the exported accounts"
    step = steps.add_parser("import", help=summary, description=summary)
    add = step.add_argument
    add("export", type=Path, metavar="DIR", help="the folder that export wrote")
    add("lists", type=Path, metavar="LISTS", help="a table of user_id, item_id, and a rank or a score")
    add("--out", type=Path, metavar="FILE", required=True, help="the bundle to write")
    add("--as-listed", action="store_true", help="never put an account's history in front of its list")
    add("--keep-rare", action="store_true", help="keep listed items that are under the support threshold")
    add_reading_arguments(step)
    step.set_defaults(run=run_import)


def run_export(args: argparse.Namespace) -> None:
    from tacitrec_server.accounts.export import HISTORIES, accounts_only, write_export
    from tacitrec_server.data.read_catalog import read_catalog
    from tacitrec_server.data.read_events import read_events
    from tacitrec_server.data.table import read_ids

    config = given_config(args, "seed", "min_support")
    options = reading_options(args, config)
    events = read_events(args.events, options, say)
    catalog = read_catalog(args.items, options, say, events) if args.items else None
    config.check_caps(catalog)
    contents = accounts_only(
        events,
        catalog,
        count=config.accounts if args.count is None else args.count,
        min_size=config.account_size if args.min_size is None else args.min_size,
        panel_size=config.panel_size,
        min_support=config.min_support,
        seed=config.seed,
        forget=read_ids(args.forget, options, say) if args.forget else None,
        settings=config.settings(Settings.half_life_days),
        progress=say,
    )
    ids = write_export(contents, args.out)
    rows = [(id_, account.size, account.name) for id_, account in zip(ids, contents.accounts, strict=True)]
    print(table(("account", "people", "name"), rows))
    say(f"Next, get a list from your recommender for each user in {args.out / HISTORIES}")
    say(f"Then run: tacitrec accounts import {args.out} LISTS --out FILE")


def run_import(args: argparse.Namespace) -> None:
    from tacitrec_server.accounts.lists import import_lists

    contents = import_lists(
        args.export,
        args.lists,
        args.out,
        reading_options(args),
        as_listed=args.as_listed,
        keep_rare=args.keep_rare,
        progress=say,
    )
    rows = [
        (
            len(account.items),
            account.name,
            ", ".join(_title(contents.catalog, row) for row in account.items[:2]),
        )
        for account in contents.accounts
    ]
    print(table(("items", "account", "starts with"), rows))
    print(plain(f"Wrote {args.out}, with the modes {', '.join(Bundle.load(args.out).modes)}"))


def _title(catalog: Catalog, row: int) -> str:
    return catalog.titles[row] or catalog.ids[row]
