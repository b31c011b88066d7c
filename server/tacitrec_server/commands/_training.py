"""The flags of every command that trains: `train`, `evaluate` and `audit`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tacitrec_server.commands._reading import (
    add_config_argument,
    add_events_argument,
    add_items_argument,
    add_reading_arguments,
    given_config,
    reading_options,
)
from tacitrec_server.console.text import Progress, say
from tacitrec_server.errors import InputError
from tacitrec_server.privacy.guarantee import DELTA

if TYPE_CHECKING:
    from tacitrec_server.config import Config
    from tacitrec_server.training import Dataset


def add_training_arguments(parser: argparse.ArgumentParser, day_one: bool = False) -> None:
    """The files and settings that `training_data` and `training_config` gather. `day_one` needs no EVENTS."""
    add = parser.add_argument
    add_events_argument(parser, "the consenting users' ratings, clicks or actions", day_one)
    add_items_argument(parser)
    add_config_argument(parser, "a flag overrides it")
    add_epsilon_argument(parser)
    add("--delta", type=float, metavar="D", help=f"the guarantee's delta ({DELTA:g})")
    add("--seed", type=int, metavar="N", help="varies the training, but never the noise (0)")
    add("--min-support", type=int, metavar="N", help="the raters that an item needs to be learned (5)")
    add(
        "--helpfulness",
        type=Path,
        metavar="FILE",
        help="the output of `tacitrec votes`, as a prior on quality",
    )
    add("--forget", type=Path, metavar="USERS", help="a file of the user ids to leave out, one on each line")
    add_ring_defence_argument(parser)
    add_reading_arguments(parser)


def add_epsilon_argument(parser: argparse.ArgumentParser) -> None:
    """Its value is None unless it is given, so that the config decides."""

    def epsilon(text: str) -> float | str:
        return text if text == "off" else float(text)

    summary = "the differential privacy of each person's whole history (4). Smaller is more private, and "
    parser.add_argument("--epsilon", type=epsilon, metavar="E|off", help=summary + "off protects nobody")


def add_ring_defence_argument(parser: argparse.ArgumentParser) -> None:
    """Its value is None unless it is given, so that the config decides."""
    summary = "accounts that act together share one vote, in `quality` and with --epsilon off (on)"
    parser.add_argument("--ring-defence", action=argparse.BooleanOptionalAction, help=summary)


def training_config(args: argparse.Namespace) -> "Config":
    """The settings. Raises `InputError` or ValueError for a bad one."""
    config = given_config(args, "seed", "min_support", "ring_defence", "epsilon", "delta")
    if config.guarantee and args.ring_defence:
        raise InputError(
            "rings cannot be merged under the guarantee. `tacitrec quality` lists them for --forget"
        )
    return config


def check_catalog_size(args: argparse.Namespace, config: "Config") -> None:
    """Raises `InputError` for items past a limit. Call it before a long log is read."""
    from tacitrec_server.data.read_catalog import refuse_oversized

    if args.items:
        refuse_oversized(args.items, reading_options(args, config))


def training_data(
    args: argparse.Namespace, config: "Config", progress: Progress = say, **how: Any
) -> "Dataset":
    """Read every input. `how` goes to `read_dataset`. Raises `InputError`."""
    from tacitrec_server.training.dataset import read_dataset

    options, files = reading_options(args, config), {"forget": args.forget, "helpfulness": args.helpfulness}
    return read_dataset(args.events, args.items, options, **files, **how, progress=progress)
