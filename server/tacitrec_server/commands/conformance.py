"""`tacitrec conformance`."""

import argparse
import json
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.conformance.parts import PARTS, part
from tacitrec_server.console.text import plain
from tacitrec_server.errors import InputError
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.archive import DAMAGE, to_json


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("conformance", help="write the cases that a port of the SDK must pass")
    parser.add_argument("bundle", type=Path, metavar="BUNDLE")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--out", type=Path, metavar="FILE", help="the JSON file to write (default: stdout)")
    what.add_argument("--check", type=Path, metavar="FILE", help="run the Python SDK against a case file")
    parser.add_argument("--backend", choices=("numpy", "onnxruntime"), default="numpy")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="draws other cases")
    parser.add_argument(
        "--without",
        action="append",
        choices=("calls", *PARTS),
        default=[],
        help="leave this part out; may be repeated",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from tacitrec import Bundle, Ranker
    from tacitrec_server.conformance.answers import answer, differences
    from tacitrec_server.conformance.calls import call_differences, calls
    from tacitrec_server.conformance.questions import questions
    from tacitrec_shared.format.contents import read_contents

    ranker, (_, contents) = Ranker(Bundle.load(args.bundle), args.backend), read_contents(args.bundle)
    if not args.check:
        if args.out and args.out.resolve() == args.bundle.resolve():
            raise InputError(f"--out {args.out} is the bundle itself")
        cases = answer(questions(contents, args.seed), ranker)
        if "calls" not in args.without:
            cases["calls"] = calls(ranker.bundle.id, contents, cases, args.seed, args.backend)
        cases |= {
            name: part(name).cases(args.bundle, args.seed) for name in PARTS if name not in args.without
        }
        if args.out:
            write_durably(args.out, to_json(cases))
        print(plain(f"Wrote {args.out}") if args.out else json.dumps(cases))
        return 0
    try:
        expected = json.loads(args.check.read_bytes())
        if expected["bundle_id"] != ranker.bundle.id:
            raise InputError(
                f"{args.check} is for the bundle {expected['bundle_id']}, not {ranker.bundle.id}"
            )
        span = contents.feedback.high - contents.feedback.low
        actual = answer(expected, ranker)
        found = list(differences(expected, actual, span))
        for name in (each for each in expected if each not in actual and each not in args.without):
            if name == "calls":
                found += call_differences(expected, contents, args.backend)
            elif name in PARTS:
                found += part(name).differences(args.bundle, expected[name])
            else:
                found.append(f"the part {name!r} is unknown to this version")
    except DAMAGE as error:
        raise InputError(f"{args.check} is not a case file: {error!r}") from error
    print("\n".join(map(plain, found)) or f"The {args.backend} backend passes every case")
    return int(bool(found))
