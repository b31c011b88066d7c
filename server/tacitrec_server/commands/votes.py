"""`tacitrec votes`: how helpful each option is, once the pull of position and other cues is taken out."""

import argparse
import math
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._reading import reading_options
from tacitrec_server.console.text import plain, say, table
from tacitrec_server.errors import InputError


def register(subparsers: Subparsers) -> None:
    summary = "estimate helpfulness from votes, without the bias of position, scores or reputation"
    parser = subparsers.add_parser("votes", help=summary, description=summary)
    add = parser.add_argument
    add("log", type=Path, metavar="LOG", help="rows of trial, group, item, position, chosen, and any cues")
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--randomized", type=Path, metavar="LOG", help="votes on some groups, in random order")
    source("--bias", type=Path, metavar="FILE", help="the bias.json of an earlier run")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder to write")
    add("--form", choices=("linear", "mlp", "graph"), help="the model of the bias (linear)")
    add("--cue", action="append", metavar="COLUMN", help="a cue's column; may be repeated (all numeric ones)")
    add("--penalty", type=float, metavar="LAMBDA", help="the strength of the bias's regularization (0.3)")
    add("--seed", type=int, default=0, metavar="N", help="seeds the mlp and graph forms")
    add = parser.add_argument_group("reading files", "What is left out is inferred.").add_argument
    add("--encoding", metavar="NAME", help="the text's encoding, such as cp1251")
    add("--decimal", choices=("point", "comma"), help="the decimal mark, which settles 1,234")
    add(
        "--column",
        action="append",
        default=[],
        type=lambda text: text.partition("=")[::2],
        metavar="NAME=HEADER",
        help="which column is the trial, group, item, position or chosen",
    )
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--separator", metavar="TEXT", help="what separates the cells, such as ';' or tab")
    add("--sheet", action="append", default=[], metavar="NAME", help="a worksheet to read, in an xlsx file")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.bias and (args.form or args.cue or args.penalty is not None):
        raise InputError("--form, --cue and --penalty are for fitting a bias, and --bias gives a fitted one")
    if not 0 <= (args.penalty or 0) < math.inf or args.seed < 0:
        raise InputError("--penalty and --seed must be 0 or more")
    from tacitrec_server.votes.bias import read_bias
    from tacitrec_server.votes.fit import PENALTY, debias, debias_with
    from tacitrec_server.votes.log import read_vote_log
    from tacitrec_server.votes.report import write_report

    options = reading_options(args)
    if args.bias:
        bias = read_bias(args.bias)
        log = read_vote_log(args.log, options, say, [cue.name for cue in bias.cues])
        result = debias_with(log, bias)
    else:
        log = read_vote_log(args.log, options, say, args.cue)
        randomized = read_vote_log(args.randomized, options, say, cues=())
        penalty = PENALTY if args.penalty is None else args.penalty
        result = debias(log, randomized, args.form or "linear", penalty=penalty, seed=args.seed)
    write_report(args.out, log, result)
    if result.bias.form == "linear":
        weights = [*result.bias.weights.items(), ("(intercept)", result.bias.intercept)]
        print(table(("cue", "weight"), ((name, f"{weight:+.3f}") for name, weight in weights)), end="\n\n")
    measured, estimated = result.measured.sum(), (~result.measured).sum()
    print(f"Helpfulness: {measured:,} options measured by a randomized log, {estimated:,} estimated.")
    print(plain(f"Wrote {args.out / 'helpfulness.csv'} and {args.out / 'bias.json'}"))
