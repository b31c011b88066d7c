"""Tables of numbers, stored as `.npy` and quantized where they have a row per item."""

import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Array, Floats, Ints

_INDEX_TYPES = ("<u2", "<u4")
_TYPES = ("|i1", "<f2", "<f4", *_INDEX_TYPES)
LARGEST = 1e6  # of any stored number, so that no score can overflow


@dataclass(frozen=True, eq=False)
class Table:
    """The numbers are `stored * scale`."""

    stored: Array
    scale: float = 1.0

    @classmethod
    def exact(cls, values: Floats) -> "Table":
        return cls(np.ascontiguousarray(values, "<f4"))

    @classmethod
    def half(cls, values: Floats) -> "Table":
        return cls(np.ascontiguousarray(values, "<f2"))

    @classmethod
    def quantized(cls, values: Floats, steps: int = 127) -> "Table":
        """One byte a number, `steps` to each side of zero. Fewer steps compress better."""
        scale = float(np.abs(values).max(initial=0)) / steps or 1.0
        return cls(np.ascontiguousarray(np.rint(values / scale), np.int8), scale)

    @classmethod
    def indices(cls, values: Ints) -> "Table":
        """Whole numbers in two bytes each, or in four if any needs them. Read them from `stored`.

        Args:
            values: Rows or offsets, such as those of a sparse matrix, from 0 to 2**32 - 1.

        Raises:
            ValueError: One is outside that range.
        """
        values = np.asarray(values)
        if values.min(initial=0) < 0 or values.max(initial=0) >= 2**32:
            raise ValueError("an index must be from 0 to 2**32 - 1")
        return cls(np.ascontiguousarray(values, "<u2" if values.max(initial=0) < 2**16 else "<u4"))

    def values(self) -> Floats:
        values = self.stored.astype(np.float32)
        values *= np.float32(self.scale)
        return values

    def form(self) -> dict[str, Any]:
        """What a manifest says of it."""
        return {"dtype": self.stored.dtype.str, "shape": self.stored.shape, "scale": self.scale}

    def to_npy(self) -> bytes:
        file = io.BytesIO()
        np.lib.format.write_array(file, self.stored, version=(1, 0), allow_pickle=False)
        return file.getvalue()

    @classmethod
    def from_npy(cls, data: bytes, dtype: str, shape: list[int], scale: float) -> "Table":
        """A view of `data`, as the manifest describes it. Raises ValueError if they disagree."""
        if dtype not in _TYPES or data[:8] != b"\x93NUMPY\x01\x00" or min(shape, default=0) < 0:
            raise ValueError("a table is not a .npy file of a known type")
        stored = np.frombuffer(data, dtype, offset=10 + int.from_bytes(data[8:10], "little")).reshape(shape)
        if dtype in _INDEX_TYPES:  # the scorer that reads them checks their range
            if scale != 1:
                raise ValueError("a table of indices has a scale, which is out of range")
            return cls(stored)
        largest = 128.0 if dtype == "|i1" else float(np.abs(stored).max(initial=0))
        if not (math.isfinite(largest) and scale > 0 and max(largest, 1) * scale <= LARGEST):
            raise ValueError("a table holds a number that is not finite, or is out of range")
        return cls(stored, float(scale))
