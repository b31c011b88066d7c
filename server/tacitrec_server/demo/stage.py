"""The server's side of the demo: data, a bundle and a signed site, each kept for the next run."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from tacitrec_server import release
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.demo import movielens
from tacitrec_server.errors import InputError
from tacitrec_server.terminal import Progress
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.archive import SDK_VERSION
from tacitrec_shared.locking import locked

_EVENT_NAMES, _ITEM_NAMES = ("events", "ratings"), ("items", "movies")


@dataclass(frozen=True)
class Source:
    """`label` tells the viewer what the data is."""

    label: str
    events: Path
    items: Path | None


@dataclass(frozen=True)
class Stage:
    """One data set's folder."""

    folder: Path

    @property
    def bundle(self) -> Path:
        return self.folder / "model.bundle"

    @property
    def site(self) -> Path:
        return self.folder / "site"

    @property
    def root(self) -> Path:
        return self.site / "root.json"


def find_data(data: str, items: Path | None, folder: Path, movielens_url: str, progress: Progress) -> Source:
    """`data` is "sample", "movielens", an events file, or a folder that holds one."""
    if data == "sample":
        world = folder / f"sample-{SDK_VERSION}"
        if not (world / "items.csv").exists():
            from tacitrec_server.demo.world import generate

            progress(f"Generating a world of recipes and raters in {world}")
            generate().write(world)
        return Source("Generated sample recipes", world / "events.csv", items or world / "items.csv")
    if data == "movielens":
        events, movies = movielens.fetch(folder / "ml-latest-small", movielens_url, progress)
        return Source("MovieLens, by GroupLens", events, items or movies)
    path = Path(data)
    if not path.exists():
        raise InputError(f"--data takes sample, movielens or a path, and there is no {data}")
    found = _named(path, _EVENT_NAMES) if path.is_dir() else path
    if found is None:
        raise InputError(f"{path} has no file called events or ratings. Give --data the events file itself")
    if items is None and (items := _named(found.parent, _ITEM_NAMES, but=found)):
        progress(f"Taking titles and tags from {items}")
    return Source(found.name, found, items)


def _named(folder: Path, names: tuple[str, ...], but: Path | None = None) -> Path | None:
    found = (path for name in names for path in sorted(folder.glob(f"{name}.*")) if path != but)
    return next(found, None)


def build(source: Source, options: ReadOptions, folder: Path, progress: Progress) -> Stage:
    """Train, sign and publish, unless an earlier run did so from the same files."""
    digest = hashlib.sha256(repr((SDK_VERSION, options)).encode())
    for path in filter(None, (source.events, source.items)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    stage = Stage(folder / digest.hexdigest()[:12])
    keys = stage.folder / "keys"
    stage.folder.mkdir(parents=True, exist_ok=True)
    with locked(stage.folder / ".lock", 3600):
        if not stage.bundle.exists():
            write_durably(stage.bundle, _train(source, options, progress))
        if not (stage.site / "metadata" / "timestamp.json").exists():
            release.init(stage.site, keys)
        if release.releases(stage.site):
            release.resign(stage.site, keys)  # the last run may have been weeks ago
        else:
            progress(f"Signing the bundle into {stage.site}")
            release.publish(stage.bundle, stage.site, keys)
    return stage


def _train(source: Source, options: ReadOptions, progress: Progress) -> bytes:
    from tacitrec_server.data.read_catalog import read_catalog
    from tacitrec_server.data.read_events import read_events
    from tacitrec_server.training import Dataset, train

    catalog = read_catalog(source.items, options, progress) if source.items else None
    return train(Dataset(read_events(source.events, options, progress), catalog), None, progress).to_bytes()
