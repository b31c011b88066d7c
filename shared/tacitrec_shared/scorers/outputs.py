"""Multiplying a user's vector by every learned item's, within a phone's memory."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.tables import Table

COLUMNS = 32  # that are kept or skipped together: an item with few raters has zeros in its later ones
ROWS = 2048  # that are turned into floats at a time, and then stay in the processor's cache
MOST_FLOATS = 2**23  # that are kept. A larger table is read from its bytes each time
LEAST_PRUNED = 30_000  # items. With fewer, scoring them all is as quick
SKETCHED = 16  # principal directions
# The cosine that is allowed for, between what the sketch leaves out of a user's vector and of an item's. At 1
# nothing could be missed. On trained vectors the top ten began to change below 0.7.
SLACK = 0.8
TRIED, STRIDE = 512, 32  # about so many items are scored first to set the bar, as judged by every 32nd


class Outputs:
    """An item's *output* is 1, its entry in each of `leading`, and then its row of `vectors`.

    The items are the first `count` rows of each.
    """

    def __init__(self, leading: Sequence[Floats], vectors: Table, count: int) -> None:
        self._leading, self._count, self._first = leading, count, 1 + len(leading)
        self._stored, self._scale = vectors.stored[: self._count], np.float32(vectors.scale)

    def of(self, rows: "Ints | slice", vectors: Floats) -> Floats:
        """The outputs of these rows, which have these vectors."""
        outputs = np.empty((len(vectors), self._first + vectors.shape[1]), np.float32)
        outputs[:, 0], outputs[:, self._first :] = 1, vectors
        for column, values in enumerate(self._leading, 1):
            outputs[:, column] = values[rows]
        return outputs

    @cached_property
    def usual(self) -> Floats:
        """The mean output."""
        total = sum(np.ones(len(block), np.float32) @ block for _, block in self._converted())
        means = [1, *(values[: self._count].mean() for values in self._leading)]
        return np.concatenate([means, total * (self._scale / self._count)], dtype=np.float32)

    def _converted(self) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, self._count, ROWS):
            yield (
                (rows := slice(start, min(start + ROWS, self._count))),
                self._stored[rows].astype(np.float32),
            )

    @cached_property
    def _blocks(self) -> list[tuple[slice, Floats]]:
        """The outputs without their zeros, as ranges of columns and `(columns, first rows)`, if they fit."""
        width = self._stored.shape[1]
        if self._count * min(width, COLUMNS) > MOST_FLOATS:
            return []
        spans = [(0, self._first + min(width, COLUMNS), self._count)]
        for start in range(COLUMNS, width, COLUMNS):
            used = (
                int(np.flatnonzero(self._stored[:, start : start + COLUMNS].any(axis=1)).max(initial=-1)) + 1
            )
            low = spans.pop()[0] if used == spans[-1][2] else self._first + start
            spans.append((low, self._first + min(start + COLUMNS, width), used))
        if sum((high - low) * used for low, high, used in spans) > MOST_FLOATS:
            return []
        blocks = [(slice(low, high), np.empty((high - low, used), np.float32)) for low, high, used in spans]
        for rows, vectors in self._converted():
            outputs = self.of(rows, vectors * self._scale)
            for columns, block in blocks:
                part = block[:, rows]
                part[:] = outputs[: part.shape[1], columns].T
        return blocks

    def times(self, user: Floats) -> Floats:
        """Every item's score, `(items,)`."""
        if not self._blocks:
            products, taste = np.empty(self._count, np.float32), user[self._first :] * self._scale
            for rows, vectors in self._converted():
                np.dot(vectors, taste, out=products[rows])
            return self._with_leading(products, user, slice(self._count))
        (columns, block), *rest = self._blocks
        scores: Floats = user[columns].dot(block)
        for columns, block in rest:
            scores[: block.shape[1]] += user[columns].dot(block)
        return scores

    def at(self, user: Floats, rows: Ints) -> Floats:
        """These rows' scores."""
        scores, taste = np.empty(len(rows), np.float32), user[self._first :] * self._scale
        for start in range(0, len(rows), ROWS):
            vectors = self._stored.take(rows[start : start + ROWS], 0).astype(np.float32)
            np.dot(vectors, taste, out=scores[start : start + ROWS])
        return self._with_leading(scores, user, rows)

    def _with_leading(self, scores: Floats, user: Floats, rows: "Ints | slice") -> Floats:
        scores += user[0]
        for weight, values in zip(user[1:], self._leading, strict=False):
            scores += weight * values[rows]
        return scores

    @property
    def prunes(self) -> bool:
        """Whether `top` saves time."""
        return self._count >= LEAST_PRUNED and self._stored.shape[1] >= 2 * SKETCHED

    @cached_property
    def _sketch(self) -> tuple[Floats, Floats]:
        """The principal directions, and for each item: `leading`, its part along each, and the rest."""
        sample = self._stored[:: 1 + self._count // 4096].astype(np.float64)
        directions = np.linalg.eigh(sample.T @ sample)[1][:, -SKETCHED:].T.astype(np.float32)
        sketch = np.empty((self._first + SKETCHED, self._count), np.float32)
        for line, values in zip(sketch, self._leading, strict=False):
            line[:] = values[: self._count]
        for rows, vectors in self._converted():
            along = directions @ vectors.T
            rest = np.einsum("ij,ij->i", vectors, vectors) - np.einsum("ij,ij->j", along, along)
            sketch[-SKETCHED - 1 : -1, rows], sketch[-1, rows] = along, np.sqrt(np.maximum(rest, 0))
        return directions, sketch

    def top(self, user: Floats, k: int, blocked: Mask, wanted: Ints) -> Floats:
        """`times`, but right only for the `wanted` rows, the best row, and the best `k` others not blocked.

        The others stay under those. Each item gets a hopeful score from its first principal components and
        the length of the rest, as in FEXIPRO (Li et al., 2017), and is scored if that reaches the bar.
        """
        (directions, sketch), taste = self._sketch, user[self._first :] * self._scale
        along = directions.dot(taste)
        rest = SLACK * max(taste.dot(taste) - along.dot(along), 0) ** 0.5
        hopes: Floats = np.concatenate([user[1 : self._first], along, [rest]], dtype=np.float32).dot(sketch)
        place = -(min(max(TRIED, 4 * k), self._count) // STRIDE)
        least = np.partition(hopes[::STRIDE], place)[place]
        tried = (hopes >= least).nonzero()[0]
        scores = self.at(user, tried)
        counted = ~blocked[tried]
        counted[tried.searchsorted(wanted[hopes[wanted] >= least])] = False
        allowed = scores[counted]
        if not 0 < k <= len(allowed):
            return self.times(user)
        hopes += user[0]
        rows = np.concatenate([(hopes >= np.partition(allowed, -k)[-k]).nonzero()[0], wanted])
        hopes[rows], hopes[tried] = self.at(user, rows), scores
        return hopes
