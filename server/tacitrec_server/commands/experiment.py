"""`experiment start`, `stop`, `list` and `result`."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._site import add_site_options, passphrase, print_spending
from tacitrec_server.console.text import plain, say, table
from tacitrec_server.errors import InputError

if TYPE_CHECKING:
    from tacitrec_server.experiments import Result, Side


def register(subparsers: Subparsers) -> None:
    family = subparsers.add_parser("experiment", help="ask devices which of two ways of ranking is better")
    actions = family.add_subparsers(required=True, metavar="ACTION")

    parser = actions.add_parser("start", help="sign an experiment into the site")
    parser.add_argument("name", metavar="NAME", help="a name that the site has not used")
    for letter in "ab":
        parser.add_argument(f"--{letter}", metavar="MODE", help="that side's mode (the bundle's default)")
        parser.add_argument(
            f"--{letter}-set",
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help="a reranking setting of that side, such as variety=0.5 or caps.tags=3; may be repeated",
        )
    parser.add_argument("--candidate", type=Path, metavar="BUNDLE", help="side b ranks with this bundle")
    parser.add_argument("--days", type=float, default=14, metavar="N", help="how long it runs (14)")
    parser.add_argument(
        "--answer-days", type=float, default=7, metavar="N", help="how long devices then have to answer (7)"
    )
    parser.add_argument(
        "--epsilon", type=float, default=2, metavar="E", help="the privacy of each device's bit (2)"
    )
    add_site_options(parser)
    parser.set_defaults(run=run_start)

    parser = actions.add_parser("stop", help="end an experiment now, so that devices answer")
    parser.add_argument("name", metavar="NAME")
    add_site_options(parser)
    parser.set_defaults(run=run_stop)

    parser = actions.add_parser("list", help="list the experiments that the site has had")
    parser.add_argument("--site", type=Path, required=True, metavar="DIR")
    parser.add_argument("--inbox", type=Path, metavar="DIR", help="the collector's inbox")
    parser.set_defaults(run=run_list)

    parser = actions.add_parser("result", help="say which side devices prefer")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--inbox", type=Path, required=True, metavar="DIR", help="the collector's inbox")
    parser.add_argument("--site", type=Path, required=True, metavar="DIR")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run_result)


def run_start(args: argparse.Namespace) -> None:
    from tacitrec_server.experiments import Result, start
    from tacitrec_server.experiments.wording import needs_in_words, privacy_in_words

    if not (args.a or args.b or args.a_set or args.b_set or args.candidate):
        raise InputError("say what to compare, with --a and --b, --b-set or --candidate")
    experiment = start(
        args.site,
        args.keys,
        args.name,
        _side("a", args.a, args.a_set),
        _side("b", args.b, args.b_set),
        candidate=args.candidate,
        days=args.days,
        answer_days=args.answer_days,
        epsilon=args.epsilon,
        passphrase=passphrase(args),
        progress=say,
    )
    _introduce(Result.of(experiment, 0, 0))
    print(privacy_in_words(experiment.epsilon))
    print(needs_in_words(experiment.epsilon))
    if args.candidate:
        print_spending(args.site)


def run_stop(args: argparse.Namespace) -> None:
    from tacitrec_server.experiments import Result, stop

    _introduce(
        Result.of(stop(args.site, args.keys, args.name, passphrase=passphrase(args), progress=say), 0, 0)
    )


def run_list(args: argparse.Namespace) -> None:
    from tacitrec_server.experiments import results
    from tacitrec_server.experiments.wording import moment

    header = ["name", "a", "b", "epsilon", "end", "state", *(["devices", "winner"] if args.inbox else [])]
    rows = [
        (
            each.experiment.name,
            *each.sides,
            f"{each.experiment.epsilon:g}",
            moment(each.experiment.end),
            each.state,
            each.estimate.devices,
            each.estimate.winner or "none",
        )[: len(header)]
        for each in results(args.site, args.inbox)
    ]
    print(table(header, rows) if rows else "The site has had no experiment.")


def run_result(args: argparse.Namespace) -> None:
    from tacitrec_server.experiments import result

    found = result(args.site, args.inbox, args.name)
    if args.json:
        print(json.dumps(found.to_json(), indent=2))
        return
    _introduce(found)
    for line in ("", found.verdict, *filter(None, [found.share]), "", *found.notes):
        print(plain(line))
    for warning in found.warnings:
        say(f"Warning: {warning}")


def _introduce(found: "Result") -> None:
    a, b = found.sides
    print(plain(f"Experiment {found.experiment.name}: A ({a}) against B ({b})."))
    print(found.schedule)


def _side(letter: str, mode: str | None, assignments: Sequence[str]) -> "Side":
    from tacitrec_server.experiments import Side

    settings: dict[str, Any] = {}
    for assignment in assignments:
        name, _, value = assignment.rpartition("=")
        try:
            if (name, value) == ("caps", "none"):
                settings["caps"] = {}
            elif name.startswith("caps."):
                settings.setdefault("caps", {})[name.removeprefix("caps.")] = int(value)
            elif name in ("", "caps"):
                raise ValueError(name)
            else:
                settings[name] = float(value)
        except ValueError:
            raise InputError(
                f"--{letter}-set takes a setting such as variety=0.5, caps.tags=3 or caps=none, "
                f"not {assignment!r}"
            ) from None
    try:
        return Side(mode or "", settings)
    except ValueError as error:
        raise InputError(f"--{letter}-set: {error}") from None
