"""What a bundle holds, and its way to bytes and back. docs/spec/bundle.md is the specification."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tacitrec_shared import scorer
from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.groups import Group
from tacitrec_shared.format.settings import Reranking, Settings
from tacitrec_shared.format.tables import Table

MAX_GROUPS = 1000


@dataclass(frozen=True, eq=False)
class Contents:
    """The catalog's first `learned` rows are the items with enough raters, most rated first.

    Two tables are always present: `popularity`, `(learned,)`, the share of contributors who liked each,
    and `quality`, `(items,)`, in standard deviations from a typical item. `scorer` is "metacf" (with its
    tables and `onnx`), "tags" (nothing was learned) or "none" (the accounts' lists alone). `tags` names
    the last rows of the "metacf" tables.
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

    @property
    def modes(self) -> tuple[str, ...]:
        """The modes that these contents support. The first is the default."""
        modelled = ("balanced", "accurate", "discover") if self.scorer != "none" else ()
        grouped = ("accounts",) * bool(self.accounts) + ("panel",) * bool(self.panel)
        return (*modelled, *grouped, "quality", "popular")

    def to_bytes(self) -> bytes:
        manifest = {
            "scorer": self.scorer,
            "learned": self.learned,
            "modes": self.modes,
            "feedback": asdict(self.feedback),
            "settings": asdict(self.settings),
            "tables": {
                name: {"dtype": table.stored.dtype.str, "shape": table.stored.shape, "scale": table.scale}
                for name, table in self.tables.items()
            },
            "card": self.card,
        }
        members = {
            "catalog.json": archive.to_json(self.catalog.to_json()),
            "accounts.json": archive.to_json([group.to_json() for group in self.accounts]),
            "panel.json": archive.to_json([group.to_json() for group in self.panel]),
            "tags.json": archive.to_json(list(self.tags)),
            **({"model.onnx": self.onnx} if self.onnx else {}),
            **{f"{name}.npy": table.to_npy() for name, table in self.tables.items()},
        }
        return archive.pack(manifest, members)


def read_contents(path: Path) -> tuple[str, Contents]:
    """A bundle file's id and contents. Whatever is wrong with it raises BundleError."""
    try:
        if (size := path.stat().st_size) > archive.MAX_BUNDLE_BYTES:
            raise BundleError(f"{path} has {size:,} bytes, past the limit of {archive.MAX_BUNDLE_BYTES:,}")
        packed = path.read_bytes()
    except OSError as error:
        raise BundleError(f"cannot read the bundle {path}: {error.strerror}") from error
    return parse_contents(packed, str(path))


def parse_contents(packed: bytes, name: str) -> tuple[str, Contents]:
    """As `read_contents`, from memory. Errors call the bundle `name`."""
    try:
        bundle_id, manifest, members = archive.unpack(packed)
        return bundle_id, _parse(manifest, members)
    except BundleError as error:
        raise BundleError(f"{name} is refused: {error}") from error
    except archive.DAMAGE as error:
        raise BundleError(f"{name} is damaged or is not a bundle: {error}") from error


def _parse(manifest: dict[str, Any], members: dict[str, bytes]) -> Contents:
    catalog = Catalog.from_json(json.loads(members["catalog.json"]))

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
        manifest["scorer"],
        {name: Table.from_npy(members[f"{name}.npy"], **form) for name, form in manifest["tables"].items()},
        Settings(**{**settings, "reranking": Reranking(**settings["reranking"])}),
        groups("accounts.json"),
        groups("panel.json"),
        dict(manifest["card"]),
        members.get("model.onnx", b""),
        [str(tag) for tag in json.loads(members["tags.json"])],
    )
    if type(contents.learned) is not int or not 0 <= contents.learned <= len(catalog):
        raise ValueError("the count of learned items does not fit the catalog")
    if unknown := set(contents.settings.reranking.caps) - {"tags", *catalog.columns}:
        raise ValueError(f"it caps {sorted(unknown)}, which the catalog lacks")
    scorer.check(
        contents.scorer, contents.tables, contents.onnx, contents.learned, len(contents.tags), len(catalog)
    )
    return contents
