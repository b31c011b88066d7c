"""The tables that each kind of scorer needs, and their shapes."""

from collections.abc import Mapping

from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import onnx_guard
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.network import FEATURES, SIZE_TERMS

MAX_WIDTH = 1024
MAX_FACTORS = 128
KINDS = ("metacf", "tags", "none")


def network_shapes(tables: Mapping[str, Table], rows: int) -> dict[str, tuple[int, ...]]:
    """The shapes that the "metacf" scorer's tables must have. These are also `model.onnx`'s inputs."""
    width, factors = tables["vectors"].stored.shape[1], tables["traits"].stored.shape[1]
    hidden, head = tables["encoder_in"].stored.shape[1], tables["head_in"].stored.shape[1]
    if not (0 < width <= MAX_WIDTH and 0 < factors <= MAX_FACTORS):
        raise ValueError(f"the limits are {MAX_WIDTH} columns of vectors and {MAX_FACTORS} of traits")
    return {
        "vectors": (rows, width),
        "gains": (rows,),
        "biases": (rows,),
        "traits": (rows, factors),
        "facts": (rows, 3),
        "constants": (4,),
        "encoder_in": (2 * width + SIZE_TERMS, hidden),
        "encoder_out": (hidden, width + 2),
        "encoder_gate": (SIZE_TERMS, 2 * width),
        "encoder_bias": (width + 2,),
        "head_in": (FEATURES, head),
        "head_bias": (head,),
        "head_out": (head, 3),
        "head_skip": (FEATURES + 1, 3),
    }


def check(kind: str, tables: Mapping[str, Table], onnx: bytes, learned: int, tags: int, items: int) -> None:
    """Raise unless the tables fit the scorer, each other and the catalog."""
    if kind not in KINDS:
        raise BundleError(f"its scorer, {kind!r}, is newer than this SDK: upgrade tacitrec")
    shapes: dict[str, tuple[int, ...]] = {"popularity": (learned,), "quality": (items,)}
    if kind == "metacf":
        shapes |= network_shapes(tables, learned + 1 + tags)
    for name, shape in shapes.items():
        if tables[name].stored.shape != shape:
            raise ValueError(f"the table {name} has the shape {tables[name].stored.shape}, and not {shape}")
    if kind == "metacf" and not (learned and onnx and tables["constants"].values()[3] >= 1e-3):
        raise ValueError("the scorer needs learned items, model.onnx and a noise of at least 0.001")
    onnx_guard.check(onnx)
