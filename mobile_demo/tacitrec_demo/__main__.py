"""Open the demo app against any tacitrec site."""

import argparse
import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

from tacitrec import Bundle, TacitrecError, Updater
from tacitrec_demo import launch
from tacitrec_demo.device import Device
from tacitrec_demo.outbox import collector_problem


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tacitrec_demo", description=__doc__)
    parser.add_argument("--server", metavar="URL", help="the site to update from, or its folder")
    parser.add_argument("--root", metavar="ROOT_JSON", type=Path, help="that site's root.json")
    parser.add_argument("--collector", metavar="URL", help="where to send what the user chooses to share")
    parser.add_argument("--fallback", metavar="BUNDLE", type=Path, help="serves until the first update")
    parser.add_argument(
        "--data-dir", metavar="DIR", type=Path, help="for the history (default: in ~/.tacitrec-demo)"
    )
    parser.add_argument("--note", metavar="TEXT", default="", help="a short label for the data")
    parser.add_argument("--phone", action="store_true", help="open a window of a phone's size")
    args = parser.parse_args(argv)
    if bool(args.server) != bool(args.root) or not (args.server or args.fallback):
        parser.error("give --server with --root, or --fallback, or all three")
    if args.collector and (problem := collector_problem(args.collector)):
        parser.error(problem)
    # Two sites may use one id for different things, so each gets its own history.
    site = args.server or args.fallback.resolve().as_uri()
    data_dir = (
        args.data_dir or Path.home() / ".tacitrec-demo" / hashlib.sha256(site.encode()).hexdigest()[:16]
    )
    try:
        if args.root and not args.root.is_file() and not Updater(data_dir, None).current():
            raise launch.StartupError(f"cannot read the root {args.root}: there is no such file")
        fallback = Bundle.load(args.fallback) if args.fallback else None
        launch.open_window(launch.PHONE if args.phone else launch.LAPTOP)
        device = Device(data_dir, args.server, args.root, fallback, args.collector)
    except (launch.StartupError, TacitrecError) as error:
        print(f"tacitrec_demo: {error}", file=sys.stderr)
        return 1
    try:
        launch.run(device, args.note)
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
