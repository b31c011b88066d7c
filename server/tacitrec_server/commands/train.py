"""`tacitrec train`."""

import argparse
import tempfile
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


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("train", help="write a bundle, from events or from --items alone")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the bundle to write")
    parser.add_argument(
        "--work", type=Path, metavar="DIR", help="scratch space, which all workers must share"
    )
    add_training_arguments(parser, day_one=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    config, out = training_config(args), args.out
    inputs = (*args.events, args.items, args.config, args.forget, args.helpfulness)
    if out.is_dir() or out.resolve() in [path.resolve() for path in inputs if isinstance(path, Path)]:
        raise InputError(f"--out {out} is a folder or one of the inputs. Name a file for the bundle")
    check_catalog_size(args, config)
    out.parent.mkdir(parents=True, exist_ok=True)
    if args.work:
        args.work.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.tempdir = str(args.work)

    from tacitrec_server.api import Model
    from tacitrec_server.training import train
    from tacitrec_server.workers import join_workers

    with join_workers() as workers, shown(workers.is_leader):
        progress = say if workers.is_leader else quiet
        data = training_data(args, config, progress, in_parts=bool(config.guarantee), workers=workers)
        contents = train(data, config, progress, workers)
    if workers.is_leader:
        (model := Model(contents.to_bytes())).save(out)
        print(
            plain(f"Wrote {out}: bundle {model.bundle.id}, {len(model.packed) / 1e6:.2f} MB, ")
            + f"{contents.learned:,} of {len(contents.catalog):,} items learned"
        )
