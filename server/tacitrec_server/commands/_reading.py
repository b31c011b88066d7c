"""The flags of every command that reads events or a catalog."""

import argparse
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tacitrec_server.data.options import COLUMN_NAMES, Query, ReadOptions
from tacitrec_server.errors import InputError

if TYPE_CHECKING:
    from tacitrec_server.config import Config

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_DATABASE_URL = re.compile(r"(?is)(--[\w-]+=|)((?!https?:|file:)[a-z][\w+:]+://.*)")


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that `reading_options` gathers."""
    add = parser.add_argument_group("reading files", "What is left out is inferred and printed.").add_argument
    add("--query", metavar="SQL", help="the SELECT that gives the events, when they are a postgresql:// URL")
    add("--items-query", metavar="SQL", help="the SELECT that gives the items, when they are such a URL")
    add("--scale", nargs=2, type=_number, metavar=("LO", "HI"), help="the ends of the rating scale")
    add("--like", type=_number, metavar="RATING", help="the lowest liked rating (70%% of the way up)")
    add(
        "--action",
        action="append",
        default=[],
        type=_weighted,
        metavar="NAME=WEIGHT",
        help="weigh an action: a click is 1, a dislike is negative, and 0 ignores it",
    )
    add("--kind", choices=("stars", "counts", "clicks"), help="what the ratings are; clicks ignores them")
    add(
        "--column",
        action="append",
        default=[],
        type=_column,
        metavar="NAME=HEADER",
        help="which column is the events' user, item, rating, action or time, or the catalog's id, title, "
        "tags or expires: a header, a position from 1, or nothing for no column",
    )
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--separator", metavar="TEXT", help="what separates the cells, such as ';' or tab")
    add("--encoding", metavar="NAME", help="the text's encoding, such as cp1251")
    add("--decimal", choices=("point", "comma"), help="the decimal mark, which settles 1,234")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="how to read 01/02/2024")
    add(
        "--time-unit",
        choices=("seconds", "milliseconds"),
        help="the unit of numeric times",
    )
    add("--sheet", action="append", default=[], metavar="NAME", help="a worksheet to read, in an xlsx file")
    add(
        "--skip",
        action="append",
        default=[],
        metavar="CONDITION",
        help="leave out the events with HEADER=TEXT, HEADER<NUMBER or HEADER>NUMBER; 'user=' skips guests",
    )
    add("--unrated", type=_number, metavar="RATING", help='the value for "not rated", then read as a click')
    add("--tag-separator", metavar="TEXT", help="what separates an item's tags, such as '/' or space")
    add(
        "--text",
        action="append",
        default=[],
        metavar="HEADER",
        help="keep this column of ids, or of the catalog, as written",
    )
    add("--fold", action="store_true", help="make one item of the catalog's rows that share an id")
    add(
        "--publish",
        action="append",
        metavar="HEADER",
        help="an extra catalog column to publish, leaving out the others; '' for none "
        "(all but costs and counts, unless the catalog names people or is folded)",
    )


def add_events_argument(parser: argparse.ArgumentParser, meaning: str, optional: bool = False) -> None:
    """EVENTS, which becomes a list of paths and queries."""
    parser.add_argument(
        "events",
        nargs="*" if optional else "+",
        type=Path,
        metavar="EVENTS",
        help=f"{meaning}: files, folders, a collector's inbox, or a postgresql:// URL with --query",
    )


def add_items_argument(parser: argparse.ArgumentParser, meaning: str = "the catalog") -> None:
    """`--items`, which becomes a path, a `Query` or None."""
    meaning += ": a file, a folder, or a postgresql:// URL with --items-query"
    parser.add_argument("--items", type=Path, metavar="FILE", help=meaning)


def hide_urls(words: Sequence[str]) -> tuple[list[str], dict[Path, str]]:
    """The words with a stand-in for each database URL, so that no message can show its password."""
    shown: list[str] = []
    urls: dict[Path, str] = {}
    for word in words:
        if found := _DATABASE_URL.fullmatch(word):
            urls[stand_in := Path(f"<database URL {len(urls) + 1}>")] = found[2]
            word = f"{found[1]}{stand_in}"
        shown.append(word)
    return shown, urls


def bind_queries(args: argparse.Namespace, urls: Mapping[Path, str]) -> None:
    """Put a `Query` in place of each stand-in among the events and the items. Raises `InputError`."""
    for name, flag in (("events", "--query"), ("items", "--items-query")):
        given, sql = getattr(args, name, None), getattr(args, flag[2:].replace("-", "_"), None)
        paths: list[Any] = given if isinstance(given, list) else [given]
        if any(path in urls for path in paths) != bool(sql):
            raise InputError(f"a postgresql:// URL for the {name} and {flag} SQL go together")
        if sql:
            bound = [Query(urls[path], sql) if path in urls else path for path in paths]
            setattr(args, name, bound if isinstance(given, list) else bound[0])


def add_config_argument(parser: argparse.ArgumentParser, meaning: str) -> None:
    """`--config`, with what it means to this command."""
    parser.add_argument("--config", type=Path, metavar="FILE", help=f"settings, in TOML: {meaning}")


def given_config(args: argparse.Namespace, *flags: str) -> "Config":
    """The file's settings, under those of these flags that were given. Raises `InputError`."""
    from pydantic import ValidationError

    from tacitrec_server.config import Config, read_config
    from tacitrec_server.config.toml_file import explained

    config = read_config(args.config) if args.config else Config()
    try:
        return replace(
            config, **{name: value for name in flags if (value := getattr(args, name)) is not None}
        )
    except ValidationError as error:
        raise InputError(explained(error, {"": Config})) from None


def reading_options(args: argparse.Namespace, config: "Config | None" = None) -> ReadOptions:
    """The reading flags, over the config's actions."""
    every = argparse.ArgumentParser()  # a command may take only some of the flags
    add_reading_arguments(every)
    args = argparse.Namespace(**vars(every.parse_args([])) | vars(args))
    return ReadOptions(
        scale=(args.scale[0], args.scale[1]) if args.scale else None,
        like=args.like,
        actions={**(config.actions if config else {}), **dict(args.action)},
        kind=args.kind,
        columns=dict(args.column),
        header=args.header,
        separator=_SEPARATORS.get(args.separator, args.separator),
        encoding=args.encoding,
        decimal=args.decimal,
        date_order=args.date_order,
        sheets=args.sheet,
        skip=args.skip,
        unrated=args.unrated,
        tag_separator=_SEPARATORS.get(args.tag_separator, args.tag_separator),
        text=args.text,
        fold=args.fold,
        publish=args.publish,
        time_unit=args.time_unit,
    )


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number")


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} needs a name, then =, then a value")
    return name.strip(), value.strip()


def _column(text: str) -> tuple[str, str]:
    name, header = _pair(text)
    if name not in COLUMN_NAMES:
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(COLUMN_NAMES)}")
    return name, header


def _weighted(text: str) -> tuple[str, float]:
    _pair(text)
    name, _, weight = text.rpartition("=")  # an action's name may hold = too
    return name.strip(), _number(weight)
