"""The "metacf" scorer's `model.onnx`. It computes what `Network` does."""

from collections.abc import Mapping, Sequence

from tacitrec_server.scorers.graph import Graph, finish


def _relevance(g: Graph, opinions: str, width: int) -> None:
    against = g("Mul", "weights", "aversion")
    interest = g("Sub", "weights", against)
    opinion = g("Mul", interest, opinions)
    vectors = g("Mul", g("Gather", "vectors", "rows"), g.upright(g("Gather", "gains", "rows")))

    def summed(channel: str, count: str) -> str:
        weighted = g("ReduceSum", g("Mul", vectors, g.upright(channel)), [0], keepdims=0)
        return g("Div", weighted, g("Sqrt", g("Add", count, 1.0)))

    count = g.total(interest)
    terms = g.size_terms(count, g.total(opinion))
    sums = g("Concat", summed(interest, count), summed(opinion, count), axis=0)
    hidden = g("Relu", g("MatMul", g("Concat", sums, terms, axis=0), "encoder_in"))
    user = g("Add", g("MatMul", hidden, "encoder_out"), "encoder_bias")
    gated = g("Mul", g("MatMul", terms, "encoder_gate"), sums)
    taste = g(
        "Add", g.part(user, 2, width + 2), g("Add", g.part(gated, 0, width), g.part(gated, width, 2 * width))
    )
    taste = g("Sub", taste, g("Mul", summed(against, g.total(against)), g.part("constants", 2, 3)))
    standing = g("Add", g.part(user, 0, 1), g("Mul", g.part(user, 1, 2), "biases"))
    g("Add", standing, g("MatMul", "vectors", taste), name="relevance")


def metacf_onnx(shapes: Mapping[str, Sequence[int]]) -> bytes:
    """The model for tables of these shapes."""
    g = Graph()
    _relevance(g, g.opinions(), shapes["vectors"][1])
    return finish(g, "metacf", shapes, {}, {"relevance": shapes["biases"]})
