"""A bundle made ready to score with. Whatever is the same for every user is worked out once, when needed."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from tacitrec._bundle import Bundle
from tacitrec._ranking.filters import Filters
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.scorers.mixture import Blend
from tacitrec_shared.scorers.network import Inputs, Network
from tacitrec_shared.scorers.tag_index import TagIndex

BACKENDS = ("auto", "numpy", "onnxruntime")
RARE_REACH, NEW_REACH = 0.8, 1.35  # see `Taste.relevance`


class Backend(Protocol):
    def relevance(self, inputs: Inputs) -> Floats: ...

    def predict(self, inputs: Inputs, wanted: Ints, relevance: Floats) -> Floats: ...


class Model:
    """`network` and `backend` are None for a bundle that has no learned scorer."""

    def __init__(self, bundle: Bundle, backend: str) -> None:
        if backend not in BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
        self.bundle = bundle
        self.contents = contents = bundle._contents
        self.catalog = contents.catalog
        self.size, self.learned = len(self.catalog), contents.learned
        self.like_level = contents.feedback.like_level
        self.filters = Filters(bundle)
        self.network = Network(contents.tables, self.learned) if contents.scorer == "metacf" else None
        self.backend: Backend | None = self.network
        if backend == "onnxruntime" and self.network:
            from tacitrec._ranking.onnx import OnnxBackend

            self.backend = OnnxBackend(contents)
        self.scored = self.learned if self.network else 0  # the rows that the network scores
        self.trained_size = len(contents.tables["quality"].stored)  # later rows came with a catalog update
        # The long tail is what lies outside the most rated quarter. Rows are in order of support.
        self.tail_start = min(self.trained_size // 4, self.learned // 2)

    def _padded(self, name: str) -> Floats:
        values = self.contents.tables[name].values()
        return np.concatenate([values, np.zeros(self.size - len(values), np.float32)])

    @cached_property
    def quality(self) -> Floats:
        return self._padded("quality")

    @cached_property
    def popularity(self) -> Floats:
        return self._padded("popularity")

    @cached_property
    def reach(self) -> Floats:
        """How high each unscored item can climb. A new one has not yet had its chance, and a rare one has."""
        trained = np.arange(self.scored, self.size) < self.trained_size
        return np.where(trained, np.float32(RARE_REACH), np.float32(NEW_REACH))

    @cached_property
    def most_reach(self) -> float:
        return float(self.reach.max(initial=0))

    @cached_property
    def even_shares(self) -> Floats:
        """A product with these is a mean over the scored items, in less time than numpy's own."""
        return np.full(self.scored, 1 / self.scored, np.float32)

    @cached_property
    def tagged(self) -> bool:
        return any(self.catalog.tags)

    @cached_property
    def tag_index(self) -> TagIndex:
        """Of the items that the network does not score."""
        return TagIndex(self.catalog.tags, self.scored)

    @cached_property
    def _row_of_tag(self) -> dict[str, int]:
        return {tag: self.learned + 1 + index for index, tag in enumerate(self.contents.tags)}

    def tag_rows(self, tags: Sequence[str]) -> list[int]:
        """The network's rows for those of these tags that it knows."""
        return [self._row_of_tag[tag] for tag in dict.fromkeys(tags) if tag in self._row_of_tag]

    def table_rows(self, rows: Ints) -> Ints:
        """The network's rows for catalog rows. Every item that it does not know shares one."""
        return np.where((rows >= 0) & (rows < self.learned), rows, self.learned)

    @cached_property
    def accounts(self) -> Blend:
        return Blend(self.contents.accounts, self.popularity[: self.learned])

    @cached_property
    def panel(self) -> Blend:
        return Blend(self.contents.panel, self.popularity[: self.learned])

    def likeness(self, rows: Ints) -> Floats:
        """Cosines, `(rows, rows)`: by learned vectors, and by tags where either item has none."""
        all_scored = rows.max() < self.scored
        if self.network:
            vectors = self.network.vectors(rows if all_scored else self.table_rows(rows))
            products = vectors @ vectors.T
            inverse = (products.diagonal() + np.float32(1e-12)) ** -0.5
            likeness: Floats = products * inverse * inverse[:, None]
        else:
            likeness = np.zeros((len(rows), len(rows)), np.float32)
        if all_scored or not self.tagged:
            return likeness
        units = [self.tag_index.vector(self.catalog.tags[row]) for row in rows.tolist()]
        tags = sorted({tag for unit in units for tag in unit})
        by_tag = np.array([[unit.get(tag, 0.0) for tag in tags] for unit in units], np.float32)
        unscored = rows >= self.scored
        return np.where(unscored | unscored[:, None], by_tag @ by_tag.T, likeness)
