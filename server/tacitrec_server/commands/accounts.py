"""`tacitrec accounts`: put the recommender that you already run behind the representative accounts."""

import argparse
from pathlib import Path

from tacitrec import Bundle
from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._reading import (
    add_config_argument,
    add_events_argument,
    add_items_argument,
    add_reading_arguments,
    given_config,
    reading_options,
)
from tacitrec_server.commands._training import add_epsilon_argument
from tacitrec_server.console.text import plain, say, table
from tacitrec_shared.format.catalog import Catalog


def register(subparsers: Subparsers) -> None:
    summary = "bring your own recommender: export the accounts as histories, then import its lists"
    parser = subparsers.add_parser("accounts", help=summary, description=summary)
    steps = parser.add_subparsers(required=True, metavar="STEP")

    summary = "group the contributors into accounts, and write each as a synthetic history"
    step = steps.add_parser("export", help=summary, description=summary)
    add = step.add_argument
    add_events_argument(step, "the consenting users' ratings, clicks or actions")
    add_items_argument(step)
    add_epsilon_argument(step)
    add("--out", type=Path, metavar="DIR", required=True, help="the folder to write")
    add("--count", type=int, metavar="N", help="how many accounts to make (up to 30)")
    add("--min-size", type=int, metavar="N", help="the fewest contributors for each account (20)")
    add("--min-support", type=int, metavar="N", help="the raters that an item needs to be learned (5)")
    add("--seed", type=int, metavar="N", help="varies the training, but never the noise (0)")
    add("--forget", type=Path, metavar="USERS", help="a file of the user ids to leave out, one on each line")
    add_config_argument(step, "a flag overrides it")
    add_reading_arguments(step)
    step.set_defaults(run=run_export)

    summary = "build a bundle from your recommender's lists for the exported accounts"
    step = steps.add_parser("import", help=summary, description=summary)
    add = step.add_argument
    add("export", type=Path, metavar="DIR", help="the folder that export wrote")
    add("lists", type=Path, metavar="LISTS", help="a table of user_id, item_id, and a rank or a score")
    add("--out", type=Path, metavar="FILE", required=True, help="the bundle to write")
    add("--as-listed", action="store_true", help="never put an account's history in front of its list")
    add("--keep-rare", action="store_true", help="keep listed items that were not learned")
    add_reading_arguments(step)
    step.set_defaults(run=run_import)


def run_export(args: argparse.Namespace) -> None:
    from tacitrec_server.accounts.export import HISTORIES, accounts_only, write_export
    from tacitrec_server.training.dataset import read_dataset

    config = given_config(args, "seed", "min_support", "epsilon")
    data = read_dataset(
        args.events, args.items, reading_options(args, config), forget=args.forget, progress=say
    )
    config.check_caps(data.catalog)
    contents = accounts_only(
        data.whole_events(),
        data.catalog,
        count=config.accounts if args.count is None else args.count,
        min_size=config.account_size if args.min_size is None else args.min_size,
        panel_size=config.panel_size,
        min_support=config.min_support,
        seed=config.seed,
        forget=data.forget,
        epsilon=config.epsilon,
        delta=config.delta,
        reading=data.reading,
        settings=config.settings(),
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
