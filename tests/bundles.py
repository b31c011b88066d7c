"""Bundles for tests: a frozen one of the sample world, and tiny made-up ones."""

import functools
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from tacitrec import Bundle, Event
from tacitrec_server.demo.world import SAMPLE_USERS, generate
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.tables import Table

ROOT = Path(__file__).parent.parent
NOW = datetime(2026, 1, 1, tzinfo=UTC)  # the sample world has just ended. Scores move with the time


@functools.cache
def world():
    """The demo's, which the frozen bundle learned from."""
    return generate(users=SAMPLE_USERS)


def world_bundle_path():
    """Trained once by `tacitrec train` with its defaults, so that no page in a test depends on new noise."""
    return ROOT / "tests/frozen/world.bundle"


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
