"""What `tacitrec conformance` does: write a bundle's case file, or check the Python SDK against one."""

import argparse
import json

from conformance.answers import answer, differences
from conformance.calls import call_differences, calls
from conformance.parts import PARTS, part
from conformance.questions import questions
from tacitrec import Bundle, Ranker
from tacitrec_server.console.text import plain
from tacitrec_server.errors import InputError
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.archive import DAMAGE, to_json
from tacitrec_shared.format.contents import read_contents


def run(args: argparse.Namespace) -> int:
    """Run the command with its parsed arguments, and return its exit status."""
    if unknown := set(args.without).difference(["calls", *PARTS]):
        raise InputError(f"--without takes calls, {', '.join(PARTS)}, not {min(unknown)!r}")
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
