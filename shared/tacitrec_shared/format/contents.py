"""What a bundle holds, and its way to bytes and back. docs/spec/bundle.md is the specification."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import archive, onnx_guard
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import lists
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.groups import Group
from tacitrec_shared.format.promotions import Promotion
from tacitrec_shared.format.settings import Reranking, Settings
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import CURRENT, Trends

MAX_GROUPS = 1000


@dataclass(frozen=True, eq=False)
class Contents:
    """The catalog's first `learned` rows are the items with enough raters, most rated first.

    Two tables are always present: `popularity`, `(learned,)`, the share of contributors who liked each,
    and `quality`, `(items,)`, in standard deviations from a typical item. `scorer` names a kind of
    scorer, which may need more tables, `onnx`, and `tags`, the names of its tables' last rows.
    `trends` is None where the log had no times. `promotions` come only with a release.
    """

    catalog: Catalog
    feedback: Feedback
    learned: int
    scorer: str
    tables: Mapping[str, Table]
    settings: Settings = field(default_factory=Settings)
    accounts: Sequence[Group] = ()
    panel: Sequence[Group] = ()
    card: Mapping[str, Any] = field(default_factory=dict)
    onnx: bytes = b""
    tags: Sequence[str] = ()
    trends: Trends | None = None
    format: int = archive.FORMAT
    promotions: Sequence[Promotion] = ()

    @property
    def trained(self) -> int:
        """The number of items at training. Later rows came with a catalog update."""
        return len(self.tables["quality"].stored)

    @cached_property
    def tail_start(self) -> int:
        """The first row of the long tail, which is what lies outside the most rated quarter."""
        return min(self.trained // 4, self.learned // 2)

    @cached_property
    def popularity(self) -> Floats:
        """`(items,)`, as is `quality`. Each is 0 past the end of its table."""
        return self._padded("popularity")

    @cached_property
    def quality(self) -> Floats:
        return self._padded("quality")

    @cached_property
    def recent(self) -> Floats:
        """How many people have had each item lately, `(items,)`."""
        recent = np.zeros(len(self.catalog), np.float32)
        if self.trends:
            counts = self.trends.counts
            recent[: len(counts.stored)] = Table(counts.stored[:, CURRENT], counts.scale).values()
        return recent

    @cached_property
    def _people(self) -> float:
        return float(self.recent.sum() / max(self.popularity.sum(), 1e-9))

    def rise(self, rows: "Ints | int") -> Floats:
        """The recent count of each of the `rows`, over the one that its popularity would give it.

        Two people are added to each, so that a handful make no rise.
        """
        return np.asarray((self.recent[rows] + 2) / (self.popularity[rows] * self._people + 2))

    def has_any_tag(self, tags: Sequence[str]) -> bool:
        """Whether the catalog or the scorer knows one of these `tags`."""
        return bool(tags) and not self._all_tags.isdisjoint(tags)

    @cached_property
    def _all_tags(self) -> set[str]:
        return {*self.tags, *lists(self.catalog.tags).held()}

    def _padded(self, name: str) -> Floats:
        values = self.tables[name].values()
        padded = np.zeros(len(self.catalog), np.float32)  # zeros that are never written take no memory
        padded[: len(values)] = values
        return padded

    def to_bytes(self, **noted: str) -> bytes:
        """The bundle, always in the newest format.

        Args:
            **noted: Further fields for the manifest, which change the bundle's id. No reader needs them.
        """
        described, catalog = self.catalog.to_columns()
        manifest = {
            "scorer": self.scorer,
            "learned": self.learned,
            "catalog": described,
            "feedback": asdict(self.feedback),
            "settings": self.settings.to_json(),
            "tables": {name: table.form() for name, table in self.tables.items()},
            **({"trends": self.trends.to_json()} if self.trends else {}),
            "card": self.card,
            **noted,
        }
        members = {
            "catalog.bin": catalog,
            "accounts.json": archive.to_json([group.to_json() for group in self.accounts]),
            "panel.json": archive.to_json([group.to_json() for group in self.panel]),
            "tags.json": archive.to_json(list(self.tags)),
            **({"model.onnx": self.onnx} if self.onnx else {}),
            **({"trends.npy": self.trends.counts.to_npy()} if self.trends else {}),
            **{f"{name}.npy": table.to_npy() for name, table in self.tables.items()},
        }
        return archive.pack(manifest, members)


def read_contents(path: Path) -> tuple[str, Contents]:
    """The id and contents of the bundle at `path`. Whatever is wrong with it raises BundleError."""
    try:
        if (size := path.stat().st_size) > archive.MAX_BUNDLE_BYTES:
            raise BundleError(f"{path} has {size:,} bytes, past the limit of {archive.MAX_BUNDLE_BYTES:,}")
        packed = path.read_bytes()
    except OSError as error:
        raise BundleError(f"cannot read the bundle {path}: {error.strerror}") from error
    return parse_contents(packed, str(path))


def parse_contents(packed: bytes, name: str) -> tuple[str, Contents]:
    """As `read_contents`, from memory. Making a `Bundle` of the result checks the scorer's own tables.

    Args:
        packed: The bundle's bytes.
        name: What errors call it.
    """
    with archive.reading(name, "a bundle"):
        bundle_id, manifest, members = archive.unpack(packed)
        if manifest["format"] == 1:
            catalog = Catalog.from_json(json.loads(members["catalog.json"]))
        else:
            catalog = Catalog.from_columns(manifest["catalog"], members["catalog.bin"])
        contents = contents_of(manifest, members, catalog)
        _check_shape(contents, "quality", len(catalog))
        return bundle_id, contents


def contents_of(manifest: Mapping[str, Any], members: Mapping[str, bytes], catalog: Catalog) -> Contents:
    """Raises BundleError or one of `archive.DAMAGE` unless the model is sound and fits the catalog.

    Args:
        manifest: That of a bundle, or of a release's model part.
        members: The same archive's other files.
        catalog: It starts with the rows that the model was trained with.
    """
    tables = {
        name: Table.from_npy(members[f"{name}.npy"], **form) for name, form in manifest["tables"].items()
    }
    trends = None
    if manifest["format"] > 1 and "trends" in manifest:
        trends = Trends.parse(manifest["trends"], members["trends.npy"], len(catalog))

    def groups(name: str) -> list[Group]:
        entries = json.loads(members[name])
        if len(entries) > MAX_GROUPS:
            raise BundleError(f"{name} has {len(entries):,} groups, and the limit is {MAX_GROUPS:,}")
        return [Group.from_json(entry, len(catalog)) for entry in entries]

    settings = manifest["settings"]
    contents = Contents(
        catalog,
        Feedback(**manifest["feedback"]),
        manifest["learned"],
        str(manifest["scorer"]),
        tables,
        Settings(**{**settings, "reranking": Reranking(**settings["reranking"])}),
        groups("accounts.json"),
        groups("panel.json"),
        dict(manifest["card"]),
        members.get("model.onnx", b""),
        [str(tag) for tag in json.loads(members["tags.json"])],
        trends,
        manifest["format"],
    )
    if type(contents.learned) is not int or not 0 <= contents.learned <= len(catalog):
        raise ValueError("the count of learned items does not fit the catalog")
    if unknown := set(contents.settings.reranking.caps) - {"tags", *catalog.columns}:
        raise ValueError(f"it caps {sorted(unknown)}, which the catalog lacks")
    _check_shape(contents, "popularity", contents.learned)
    _check_shape(contents, "quality", min(max(contents.trained, contents.learned), len(catalog)))
    onnx_guard.check(contents.onnx)
    return contents


def _check_shape(contents: Contents, name: str, rows: int) -> None:
    if (found := contents.tables[name].stored.shape) != (rows,):
        raise ValueError(f"the table {name} has the shape {found}, and not {(rows,)}")
