"""The sequence scorer's `model.onnx`. It computes what `SequenceNetwork` does."""

from collections.abc import Mapping, Sequence

import numpy as np

from tacitrec_server.scorers.graph import Graph, Shapes, finish
from tacitrec_shared.format.trends import SCALES
from tacitrec_shared.scorers.repeats import FEATURES
from tacitrec_shared.scorers.sequence_network import CONTEXT, EPSILON, LEADING, OPINION


def _user(g: Graph, sums: int, width: int) -> None:
    totals = g("ReduceSum", "shares", [1], keepdims=0)
    counts = g(
        "Gather", g("Relu", totals), np.where(np.arange(sums + 1) == OPINION, 0, range(sums + 1)).tolist()
    )
    scaled = g(
        "Div", g("MatMul", "shares", "read"), g.upright(g("Sqrt", g("Add", g("Mul", counts, 4.0), 4.0)))
    )
    state = g("Reshape", g.part(scaled, 0, sums), [-1])
    sizes = g.size_terms(g.part(counts, 0, 1), g.part(totals, OPINION, OPINION + 1))
    terms = g("Concat", sizes, "context", axis=0)
    hidden = g("Relu", g("MatMul", g("Concat", state, terms, axis=0), "encoder_in"))
    user = g("Add", g("MatMul", hidden, "encoder_out"), g("MatMul", terms, "encoder_bias"))
    gated = g("Reshape", g("Mul", g("MatMul", terms, "encoder_gate"), state), [sums, width])
    taste = g("Add", g.part(user, LEADING, LEADING + width), g("ReduceSum", gated, [0], keepdims=0))
    root = g("Sqrt", g("Add", g("Div", g.total(taste, taste), float(width)), EPSILON))
    against = g("Mul", g("Reshape", g.part(scaled, sums, sums + 1), [-1]), g.part("constants", 2, 3))
    taste = g("Sub", g("Mul", g("Div", taste, root), "encoder_scale"), against)
    g("Concat", g.part(user, 0, LEADING), taste, axis=0, name="user")


def sequence_onnx(shapes: Mapping[str, Sequence[int]], learned: int) -> bytes:
    """The model for tables of these shapes."""
    g, sums, width = Graph(), shapes["decays"][0], shapes["vectors"][1]
    _user(g, sums, width)
    usual = g("Add", g.part("given_user", 0, 1), g("Mul", g.part("given_user", 1, 2), "biases"))
    scores = g("Add", usual, g("MatMul", "vectors", g.part("given_user", LEADING, LEADING + width)))
    rising = g("MatMul", g.part("given_user", 2, LEADING), "trends")
    g("Add", g.part(scores, 0, learned), rising, name="relevance")
    g.layers("repeat", "repeat_features", name="repeat_odds")
    inputs: Shapes = {
        "read": ["events", width],
        "shares": [sums + 1, "events"],
        "context": [CONTEXT],
        "given_user": [LEADING + width],
        "trends": [len(SCALES), learned],
        "repeat_features": ["own", FEATURES],
    }
    outputs: Shapes = {"user": [LEADING + width], "relevance": [learned], "repeat_odds": ["own"]}
    return finish(g, "sequence", shapes, inputs, outputs)
