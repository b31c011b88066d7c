"""`tacitrec check`: show how the files are read, before training on them."""

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._reading import (
    add_config_argument,
    add_events_argument,
    add_items_argument,
    add_reading_arguments,
    given_config,
    reading_options,
)
from tacitrec_server.console.text import plain, say

if TYPE_CHECKING:
    from tacitrec_server.data.table import Reading


def register(subparsers: Subparsers) -> None:
    """Add the command."""
    summary = "show how an events file and a catalog are read, and what would stop training"
    parser = subparsers.add_parser("check", help=summary, description=summary)
    add_events_argument(parser, "the consenting users' ratings, clicks or actions")
    add_items_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--strict", action="store_true", help="exit with 1 if training would refuse the files"
    )
    add_config_argument(parser, "its actions are used")
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    """Print the facts, then the warnings, and return the exit status."""
    from tacitrec_server.data.check import check_files
    from tacitrec_server.data.options import name_of
    from tacitrec_server.data.read_events import describe_feedback

    check = check_files(args.events, args.items, reading_options(args, given_config(args)))
    if args.json:
        print(json.dumps(asdict(check), indent=2))
    else:
        weights = check.feedback.actions
        _show(
            name_of(args.events),
            **_layout(check.reading),
            ignored=", ".join(check.reading.other_columns),
            holds=f"{check.events:,} events by {check.users:,} users on {check.items:,} items",
            repeats=f"{check.repeat_share:.1%} of the rows repeat a user and an item"
            if check.repeat_share
            else "",
            feedback=describe_feedback(check.feedback),
            actions=", ".join(
                f"{n:,} {name} (weight {weights[name]:g})" for name, n in check.actions.items()
            ),
            times=f"{check.first_time} to {check.last_time}" if check.first_time else "",
        )
        if catalog := check.catalog:
            _show(
                name_of(args.items),
                **_layout(catalog.reading),
                filters=", ".join(f"{name} ({kind})" for name, kind in catalog.column_types.items()),
                holds=f"{catalog.items:,} items with {catalog.tags:,} tags",
            )
    for warning in check.warnings:
        if warning not in check.reasons:
            say(f"Warning: {warning}")
    if check.refused:
        say("Training refuses these files, for this:")
    for reason in check.reasons:
        say(f"Warning: {reason}")
    return int(args.strict and check.refused)


def _layout(reading: "Reading") -> dict[str, str]:
    columns = [
        (name if name == header else f"{name} = {header}")
        + (f" ({reading.forms[name]})" if name in reading.forms else "")
        for name, header in reading.columns.items()
    ]
    rows = f"{reading.rows:,}"
    if reading.header_row:
        rows += f", under a header in row {reading.header_row}"
    if reading.skipped_rows:
        rows += f"; skipped as a title: {reading.skipped_rows}"
    return {
        "format": ", ".join(filter(None, (reading.format, reading.encoding))),
        "rows": rows,
        "columns": ", ".join(columns),
    }


def _show(path: str, **facts: str) -> None:
    print(plain(path))
    for label, fact in facts.items():
        if fact:
            print(f"  {label:<9} {plain(fact)}")
