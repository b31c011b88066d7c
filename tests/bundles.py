"""Bundles for tests: one trained on the sample world, once for the whole run, and tiny made-up ones."""

import functools
import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from filelock import FileLock

from tacitrec import Bundle, Event
from tacitrec_server.demo.world import generate
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.tables import Table

ROOT = Path(__file__).parent.parent


@functools.cache
def world():
    return generate()


@functools.cache
def world_bundle_path():
    """Trained by the real command, and kept for as long as the code that trains it is the same."""
    folders = (
        "shared",
        *(f"server/tacitrec_server/{name}" for name in ("scorers", "privacy", "accounts", "quality", "demo")),
    )
    sources = [path for folder in folders for path in sorted((ROOT / folder).rglob("*.py"))]
    sources += sorted((ROOT / "server/tacitrec_server").glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    folder = ROOT / ".pytest_cache" / "bundles"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{digest}.bundle"
    with FileLock(folder / "lock"), tempfile.TemporaryDirectory() as scratch:
        if not path.exists():
            events, items = world().write(Path(scratch))
            command = [
                sys.executable,
                "-m",
                "tacitrec_server",
                "train",
                events,
                "--items",
                items,
                "--out",
                path,
            ]
            subprocess.run(command, check=True, capture_output=True)
    return path


@functools.cache
def world_bundle():
    return Bundle.load(world_bundle_path())


def tagged(bundle, *tags):
    """The ids that have all these tags, most rated first."""
    return [item_id for item_id in bundle.item_ids if set(tags) <= set(bundle.item(item_id).tags)]


def reactions(tag, count=3, action="like", **details):
    return [Event(item_id, action, **details) for item_id in tagged(world_bundle(), tag)[:count]]


def tags_contents(tags_by_id, **changes):
    """A bundle that has learned nothing, and ranks by tags."""
    ids = list(tags_by_id)
    catalog = Catalog(ids, [""] * len(ids), [tuple(tags_by_id[each]) for each in ids], [None] * len(ids))
    tables = {"popularity": Table.half(np.zeros(0)), "quality": Table.quantized(np.zeros(len(ids)))}
    parts = {"catalog": catalog, "feedback": Feedback(), "learned": 0, "scorer": "tags", "tables": tables}
    return Contents(**parts | changes)


def as_bundle(contents):
    return Bundle(*parse_contents(contents.to_bytes(), "the test's bundle"))
