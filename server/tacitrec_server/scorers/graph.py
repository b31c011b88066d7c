"""Writing `model.onnx` node by node, and the part of it that predicts, as `Head` does.

Every table is an input, already multiplied by its scale, so each weight is stored once.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

IR_VERSION, OPSET = 8, 17  # what every runtime tried will load, onnxruntime-web included
FLOAT, INT = TensorProto.FLOAT, TensorProto.INT64
Shapes = Mapping[str, Sequence[int | str]]


class Graph:
    """Builds nodes from expressions. A Python number becomes a float constant, and a list an int64 one."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, Any] = {}

    def __call__(self, op: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        name = name or f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [self._name(each) for each in operands], [name], **attributes))
        return name

    def _name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = f"c{operand}"
        value = np.array(operand, np.int64 if isinstance(operand, list) else np.float32)
        self.constants.setdefault(name, numpy_helper.from_array(value, name))
        return name

    def part(self, value: str, start: int, stop: int, axis: int = 0) -> str:
        return self("Slice", value, [start], [stop], [axis])

    def total(self, *factors: str) -> str:
        """The sum over a product of vectors, `(1,)`."""
        product = factors[0]
        for factor in factors[1:]:
            product = self("Mul", product, factor)
        return self("ReduceSum", product)

    def ratio(self, top: str, bottom: str, add_top: Any, add_bottom: float) -> str:
        return self("Div", self("Add", top, add_top), self("Add", bottom, add_bottom))

    def size(self, count: str) -> str:
        return self("Sub", self("Mul", self("Log", self("Add", count, 1.0)), 0.5), 1.5)

    def size_terms(self, count: str, opinion: str) -> str:
        size, mean = self.size(count), self.ratio(opinion, count, 0.0, 2.0)
        return self("Concat", self("Reshape", 1.0, [1]), size, self("Mul", size, size), mean, axis=0)

    def opinions(self) -> str:
        return self("Mul", self("Sub", "levels", self.part("constants", 0, 1)), self.part("constants", 1, 2))

    def layers(self, prefix: str, features: str, name: str) -> None:
        """A layer of tanh units beside a linear path, from the four tables with this prefix."""
        hidden = self("Tanh", self("Add", self("MatMul", features, f"{prefix}_in"), f"{prefix}_bias"))
        weights, offset = self.part(f"{prefix}_skip", 0, -1), self.part(f"{prefix}_skip", -1, 2**30)
        direct = self("Add", self("MatMul", features, weights), offset)
        self("Add", self("MatMul", hidden, f"{prefix}_out"), direct, name=name)

    def column(self, table: str, index: int) -> str:
        return self("Squeeze", self.part(table, index, index + 1, 1), [1])

    def row(self, vector: str) -> str:
        return self("Unsqueeze", vector, [0])

    def upright(self, vector: str) -> str:
        return self("Unsqueeze", vector, [1])


def _inverse(g: Graph, matrix: str, identity: str, size: int) -> str:
    """Gauss-Jordan elimination, since ONNX has no solver. A positive definite matrix needs no pivoting."""
    both = g("Concat", matrix, identity, axis=1)
    for step in range(size):
        line = g.part(both, step, step + 1)
        line = g("Div", line, g.part(line, step, step + 1, 1))
        factors = g("Sub", g.part(both, step, step + 1, 1), g.part(identity, step, step + 1, 1))
        both = g("Sub", both, g("Mul", factors, line))
    return g.part(both, size, 2 * size, 1)


def _prediction(g: Graph, opinions: str, factors: int) -> None:
    noise, traits = g.part("constants", 3, 4), g("Gather", "traits", "rows")
    surprise = g("Sub", opinions, g.column(g("Gather", "facts", "rows"), 0))
    weighted = g("Mul", traits, g.upright(g("Div", "weights", noise)))
    identity = g("EyeLike", g("Expand", 0.0, [factors, factors]))
    precision = g("Add", g("MatMul", g("Transpose", weighted), traits), identity)
    covariance = _inverse(g, precision, identity, factors)
    taste = g("MatMul", covariance, g("ReduceSum", g("Mul", weighted, g.upright(surprise)), [0], keepdims=0))
    count = g.total("weights")
    error = g("Sub", surprise, g("ReduceSum", g("Mul", traits, taste), [1], keepdims=0))
    misfit = g.ratio(g.total("weights", error, error), count, g("Mul", noise, 5.0), 5.0)
    whole = [
        g.size(count),
        g.ratio(g.total("weights", opinions), count, 0.0, 2.0),
        g.ratio(g.total("weights", surprise), count, 0.0, 2.0),
        g("Log", g("Div", misfit, noise)),
        g("Sqrt", g.ratio(g.total("weights", opinions, opinions), count, 1.0, 2.0)),
        g.ratio(g.total("weights", g("Sign", opinions)), count, 0.0, 2.0),
    ]
    asked, facts = g("Gather", "traits", "wanted"), g("Gather", "facts", "wanted")
    expected = g("Add", g.part(facts, 0, 1, 1), g("MatMul", asked, g.upright(taste)))
    variance = g("ReduceSum", g("Mul", g("MatMul", asked, covariance), asked), [1])
    doubt = g("Sqrt", g("Add", g("Relu", variance), 1e-4))
    relevance = g("Clip", g("Add", g("Mul", g.upright("wanted_relevance"), 0.25), 1.0), -3.0, 3.0)
    repeated = g("Add", g("Mul", expected, 0.0), g.row(g("Concat", *whole, axis=0)))
    features = g("Concat", expected, doubt, facts, relevance, repeated, axis=1)
    g.layers("head", features, name="prediction")


def finish(g: Graph, kind: str, tables: Shapes, inputs: Shapes, outputs: Shapes) -> bytes:
    """Add the prediction to a kind's own nodes, which have these float inputs and outputs."""
    _prediction(g, g.opinions(), int(tables["traits"][1]))
    value = helper.make_tensor_value_info
    floats: Shapes = {
        **{name: ["entries"] for name in ("levels", "weights", "aversion")},
        "wanted_relevance": ["asked"],
        **inputs,
        **tables,
    }
    graph = helper.make_graph(
        g.nodes,
        kind,
        [value("rows", INT, ["entries"]), value("wanted", INT, ["asked"])]
        + [value(name, FLOAT, shape) for name, shape in floats.items()],
        [value(name, FLOAT, shape) for name, shape in outputs.items()]
        + [value("prediction", FLOAT, ["asked", 3])],
        list(g.constants.values()),
    )
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
    packed: bytes = model.SerializeToString(deterministic=True)
    return packed
