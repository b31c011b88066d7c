"""A release as the files that a device fetches, each only when it changes. See docs/spec/site.md.

The parts are a model, the catalog's layers and their order, and perhaps trends, a card and promotions.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.columns import ColumnReader, ColumnWriter
from tacitrec_shared.format.contents import Contents, contents_of
from tacitrec_shared.format.layers import Layer, Order, Stack
from tacitrec_shared.format.promotions import Promotion, parse_promotions
from tacitrec_shared.format.tables import Table
from tacitrec_shared.format.trends import SCALES, Trends

KINDS = ("model", "items", "order", "trends", "card", "promotions")
MAX_LIST_BYTES = 2**14
_FILE = re.compile(rf"[0-9a-f]{{64}}\.({'|'.join(KINDS)})")
_SEQUENCE = re.compile(r"model( items){1,64} order( trends)?( card)?( promotions)?")


@dataclass(frozen=True)
class Part:
    """A file of a release. Its name is its SHA-256 and its kind, with a dot between them."""

    file: str
    length: int

    @classmethod
    def of(cls, kind: str, data: bytes) -> "Part":
        """The part of this `kind` that holds `data`."""
        return cls(f"{hashlib.sha256(data).hexdigest()}.{kind}", len(data))

    @property
    def kind(self) -> str:
        """One of `KINDS`."""
        return kind_of(self.file)


def kind_of(name: str) -> str:
    """The ending of a file's `name`."""
    return name.rpartition(".")[2]


def write_list(parts: Sequence[Part]) -> bytes:
    """The signed file that names a release's `parts`."""
    return archive.to_json([[part.file, part.length] for part in parts])


def read_list(data: bytes, name: str) -> list[Part]:
    """The parts that `data` names. Raises BundleError, which calls the file `name`."""
    with archive.reading(name, "a list of parts"):
        parts = [Part(*entry) for entry in json.loads(data)]
        if not all(
            _FILE.fullmatch(each.file) and type(each.length) is int and each.length > 0 for each in parts
        ):
            raise ValueError("it has a malformed name or length")
        if not _SEQUENCE.fullmatch(" ".join(part.kind for part in parts)):
            raise ValueError("it lacks a part, or has one too many")
        if len({part.file for part in parts}) < len(parts):
            raise ValueError("it names one part twice")
        if (size := sum(part.length for part in parts)) > archive.MAX_BUNDLE_BYTES:
            raise BundleError(
                f"its parts have {size:,} bytes, past the limit of {archive.MAX_BUNDLE_BYTES:,}"
            )
        return parts


@dataclass(frozen=True, eq=False)
class CatalogState:
    """All of a release that changes between trainings.

    `catalog` starts with the bundle's rows, and no page shows the ids in `hidden`. `trends` go by the rows of
    `catalog`. They and the `card` are None while the bundle's own stand.
    """

    catalog: Catalog
    hidden: Set[str] = frozenset()
    trends: Trends | None = None
    promotions: tuple[Promotion, ...] = ()
    card: Mapping[str, Any] | None = None

    def applied(self, contents: Contents) -> Contents:
        """A bundle's `contents` as a device has them. Raises BundleError if the trends do not fit."""
        if self.trends and (not contents.trends or len(self.trends.counts.stored) > len(self.catalog)):
            raise BundleError("the catalog update has trends that do not fit its bundle")
        trends, card = self.trends or contents.trends, contents.card if self.card is None else self.card
        return replace(contents, catalog=self.catalog, trends=trends, card=card, promotions=self.promotions)


def write_model(bundle: bytes) -> bytes:
    """The model part of a sound `bundle` of any format, which is all of it but the catalog."""
    bundle_id, manifest, members = archive.unpack(bundle)
    kept = {name: value for name, value in manifest.items() if name not in ("catalog", "sha256")}
    rest = {name: data for name, data in members.items() if name not in ("catalog.bin", "catalog.json")}
    return archive.pack({**kept, "bundle_id": bundle_id}, rest)


def write_trends(trends: Trends) -> bytes:
    """The part for fresh `trends`: each distinct count once, and a code for each cell, column by column."""
    values, codes = np.unique(trends.counts.values().T.ravel(), return_inverse=True)
    writer = ColumnWriter()
    manifest = {"as_of": trends.as_of, "half_life": trends.half_life, "values": writer.array(values, ())}
    return archive.pack({**manifest, "codes": writer.array(codes)}, {"trends.bin": bytes(writer.data)})


def write_card(card: Mapping[str, Any]) -> bytes:
    """The part for a fresh model `card`."""
    return archive.pack({"card": card}, {})


def write_promotions(promotions: Sequence[Promotion]) -> bytes:
    """The part for these `promotions`."""
    return archive.pack({"promotions": [each.to_json() for each in promotions]}, {})


def _parse_trends(manifest: Mapping[str, Any], members: Mapping[str, bytes]) -> Trends:
    reader = ColumnReader(members["trends.bin"])
    values, codes = reader.array(manifest["values"], ("<f8",)), reader.array(manifest["codes"])
    if not ((values >= 0) & (values <= 1e9)).all():
        raise ValueError("the trends hold a count that is negative or out of range")
    return Trends.checked(manifest, Table.exact(values[codes].reshape(len(SCALES), -1).T))


_PARSERS: dict[str, Callable[[Mapping[str, Any], Mapping[str, bytes]], Any]] = {
    "items": Layer.parse,
    "order": Order.parse,
    "trends": _parse_trends,
    "card": lambda manifest, _: {**manifest["card"]},
    "promotions": lambda manifest, _: parse_promotions(manifest["promotions"]),
}


def read_part(data: bytes, name: str) -> Any:
    """What a part other than the model holds. Raises BundleError.

    Args:
        data: The file's bytes.
        name: What errors call it. Its ending is the part's kind.
    """
    with archive.reading(name, "a part of a release"):
        _, manifest, members = archive.unpack(data)
        return _PARSERS[kind_of(name)](manifest, members)


def state_of(parsed: Sequence[tuple[str, Any]]) -> CatalogState:
    """What a release's parts add up to. Raises BundleError if they do not fit together.

    Args:
        parsed: The kind of each part but the model, and what `read_part` gave for it, in their listed order.
    """
    stack, single = Stack.of([each for kind, each in parsed if kind == "items"]), dict(parsed)
    with archive.reading("the catalog", "whole"):
        catalog = stack.items.view(single["order"].of(len(stack.items))).decoded_if_small()
    promotions = single.get("promotions", ())
    return CatalogState(catalog, stack.hidden_ids, single.get("trends"), promotions, single.get("card"))


def read_model(data: bytes, name: str, state: CatalogState) -> tuple[str, Contents]:
    """The bundle's id, and its contents as a device has them. Raises BundleError.

    Args:
        data: The model part.
        name: What errors call it.
        state: The rest of the release.
    """
    with archive.reading(name, "a model"):
        _, manifest, members = archive.unpack(data)
        return str(manifest["bundle_id"]), state.applied(contents_of(manifest, members, state.catalog))
