"""The "metacf" scorer in numpy. `model.onnx` computes the same, and docs/spec/bundle.md spells it out.

It is a set encoder (Zaheer et al., 2017): the history's item vectors are summed, and a small network turns
the sums into one vector to multiply every item's by.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from tacitrec_shared.arrays import Array, Floats, Ints
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.head import Head, Inputs, head_shapes
from tacitrec_shared.scorers.interface import Session
from tacitrec_shared.scorers.outputs import Outputs

SIZE_TERMS = 4  # inputs of the encoder that describe the history as a whole
MAX_WIDTH = 1024  # so that a hostile bundle cannot make a page slow


def network_shapes(tables: Mapping[str, Table], rows: int) -> dict[str, tuple[int, ...]]:
    """The shapes that the tables must have. These are also `model.onnx`'s inputs."""
    width, hidden = tables["vectors"].stored.shape[1], tables["encoder_in"].stored.shape[1]
    if not 0 < width <= MAX_WIDTH:
        raise ValueError(f"the limit is {MAX_WIDTH} columns of vectors")
    return {
        "vectors": (rows, width),
        "gains": (rows,),
        "biases": (rows,),
        "encoder_in": (2 * width + SIZE_TERMS, hidden),
        "encoder_out": (hidden, width + 2),
        "encoder_gate": (SIZE_TERMS, 2 * width),
        "encoder_bias": (width + 2,),
        **head_shapes(tables, rows),
    }


class Network(Head):
    """The tables' rows are the learned items, then one for any other item, then the tags."""

    def __init__(self, tables: Mapping[str, Table], learned: int, session: Session | None = None) -> None:
        super().__init__(tables, session)
        self.learned = learned
        self._stored = tables["vectors"].stored
        self._gains = tables["gains"].values() * np.float32(tables["vectors"].scale)
        self._in, self._out, self._gate, self._bias = (
            tables[f"encoder_{name}"].values() for name in ("in", "out", "gate", "bias")
        )
        self.width = self._stored.shape[1]
        self.outputs = Outputs([tables["biases"].values()], tables["vectors"], learned)

    def encode(self, inputs: Inputs) -> Floats:
        """The user's vector, `(2 + width,)`."""
        channels = self._channels(inputs)
        count, opinion, against = np.add.reduce(channels, 1).tolist()
        channels *= self._gains[inputs.rows]
        sums = channels.dot(self._stored.take(inputs.rows, 0))
        size = math.log1p(count) / 2 - 1.5
        state = np.empty(2 * self.width + SIZE_TERMS, np.float32)
        np.multiply(sums[:2].ravel(), 1 / math.sqrt(count + 1), out=state[:-SIZE_TERMS])
        state[-SIZE_TERMS:] = 1, size, size * size, opinion / (count + 2)
        user = self._forward(state)
        if against:
            user[2:] -= sums[2] * (self.aversion / math.sqrt(against + 1))
        return user

    def encode_without(self, inputs: Inputs, case_of: Ints, cases: int) -> Floats:
        """The user's vector without each case's entries, then without any, then with all of them.

        `case_of`, `(entries,)`, is -1 for an entry in no case. The result is `(cases + 2, 2 + width)`.
        """
        channels, read = self._channels(inputs), self._read(inputs.rows)
        left_out = (case_of >= 0).nonzero()[0]
        left_out = left_out[case_of[left_out].argsort(kind="stable")]
        shares = channels.take(left_out, axis=1)[:, :, None]
        parts = shares * read.take(left_out, axis=0)
        if len(left_out) > cases:
            starts = case_of[left_out].searchsorted(np.arange(cases))
            shares, parts = np.add.reduceat(shares, starts, 1), np.add.reduceat(parts, starts, 1)
        totals, sums = (
            np.zeros((3, cases + 2, 1), np.float32),
            np.zeros((3, cases + 2, self.width), np.float32),
        )
        totals[:, -1, 0], sums[:, -1] = np.add.reduce(channels, 1), channels.dot(read)
        np.subtract(totals[:, -1:], shares, out=totals[:, :-2])
        np.subtract(sums[:, -1:], parts, out=sums[:, :-2])
        return self._encode_many(totals, sums)

    def encode_with(self, inputs: Inputs, extra: Inputs) -> Floats:
        """The user's vector, `(extra entries, 2 + width)`, with each entry of `extra` added in turn."""
        channels, added = self._channels(inputs)[:, None, :], self._channels(extra)[:, :, None]
        sums = channels @ self._read(inputs.rows) + added * self._read(extra.rows)
        return self._encode_many(channels.sum(axis=2, keepdims=True) + added, sums)

    def _read(self, rows: Ints) -> Floats:
        read: Floats = self._stored.take(rows, axis=0) * self._gains[rows, None]
        return read

    def _encode_many(self, totals: Floats, sums: Floats) -> Floats:
        """As `encode`, from each channel's totals, `(3, cases, 1)`, and sums, `(3, cases, width)`."""
        count, opinion, against = totals
        size = np.log1p(count) / 2 - 1.5
        terms = [size * 0 + 1, size, size * size, opinion / (count + 2)]
        users = self._forward(np.concatenate([*(sums[:2] / np.sqrt(count + 1)), *terms], axis=1))
        users[:, 2:] -= sums[2] * (self.aversion / np.sqrt(against + 1))
        return users

    def _channels(self, inputs: Inputs) -> Floats:
        """Interest, opinion and aversion, `(3, entries)`."""
        channels = np.empty((3, len(inputs.rows)), np.float32)
        np.multiply(inputs.weights, inputs.aversion, out=channels[2])
        np.subtract(inputs.weights, channels[2], out=channels[0])
        np.multiply(channels[0], (inputs.levels - self.centre) * self.stretch, out=channels[1])
        return channels

    def _forward(self, state: Floats) -> Floats:
        user: Floats = np.maximum(state.dot(self._in), 0).dot(self._out) + self._bias
        gated = state[..., -SIZE_TERMS:].dot(self._gate) * state[..., :-SIZE_TERMS]
        user[..., 2:] += gated[..., : self.width] + gated[..., self.width :]
        return user

    def relevance(self, inputs: Inputs) -> Floats:
        """Each learned item's log-odds of being liked next, `(learned,)`."""
        if self._session:
            feed = self._feed(**inputs._replace(rows=inputs.rows.astype(np.int64))._asdict())
            return self._session("relevance", feed)[: self.learned]
        return self.outputs.times(self.encode(inputs))

    @cached_property
    def _idle_feed(self) -> dict[str, Array]:
        tables = {name: self._tables[name].values() for name in network_shapes(self._tables, 0)}
        return tables | self._head_feed(Inputs.none(), np.zeros(1, int), np.zeros(1, np.float32))
