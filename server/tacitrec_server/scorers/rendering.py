"""A format 1 bundle for apps built on the first release, made from a newer bundle and nothing else."""

from dataclasses import fields
from typing import Any

import numpy as np

from tacitrec_server.privacy import gate
from tacitrec_server.scorers.metacf.graph import metacf_onnx
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.head import head_shapes
from tacitrec_shared.scorers.network import network_shapes
from tacitrec_shared.scorers.sequence import SequenceScorer
from tacitrec_shared.scorers.sequence_network import (
    EPSILON,
    LEADING,
    OPINION,
    SIZES,
    context_terms,
    normalized,
    size_terms,
)
from tacitrec_shared.scorers.words import MARK

TYPICAL_EVENTS = 8  # the length of history at which the rendering is closest


def format_1(contents: Contents) -> Contents:
    """The same catalog, in the same order, with the nearest scorer that format 1 has."""
    parts: dict[str, Any] = {each.name: getattr(contents, each.name) for each in fields(contents)}
    parts |= {"format": 1, "trends": None}
    if contents.scorer == SequenceScorer.kind:
        tags = {term: row for row, term in enumerate(contents.tags, contents.learned + 1) if term[:1] != MARK}
        rows = np.array([*range(contents.learned + 1), *tags.values()])
        tables = _as_set_encoder(SequenceScorer(contents), rows)
        onnx = metacf_onnx(network_shapes(tables, len(rows)))
        parts |= {"scorer": "metacf", "tables": tables, "tags": list(tags), "onnx": onnx}
    return gate.admit(**parts)


def _as_set_encoder(scorer: SequenceScorer, rows: Ints) -> dict[str, Table]:
    """With no order, the sequence model's sums are all the same sum, so their weights can be added up.

    What a set encoder cannot vary is fixed at its value for typical histories, a half-life after the trends:
    the trends' weights, which go into the biases, and the length of the user's vector.
    """
    tables, network, learned = scorer.contents.tables, scorer.network, scorer.scored
    sums, width, context = network.sums, network.width, context_terms(np.nan, 1.0)
    first, last, gates, bias, scale = (
        tables[f"encoder_{n}"].values() for n in ("in", "out", "gate", "bias", "scale")
    )

    def two_sums(weights: Floats) -> Floats:
        each = weights.reshape(sums, width, -1)
        return np.vstack([each.sum(axis=0) - each[OPINION], each[OPINION]])

    def sizes_only(weights: Floats) -> Floats:
        return np.vstack([weights[0] + context @ weights[SIZES:], weights[1:SIZES]])

    hidden_in = np.vstack([two_sums(first[: sums * width]), sizes_only(first[sums * width :])])
    gated = two_sums(sizes_only(gates).T).T
    terms = size_terms(np.array(float(TYPICAL_EVENTS)), np.array(0.0))
    offset = terms @ sizes_only(bias)

    liked = scorer.contents.popularity[:learned].astype(float) + 1e-9
    samples = np.random.default_rng(0).choice(learned, (64, TYPICAL_EVENTS), p=liked / liked.sum())
    summed = normalized(network.vectors(samples)).sum(axis=1) / np.sqrt(4 * TYPICAL_EVENTS + 4)
    users = np.maximum(summed @ hidden_in[:width] + terms @ hidden_in[2 * width :], 0) @ last + offset
    scale = scale / np.sqrt(((users[:, LEADING:] + (terms @ gated)[:width] * summed) ** 2).mean() + EPSILON)
    leading = users[:, :LEADING].mean(axis=0)
    biases = leading[1] * network.biases[rows]
    biases[:learned] += leading[2:] @ scorer.trends[:, :learned]

    def by_row(name: str) -> Table:
        return Table(tables[name].stored[rows], tables[name].scale)

    vectors = network.vectors(rows)
    return {
        **{name: tables[name] for name in ("popularity", "quality", *head_shapes(tables, 0))},
        **{name: by_row(name) for name in ("vectors", "traits", "facts")},
        "gains": Table.half(0.5 / np.sqrt((vectors**2).mean(axis=1) + EPSILON)),
        "biases": Table.half(biases),
        "encoder_in": Table.half(hidden_in),
        "encoder_out": Table.half(np.column_stack([last[:, 0], 0 * last[:, 1], last[:, LEADING:] * scale])),
        "encoder_gate": Table.exact(gated * np.tile(scale, 2)),
        "encoder_bias": Table.exact(np.concatenate([[offset[0], 1], offset[LEADING:] * scale])),
    }
