"""The Python API, for a notebook or a scheduler. Imports are late, so that commands start fast."""

from __future__ import annotations

import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tacitrec import Bundle
    from tacitrec_server.config import Config
    from tacitrec_server.console.text import Progress
    from tacitrec_server.data.options import ReadOptions, Source, Sources
    from tacitrec_server.evaluation.protocol import Protocol
    from tacitrec_server.evaluation.results import Evaluation
    from tacitrec_server.release import SiteRelease
    from tacitrec_server.training import Dataset


@dataclass(frozen=True)
class Model:
    """What `train` made.

    Attributes:
        packed: The bytes of its bundle.
    """

    packed: bytes = field(repr=False)

    @cached_property
    def bundle(self) -> Bundle:
        """The bundle as a device would open it, for `tacitrec.Ranker`."""
        from tacitrec import Bundle
        from tacitrec_shared.format.contents import parse_contents

        return Bundle(*parse_contents(self.packed, "the trained bundle"))

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the bundle to `path`, which is returned. Raises OSError."""
        from tacitrec_shared.durable import write_durably

        assert self.bundle  # Nothing is written that a device would refuse.
        write_durably(Path(path), self.packed)
        return Path(path)


def train(
    events: Sources | None = None,
    *,
    items: Source | None = None,
    forget: Collection[str] | None = None,
    reading: ReadOptions | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Model:
    """Learn a model, by default with differential privacy at ε = 4.

    Args:
        events: A path, a pandas or polars frame, an Arrow table or a `Query`, or a list of them. With None,
            the bundle ranks by the items' tags and words.
        items: The catalog, in any of the same forms. Without it, the list of items is chosen privately.
        forget: The ids of the users to leave out.
        reading: How to read the files, as a `ReadOptions`.
        progress: A function called with each step and warning. By default they go to stderr.
        **settings: Any of `Config`'s, such as `epsilon="off"` or `repeat_after_days=7`.

    Raises:
        InputError: The data cannot be read. The message names the cause.
        ValueError: A setting is unknown or out of range.
    """
    from tacitrec_server import training

    inputs = _inputs(events, items, forget, reading, progress, settings, in_parts=True)
    return Model(training.train(*inputs).to_bytes())


def evaluate(
    events: Sources,
    *,
    items: Source | None = None,
    forget: Collection[str] | None = None,
    reading: ReadOptions | None = None,
    protocol: Protocol | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Evaluation:
    """Train on one part of the events, and measure the SDK's pages on the other, beside tuned baselines.

    The figures are exact, so they are as private as the events are.

    Args:
        events: As for `train`.
        items: As for `train`.
        forget: As for `train`.
        reading: As for `train`.
        protocol: How to split and what to measure.
        progress: As for `train`.
        **settings: As for `train`.

    Raises:
        InputError: The data cannot be read, or is too little to split.
    """
    from tacitrec_server.evaluation import evaluate as evaluation

    data, config, told = _inputs(events, items, forget, reading, progress, settings)
    return evaluation.evaluate(data, config, protocol, told)


def publish(
    model: Model | str | PathLike[str], site: str | PathLike[str], keys: str | PathLike[str], **options: Any
) -> SiteRelease:
    """Sign a model into a static site. The site and its keys are made if neither folder has any files.

    Args:
        model: What `train` returned, or the path of a bundle.
        site: The folder to serve. Apps ship its `root.json`.
        keys: The folder of the signing keys, which must stay private.
        **options: Any of those of `release.publish`, such as `rollout=10`.

    Raises:
        InputError: The folders cannot be used, or the release would pass the site's ceiling on ε.
    """
    from tacitrec_server import release

    site, keys = Path(site), Path(keys)
    if not any(site.glob("*")) and not any(keys.glob("*")):
        passphrase = options.get("passphrase")
        release.init(site, keys, passphrase=passphrase() if callable(passphrase) else passphrase)
    with tempfile.TemporaryDirectory() as folder:
        path = model.save(Path(folder, "model.bundle")) if isinstance(model, Model) else Path(model)
        return release.publish(path, site, keys, **options)


def _inputs(
    events: Sources | None,
    items: Source | None,
    forget: Collection[str] | None,
    reading: ReadOptions | None,
    progress: Progress | None,
    settings: dict[str, Any],
    in_parts: bool = False,
) -> tuple[Dataset, Config, Progress]:
    from tacitrec_server.config import Config
    from tacitrec_server.console.text import say
    from tacitrec_server.data.options import INFER
    from tacitrec_server.training.dataset import read_dataset

    if isinstance(forget, str | PathLike):
        raise ValueError("forget must be a list of user ids")
    config, reading, progress = Config(**settings), reading or INFER, progress or say
    reading = replace(reading, actions={**config.actions, **reading.actions})
    data = read_dataset(
        events, items, reading, in_parts=in_parts and bool(config.guarantee), progress=progress
    )
    return replace(data, forget=None if forget is None else list(map(str, forget))), config, progress
