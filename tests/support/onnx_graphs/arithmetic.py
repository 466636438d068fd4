"""Proposals of elementwise operators, reductions and control flow."""

import numpy as np
from onnx import helper

from tests.support.onnx_graphs.growth import require

_CURVES = (
    "Sigmoid Tanh Erf Softplus Softsign Elu Selu Celu HardSigmoid HardSwish Mish Gelu LeakyRelu Sin Cos Atan"
    " Asinh"
)


def _code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def curve(graph, x):
    graph.rounds()
    if graph.chance(0.3):
        positive = graph("Add", graph("Abs", x), x.dtype.type(1))
        return graph(graph.pick(["Sqrt", "Log", "Reciprocal", "Acosh"][: 3 + x.is_exact]), positive)
    return graph(graph.pick(_CURVES.split()), x)


def signs(graph, x):
    if graph.chance(0.2):
        low, high = np.sort(graph.noise(2, x.dtype))
        return graph("Clip", x, low if graph.chance(0.8) else "", high)
    return graph(graph.pick(["Abs", "Neg", "Relu", "Not", "BitwiseNot", "Identity"]), x)


def step(graph, x):
    graph.decides()
    return graph(graph.pick(["Floor", "Ceil", "Round", "Sign", "IsNaN", "IsInf", "ThresholdedRelu"]), x)


def binary(graph, x):
    graph.rounds()
    names = "Add Sub Mul Add Mul Max Min Mean Sum PRelu And Or Xor BitwiseAnd BitwiseOr BitwiseXor"
    return graph(graph.pick(names.split()), *[x, graph.other(x)][:: graph.pick([1, -1])])


def division(graph, x):
    graph.rounds()
    divisor = graph("Max", graph("Abs", graph.other(x)), x.dtype.type(1))
    divisor = graph("Neg", divisor) if graph.chance(0.3) else divisor
    if graph.chance():
        return graph("Div", x, divisor)
    graph.decides()
    return graph("Mod", x, divisor, fmod=int(x.is_float or graph.chance()))


def power(graph, x):
    graph.rounds()
    require(x.is_float or max(np.abs(it).max(initial=0) for it in x.arrays) < 1000)
    return graph("Pow", x, graph.pick([x.dtype.type, np.int64, np.float32])(graph.between(0, 3)))


def choice(graph, x):
    other = graph.other(x)
    graph.decides()
    holds = graph(graph.pick(["Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"]), x, other)
    return graph("Where", holds, x, graph.other(x)) if graph.chance(0.7) else holds


def cast(graph, x):
    dtype = graph.pick([graph.floats, graph.floats, np.int32, np.int64, np.int8, np.uint8, np.bool_])
    if np.dtype(dtype).kind != "f":
        graph.decides()
    elif graph.floats == np.float16:
        graph.rounds()
    return graph("Cast", x, to=_code(dtype))


def reduction(graph, x):
    kind = graph.pick(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"])
    if kind not in ("Max", "Min"):
        graph.rounds()
    require(x.is_float or kind != "LogSumExp")
    # ONNX Runtime has doubles for these, which lose the last digits of a large one.
    require(
        x.dtype != np.int64 or (kind != "Prod" and all(np.abs(it).max(initial=0) < 1e6 for it in x.arrays))
    )
    axes, keeps = graph.axes(x), graph.between(0, 1)
    if graph.chance(0.1):
        return graph(f"Reduce{kind}", x, keepdims=keeps)
    if graph.opset >= (13 if kind == "Sum" else 18):
        return graph(f"Reduce{kind}", x, axes, keepdims=keeps)
    return graph(f"Reduce{kind}", x, axes=axes, keepdims=keeps)


def ranking(graph, x):
    graph.decides()
    axis = graph.axis(x)
    if graph.chance():
        count = graph.between(1, x.shortest(axis))
        return graph("TopK", x, [count], axis=axis, largest=graph.between(0, 1), outputs=2)
    require(x.shortest(axis))
    last = {"select_last_index": 1} if graph.chance(0.3) else {}
    return graph(graph.pick(["ArgMax", "ArgMin"]), x, axis=axis, keepdims=graph.between(0, 1), **last)


def running_sum(graph, x):
    graph.rounds()
    return graph("CumSum", x, graph.axis(x), exclusive=graph.between(0, 1), reverse=graph.between(0, 1))


def counting(graph, x):
    """A range that ends at a length, or at a share of one."""
    graph.rounds()
    dtype = np.dtype(graph.pick([np.int64, np.int32, graph.floats]))
    length = graph("Cast", graph("Gather", graph("Shape", x), graph.axis(x)), to=_code(dtype))
    unit = dtype.type(graph.pick([1, 0.1, 0.3]) if dtype.kind == "f" else 1)
    ends, delta = [graph.between(-2, 3) * unit, graph("Mul", length, unit)], graph.pick([1, 1, 2, -1, -3])
    return graph("Range", *ends[:: np.sign(delta)], delta * unit)


def quantization(graph, x):
    graph.decides()
    graph.rounds()
    if graph.chance(0.3):
        require(all(it.size for it in x.arrays))
        return graph("DynamicQuantizeLinear", x, outputs=3)
    scale, zero = graph.floats.type(graph.pick([0.5, 0.03])), graph.noise((), graph.pick([np.int8, np.uint8]))
    steps = graph("QuantizeLinear", x, scale, zero)
    return [steps, graph("DequantizeLinear", steps, scale, zero)]


def branch(graph, x):
    length = graph("Gather", graph("Shape", x), graph.axis(x))
    then, otherwise = graph.subgraph(), graph.subgraph()
    then.output(then("Neg", x.name))
    otherwise.output(otherwise("Concat", x.name, x.name, axis=graph.axis(x)))
    return graph("If", graph("Less", length, graph.between(2, 9)), then_branch=then, else_branch=otherwise)


def loop(graph, x):
    """Of as many turns as a length says, which may be none. It adds up slices, and stacks the sums."""
    graph.rounds()
    depth, body = x.length(-1), graph.subgraph()
    rows = graph("Reshape", x, [-1, depth])
    turn, goes_on, total = body.input([], np.int64), body.input([], bool), body.input([depth], x.dtype)
    total = body("Add", total, body("Gather", rows, turn))
    body.output(body("Identity", goes_on), total, body("Reshape", body("Neg", total), [1, -1]))
    turns = graph("Mod", graph("Gather", graph("Shape", rows), 0), graph.between(2, 4))
    return graph("Loop", turns, "", np.zeros(depth, x.dtype), body=body, outputs=2)


def scan(graph, x):
    graph.rounds()
    require(x.rank > 1 and all(it.size for it in x.arrays))
    axis, body = graph.between(0, x.rank - 1), graph.subgraph()
    state, element = body.input(None, x.dtype), body.input(None, x.dtype)
    body.output(body("Max", state, element), body("Sub", state, element))
    settings = {f"scan_{side}_directions": [graph.between(0, 1)] for side in ("input", "output")}
    settings |= {"scan_input_axes": [axis], "scan_output_axes": [graph.between(0, 1)], "num_scan_inputs": 1}
    return graph("Scan", graph("Gather", x, 0, axis=axis), x, body=body, outputs=2, **settings)


PROPOSALS = (
    *(curve, signs, step, binary, division, power, choice, cast, reduction, ranking, running_sum, counting),
    *(quantization, branch, loop, scan),
)
