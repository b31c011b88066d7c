"""Train CFNet and MetaCFNet on DeepCF's splits, and set them beside popularity and tacitrec's model.

python -m benchmarks.metacfnet DATA/deepcf --out build/metacfnet --splits lastfm --models none both default
"""

import argparse
import sys
from dataclasses import fields
from pathlib import Path

import torch

from tacitrec_server.console.text import say
from tacitrec_server.errors import InputError

from .baselines import default_model
from .report import LABELS, accuracy_table, leak, plot_entropy
from .results import Results, Run
from .sampling import MASKINGS
from .splits import Split, read_split
from .training import Schedule, train


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.metacfnet", description=__doc__.split("\n")[0]
    )
    parser.add_argument("data", type=Path, help="the folder of NAME.train.rating and NAME.test.negative")
    parser.add_argument("--out", type=Path, required=True, help="keeps finished runs, which are not repeated")
    parser.add_argument("--splits", nargs="+", default=["lastfm", "AMusic"], metavar="NAME")
    parser.add_argument(
        "--models",
        nargs="*",
        choices=list(LABELS),
        default=list(LABELS),
        help="what the network masks (none is CFNet), or default for tacitrec's; leave empty to report",
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="where to draw the entropy plot")
    for field in fields(Schedule):
        parser.add_argument(f"--{field.name.replace('_', '-')}", type=int, default=field.default, metavar="N")
    return parser


def _run(model: str, split: Split, schedule: Schedule, results: Results) -> None:
    if model == "default":
        results.save(model, Run(default_model(split, schedule.seed)))
        return
    for stage in train(split, MASKINGS[model], schedule, say):
        results.save(
            model if stage.name == "fused" else f"{model}.{stage.name}", Run(stage.scores, stage.epoch)
        )


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    schedule = Schedule(**{field.name: getattr(options, field.name) for field in fields(Schedule)})
    splits = {
        name: (read_split(options.data, name), Results(options.out / schedule.name / name))
        for name in options.splits
    }
    for name, (split, results) in splits.items():
        for model in options.models:
            if results.load(model) is None:
                say(f"{name}: training {LABELS[model]}")
                _run(model, split, schedule, results)
        print(f"{name}: {leak(split)}\n{accuracy_table(split, results)}\n", flush=True)
    if options.plot:
        plot_entropy(splits, options.plot)


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # Adam's moments for rare items decay into the CPU's slow range
    try:
        main(sys.argv[1:])
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
