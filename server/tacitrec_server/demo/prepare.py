"""The server's side of the demo: data, a bundle and a signed site, each kept for the next run."""

import hashlib
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from tacitrec_server import experiments, release
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.demo import movielens
from tacitrec_server.errors import InputError
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.archive import SDK_VERSION
from tacitrec_shared.format.promotions import Promotion
from tacitrec_shared.locking import locked

_EVENT_NAMES, _ITEM_NAMES = ("events", "ratings"), ("items", "movies")
_SAMPLE_PIN = Promotion(1_704_067_200, 4_102_444_800, item="recipe-7", position=5)  # from 2024 to 2100
# Lists of films put the article last, as in "Beautiful Mind, A (2001)" and "Jetty (Jetée, La) (1962)".
_ARTICLE_LAST = re.compile(
    r"([^()]+), (The|An?|L[aeo]|L[eo]s|L'|Il|El|Der|Die|Das|Un[ae]?)(?=( \(|\)).*\d{4}\)$)"
)


@dataclass(frozen=True)
class DataFiles:
    """`label` tells the viewer what the data is."""

    label: str
    events: Path
    items: Path | None
    promotions: tuple[Promotion, ...] = ()


@dataclass(frozen=True)
class DemoFolder:
    """One data set's folder."""

    folder: Path

    @property
    def bundle(self) -> Path:
        return self.folder / "model.bundle"

    @property
    def site(self) -> Path:
        return self.folder / "site"

    @property
    def keys(self) -> Path:
        return self.folder / "keys"

    @property
    def inbox(self) -> Path:
        return self.folder / "inbox"

    @property
    def root(self) -> Path:
        return self.site / "root.json"


def find_data(
    data: str, items: Path | None, folder: Path, movielens_url: str, progress: Progress
) -> DataFiles:
    """`data` is "sample", "movielens", an events file, or a folder that holds one."""
    if data == "sample":
        world = folder / f"sample-{SDK_VERSION}"
        if not (world / "items.csv").exists():
            from tacitrec_server.demo.world import SAMPLE_USERS, generate

            progress(f"Generating a world of recipes and {SAMPLE_USERS:,} raters in {world}")
            generate(users=SAMPLE_USERS).write(world)
        files = world / "events.csv", items or world / "items.csv"
        return DataFiles("Generated sample recipes", *files, (_SAMPLE_PIN,))
    if data == "movielens":
        events, movies = movielens.fetch(folder / "ml-latest-small", movielens_url, progress)
        return DataFiles("GroupLens’s public MovieLens data", events, items or movies)
    path = Path(data)
    if not path.exists():
        raise InputError(f"--data takes sample, movielens or a path, and there is no {data}")
    found = _find_file(path, _EVENT_NAMES) if path.is_dir() else path
    if found is None:
        raise InputError(f"{path} has no file called events or ratings. Give --data the events file itself")
    if items is None and (items := _find_file(found.parent, _ITEM_NAMES, but=found)):
        progress(f"Taking titles and tags from {items}")
    return DataFiles("Your own data", found, items)


def _find_file(folder: Path, names: tuple[str, ...], but: Path | None = None) -> Path | None:
    found = (path for name in names for path in sorted(folder.glob(f"{name}.*")) if path != but)
    return next(found, None)


def build(
    source: DataFiles, options: ReadOptions, config: Config, folder: Path, progress: Progress
) -> DemoFolder:
    """Train, sign and publish, unless an earlier run did so from the same files."""
    digest = hashlib.sha256(repr((SDK_VERSION, options, config.epsilon)).encode())
    for path in filter(None, (source.events, source.items)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    demo = DemoFolder(folder / digest.hexdigest()[:12])
    keys = demo.keys
    demo.folder.mkdir(parents=True, exist_ok=True)
    with locked(demo.folder / ".lock", 3600):
        if not demo.bundle.exists():
            write_durably(demo.bundle, _train(source, options, config, progress))
        if not (demo.site / "metadata" / "timestamp.json").exists():
            shutil.rmtree(keys, ignore_errors=True)  # of a demo site that was deleted
            release.init(demo.site, keys)
        if release.releases(demo.site):
            release.resign(demo.site, keys)  # the last run may have been weeks ago
        else:
            progress(f"Signing the bundle into {demo.site}")
            release.publish(demo.bundle, demo.site, keys)
            if source.promotions:
                release.update_catalog(demo.site, keys, promotions=source.promotions)
        _keep_experimenting(demo)
    return demo


def _keep_experimenting(demo: DemoFolder) -> None:
    """What is popular against the personal page, with a new one whenever the last has ended."""
    earlier = experiments.results(demo.site)
    if not any(each.state == "running" for each in earlier):
        name = f"demo-{len(earlier) + 1}"
        experiments.start(demo.site, demo.keys, name, experiments.Side("popular"), experiments.Side(""))


def article_first(title: str) -> str:
    """A film's title as it is spoken. One that does not end in a year in brackets is left alone."""
    return _ARTICLE_LAST.sub(lambda found: f"{found[2]} {found[1]}".replace("L' ", "L'", 1), title)


def _train(source: DataFiles, options: ReadOptions, config: Config, progress: Progress) -> bytes:
    from tacitrec_server.training import train
    from tacitrec_server.training.dataset import read_dataset

    data = read_dataset(source.events, source.items, options, progress=progress)
    if data.catalog:
        data = replace(
            data, catalog=replace(data.catalog, titles=list(map(article_first, data.catalog.titles)))
        )
    return train(data, config, progress).to_bytes()
