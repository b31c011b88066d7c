"""`model.onnx`: the channels scorer for an app that has an ONNX runtime and none of our arithmetic.

Every table is an input, so each weight is stored once and the graph is the same for every bundle.
"""

from functools import cache

import onnx

from tacitrec_shared.scorers import channels as c
from tacitrec_shared.scorers.views import VIEWS

_SOURCE = f"""
<ir_version: 8, opset_import: ["": 17]>
channels (
    float[{c.CHANNELS}] weights, float[{c.FEATURES}, 3] head, float[placed, rank] vectors,
    float[placed, rank] contexts, int64[links] link_sources, int64[links] link_rows, float[links] link_values,
    float[items] fame, float[items] quality, float[items] rise, float[items] text,
    int64[entries] rows, float[{VIEWS}, entries] views, float[{VIEWS}, entries] repeats,
    float[asked, {c.FEATURES}] features
) => (float[items] relevance, float[asked, 3] prediction)
<
    int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] depth = {{{VIEWS}}}, float half = {{0.5}},
    float prior = {{0.3}}, int64[13] sizes = {{1, 1, 1, 1, 1, 1, 1{f", {VIEWS}" * 5}, 1}}
>
{{
    w_popularity, w_quality, w_rise, w_had, w_had_popularity, w_had_rise, w_fame,
        w_mainstream, w_taste, w_links, w_text, w_repeats, w_unlearned = Split(weights, sizes)
    items = Shape(fame)
    placed = Shape<end = 1>(vectors)
    entries = Shape(rows)
    links = Shape(link_rows)
    by_item = Concat<axis = 0>(depth, items)
    by_entry = Concat<axis = 0>(depth, entries)
    by_link = Concat<axis = 0>(depth, links)
    zeros = ConstantOfShape(by_item)
    entry_rows = Expand(rows, by_entry)
    history = ScatterElements<axis = 1>(zeros, entry_rows, views)

    by_popularity = Mul(w_popularity, fame)
    by_quality = Mul(w_quality, quality)
    by_rise = Mul(w_rise, rise)
    common = Sum(by_popularity, by_quality, by_rise)
    by_fame_1 = Mul(fame, fame)
    by_fame_2 = Mul(w_fame, half)
    by_fame = Mul(by_fame_1, by_fame_2)

    likes = Relu(history)
    like_fame = MatMul(likes, fame)
    like_total = ReduceSum<keepdims = 0>(likes, one)
    like_count = Add(like_total, prior)
    mainstream = Div(like_fame, like_count)
    tilt = MatMul(w_mainstream, mainstream)
    by_mainstream = Mul(tilt, fame)

    taste_mix = MatMul(w_taste, history)
    placed_mix = Slice(taste_mix, zero, placed)
    taste = MatMul(placed_mix, contexts)
    placed_taste = MatMul(vectors, taste)
    unplaced = Sub(items, placed)
    padding = Concat<axis = 0>(zero, unplaced)
    by_taste = Pad(placed_taste, padding)

    sources = Gather<axis = 1>(history, link_sources)
    pulls = Mul(sources, link_values)
    targets = Expand(link_rows, by_link)
    link_sums = ScatterElements<axis = 1, reduction = "add">(zeros, targets, pulls)
    link_channels = Asinh(link_sums)
    by_links = MatMul(w_links, link_channels)
    as_new = Sum(common, by_fame, by_mainstream, by_taste, by_links, text)

    had_popularity = Mul(w_had_popularity, fame)
    had_rise = Mul(w_had_rise, rise)
    as_had = Sum(common, had_popularity, had_rise, w_had)
    had_base = Gather(as_had, rows)
    by_repeats = MatMul(w_repeats, repeats)
    had = Add(had_base, by_repeats)
    relevance = ScatterElements(as_new, rows, had)
    prediction = MatMul(features, head)
}}
"""


@cache
def model_onnx() -> bytes:
    """The graph, at the IR version and opset that every runtime tried will load."""
    model = onnx.parser.parse_model(_SOURCE)
    for node in model.graph.node:
        node.ClearField("domain")  # The SDKs refuse a node that names one, even the default.
    packed: bytes = model.SerializeToString(deterministic=True)
    return packed
