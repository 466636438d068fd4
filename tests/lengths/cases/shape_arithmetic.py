"""Shapes that a model works out from lengths, in floats and by comparisons."""

import numpy as np
from onnx import TensorProto

from tests.lengths.cases.registry import add_case, placed, x
from tests.support.control_flow import put

I4, I8, F4 = np.int32, np.int64, np.float32


def _of_shape(graph, *shape):
    graph.output(graph("Expand", placed(graph, x(1)), graph("Concat", *shape, axis=0)))


def _onnx_floats(graph, n, m):
    """Float32 makes 7 of 10 * 0.7, and 3 of 3 / 7 * 7, where more digits would fall short."""
    lengths = graph("Cast", graph("Shape", placed(graph, x(n, m))), to=TensorProto.FLOAT)
    first, second = (graph("Gather", lengths, I8([at])) for at in range(2))
    ratio = graph("Div", graph("Min", first, second), graph("Max", first, second))
    for real in (
        graph("Floor", graph("Mul", lengths, F4([2, 0.7]))),
        graph("Ceil", graph("Mul", graph("Div", lengths, F4(7)), F4(7))),
        graph("Round", graph("Where", graph("Less", first, F4(20.5)), graph("Sqrt", second), ratio)),
    ):
        _of_shape(graph, graph("Add", graph("Cast", real, to=TensorProto.INT64), I8(1)))
    graph.output(graph("Range", F4(0.5), graph("Squeeze", first), F4(0.3)))


def _onnx_doubles(graph, n):
    length = graph("Cast", graph("Shape", placed(graph, x(n))), to=TensorProto.DOUBLE)
    longer = graph("Ceil", graph("Mul", length, np.float64(1.1)))
    _of_shape(graph, graph("Cast", longer, to=TensorProto.INT64))


def _onnx_comparisons(graph, n, m):
    shape = graph("Shape", placed(graph, x(n, m)))
    is_odd = graph("Cast", graph("Mod", shape, I8(2)), to=TensorProto.BOOL)
    is_chosen = graph(
        "Or", graph("And", is_odd, graph("Greater", shape, I8(20))), graph("Equal", shape, I8(13))
    )
    _of_shape(graph, graph("Where", is_chosen, graph("Add", shape, I8(3)), shape), graph("ReduceMax", shape))


def _onnx_resizes(graph, n, m):
    """The scales follow from the lengths, and are 1 in some calls."""
    image = placed(graph, x(1, 2, n, m))
    sides = graph("Cast", graph("Shape", image, start=2), to=TensorProto.FLOAT)
    scales = graph("Concat", F4([1, 1]), graph("Div", F4([13, 25.5]), sides), axis=0)
    for options in ({"mode": "nearest"}, {"mode": "linear"}, {"mode": "cubic", "antialias": 1}):
        graph.output(graph("Resize", image, "", scales, **options))
    for policy, mode in (("not_larger", "linear"), ("not_smaller", "cubic")):
        options = {"axes": [2, 3], "keep_aspect_ratio_policy": policy, "mode": mode}
        graph.output(graph("Resize", image, "", "", I8([30, 30]), **options))


def _onnx_pads(graph, n, m):
    """Each edge crops in some calls, as those of relative positions do."""
    table = placed(graph, x(n + 4, 9))
    edge = graph("Sub", graph("Shape", placed(graph, x(m))), I8(5))
    graph.output(graph("Pad", table, graph("Concat", edge, edge, I8([0]), edge, axis=0), F4(0.5)))


def _tflite_shapes(cases, n, m):
    shape = put(cases, "SHAPE", placed(cases, x(n, m)), dtype=I4, out_type=I4)
    is_short = put(cases, "LESS", shape, I4(20), dtype=bool)
    is_neither = put(cases, "LOGICAL_NOT", put(cases, "EQUAL", shape, I4(25), dtype=bool), dtype=bool)
    scaled = put(cases, "FLOOR", put(cases, "MUL", put(cases, "CAST", shape), F4(0.7)))
    for lengths in (
        put(cases, "SELECT_V2", is_short, I4(20), shape, dtype=I4),
        put(cases, "SELECT", is_neither, shape, I4([2, 3]), dtype=I4),
        put(cases, "CAST", put(cases, "ADD", scaled, F4(1), fused_activation_function="RELU6"), dtype=I4),
        put(cases, "REDUCE_MIN", shape, [0], dtype=I4, keep_dims=True),
    ):
        cases.output(put(cases, "FILL", lengths, placed(cases, x())))


add_case("shapes in float32", _onnx_floats, format="onnx")
add_case("shapes in float64", _onnx_doubles, format="onnx")
add_case("shapes by comparisons", _onnx_comparisons, format="onnx")
add_case("shapes of resizes", _onnx_resizes, format="onnx")
add_case("shapes of pads", _onnx_pads, format="onnx")
add_case("shapes in TFLite", _tflite_shapes)
