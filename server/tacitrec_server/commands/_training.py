"""The flags of every command that trains: `train`, `evaluate` and `audit`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tacitrec_server.commands._reading import (
    add_config_argument,
    add_events_argument,
    add_reading_arguments,
    given_config,
    reading_options,
)
from tacitrec_server.config import Config
from tacitrec_server.console.text import say
from tacitrec_server.errors import InputError
from tacitrec_server.privacy.guarantee import DELTA

if TYPE_CHECKING:
    from tacitrec_server.training import Dataset


def add_training_arguments(parser: argparse.ArgumentParser, day_one: bool = False) -> None:
    """The files and settings that `training_data` and `training_config` gather. `day_one` needs no EVENTS."""
    add = parser.add_argument
    add_events_argument(parser, "the consenting users' ratings, clicks or actions", day_one)
    add(
        "--items",
        type=Path,
        metavar="FILE",
        help="the catalog: titles, tags, expiry and columns to filter on",
    )
    add_config_argument(parser, "a flag overrides it")
    add("--seed", type=int, metavar="N", help=f"default {Config.seed}")
    add(
        "--min-support",
        type=int,
        metavar="N",
        help=f"raters that an item needs (default {Config.min_support})",
    )
    add(
        "--privacy",
        type=float,
        metavar="LEVEL",
        help=f"0 is most accurate, 1 most private (default {Config.privacy})",
    )
    add(
        "--epsilon",
        type=float,
        metavar="E",
        help="train with differential privacy for each person's whole history, in place of --privacy and "
        "--min-support. Smaller is more private. It needs --items",
    )
    add("--delta", type=float, metavar="D", help=f"goes with --epsilon (default {DELTA:g})")
    add(
        "--helpfulness",
        type=Path,
        metavar="FILE",
        help="the output of `tacitrec votes`, as a prior on quality",
    )
    add("--forget", type=Path, metavar="USERS", help="a file of the user ids to leave out, one on each line")
    add_ring_defence_argument(parser)
    add_reading_arguments(parser)


def add_ring_defence_argument(parser: argparse.ArgumentParser) -> None:
    """Its value is None unless it is given, so that the config decides."""
    summary = "accounts that act together share one vote (default: on)"
    parser.add_argument("--ring-defence", action=argparse.BooleanOptionalAction, help=summary)


def training_config(args: argparse.Namespace) -> Config:
    """The settings. Raises `InputError` or ValueError for a bad one."""
    config = given_config(args, "seed", "min_support", "privacy", "ring_defence", "epsilon", "delta")
    if config.guarantee and (args.privacy is not None or args.min_support is not None or args.ring_defence):
        raise InputError("--privacy, --min-support and --ring-defence have no effect with --epsilon")
    return config


def check_catalog_size(args: argparse.Namespace, config: Config) -> None:
    """Raises `InputError` for items past a limit. Call it before torch is imported or a long log is read."""
    from tacitrec_server.data.read_catalog import refuse_oversized

    if args.items:
        refuse_oversized(args.items, reading_options(args, config))


def training_data(args: argparse.Namespace, config: Config) -> "Dataset":
    """Read every input file. Raises `InputError`."""
    from tacitrec_server.data.read_catalog import read_catalog
    from tacitrec_server.data.read_events import read_events
    from tacitrec_server.data.table import read_ids
    from tacitrec_server.scorers.private.inputs import check_stated_catalog
    from tacitrec_server.training import Dataset
    from tacitrec_server.votes.helpfulness import read_helpfulness

    options = reading_options(args, config)
    forget = read_ids(args.forget, options, say) if args.forget else None
    helpfulness = read_helpfulness(args.helpfulness, say) if args.helpfulness else {}
    if not args.events:
        from tacitrec_server.data.day_one import no_events

        if not args.items:
            raise InputError(
                "give EVENTS to learn from, or --items alone for a bundle that ranks by the catalog"
            )
        return Dataset(
            no_events(options), read_catalog(args.items, options, say), forget, helpfulness, options
        )
    events = read_events(args.events, options, say)
    catalog = read_catalog(args.items, options, say, events) if args.items else None
    if catalog and config.guarantee:
        check_stated_catalog(catalog, args.items, options)
    return Dataset(events, catalog, forget, helpfulness, options)
