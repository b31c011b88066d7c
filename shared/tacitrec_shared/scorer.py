"""The tables that each kind of scorer needs, and their shapes."""

from collections.abc import Mapping

from tacitrec_shared.errors import BundleError
from tacitrec_shared.tables import Table

_ALWAYS = {"popularity": ("learned",), "quality": ("items",)}
SHAPES: Mapping[str, Mapping[str, tuple[str | int, ...]]] = {"none": _ALWAYS, "tags": _ALWAYS}


def check(kind: str, tables: Mapping[str, Table], onnx: bytes, learned: int, items: int) -> None:
    """Raise unless the tables fit the scorer, each other and the catalog."""
    if kind not in SHAPES:
        raise BundleError(f"its scorer, {kind!r}, is newer than this SDK: upgrade tacitrec")
    sizes: dict[str | int, int] = {"learned": learned, "items": items}
    for name, axes in SHAPES[kind].items():
        shape = tables[name].stored.shape
        expected = tuple(
            axis if isinstance(axis, int) else sizes.setdefault(axis, size)
            for axis, size in zip(axes, shape, strict=True)
        )
        if shape != expected:
            raise ValueError(f"the table {name} has the shape {shape}, where {expected} was expected")
