"""`tacitrec train`."""

import argparse
from pathlib import Path

from tacitrec_server.commands import Subparsers
from tacitrec_server.commands._training import (
    add_training_arguments,
    check_catalog_size,
    training_config,
    training_data,
)
from tacitrec_server.console.progress import shown
from tacitrec_server.console.text import plain, quiet, say
from tacitrec_server.errors import InputError
from tacitrec_shared.durable import write_durably


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("train", help="write a bundle, from events or from --items alone")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the bundle to write")
    parser.add_argument("--device", default="cpu", help="passed to torch, such as cuda (default: cpu)")
    parser.add_argument(
        "--work", type=Path, metavar="DIR", help="keep checkpoints here, so that a killed run can resume"
    )
    add_training_arguments(parser, day_one=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    config, out = training_config(args), args.out
    inputs = [path for path in (*args.events, args.items, args.config, args.forget, args.helpfulness) if path]
    if out.is_dir() or out.resolve() in [path.resolve() for path in inputs if isinstance(path, Path)]:
        raise InputError(f"--out {out} is a folder or one of the inputs. Name a file for the bundle")
    check_catalog_size(args, config)
    out.parent.mkdir(parents=True, exist_ok=True)

    from tacitrec_server.scorers.workers import join_workers
    from tacitrec_server.training import train_together
    from tacitrec_shared.format.contents import parse_contents

    with join_workers(args.device) as workers, shown(workers.is_leader):
        work = args.work or (out.with_name(f"{out.name}.work") if workers.size > 1 else None)
        progress = say if workers.is_leader else quiet
        contents = train_together(lambda: training_data(args, config), config, workers, work, progress)
    if contents:
        packed = contents.to_bytes()
        bundle_id, _ = parse_contents(packed, "the trained bundle")  # never write what a device would refuse
        write_durably(out, packed)
        print(
            plain(f"Wrote {out}: bundle {bundle_id}, {len(packed) / 1e6:.2f} MB, ")
            + f"{contents.learned:,} of {len(contents.catalog):,} items learned"
        )
