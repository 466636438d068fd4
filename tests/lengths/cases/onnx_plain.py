"""ONNX's operators that compute element by element, move data, or steer."""

import numpy as np
from onnx import TensorProto, numpy_helper

from tests.lengths.cases.registry import add_case, below, given, onnx, placed, weights, within, x

I8, F4 = np.int64, np.float32


def longs(contents):
    return given(contents, I8)


def _summed(names, operands=1, dtype=F4, low=0.1, high=0.9, domain=""):
    """One family's kernels serve them all. Their results are added, so that a few such kernels do."""

    def write(graph, n, m):
        inputs = [
            placed(graph, within(low, high, *shape, dtype=dtype)) for shape in ((n, m), (m,))[:operands]
        ]
        results = [graph(name, *inputs, domain=domain) for name in names.split()]
        terms = [
            graph("Mul", graph("Cast", it, to=TensorProto.FLOAT), F4(at + 1)) for at, it in enumerate(results)
        ]
        graph.output(graph("Sum", *terms))

    add_case(names.split()[0], write, format="onnx")


_summed("Abs Ceil Erf Exp Floor Log Neg Reciprocal Round Sign Sqrt")
_summed("Acos Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan")
_summed("Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Sigmoid Softplus Softsign Tanh", low=-2)
_summed("Acosh Dropout Identity IsInf IsNaN ThresholdedRelu", low=1, high=2)
_summed("Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Pow PRelu Sub CastLike", 2)
_summed("BitwiseAnd BitwiseOr BitwiseXor Mod", 2, np.int32, 1, 99)
_summed("FastGelu Gelu QuickGelu", domain="com.microsoft")
onnx("com.microsoft.BiasGelu", lambda n, m: [x(n, m), x(m)])
for _name in ("And", "Or", "Xor"):
    onnx(_name, lambda n, m: [x(n, 1, dtype=bool), x(m, dtype=bool)])
onnx("Not", lambda n: [x(n, dtype=bool)])
onnx("BitwiseNot", lambda n: [x(n, dtype=np.int32)])
onnx("BitShift", lambda n: [x(n, dtype=np.uint8), below(8, n, dtype=np.uint8)], direction="LEFT")
onnx("BitCast", lambda n: [x(n)], opset=26, to=TensorProto.INT32)
onnx("Expm1", lambda n: [x(n)], opset=29)
onnx("Log1p", lambda n: [within(0, 1, n)], opset=29)
onnx("Clip", lambda n, m: [x(n, m), F4(-0.5), within(0, 1)])
onnx("Where", lambda n, m: [x(n, 1, dtype=bool), x(n, m), x(m)])

onnx("Concat", lambda n, m, k: [x(n, m), x(n, k)], axis=1)
onnx("ConstantOfShape", lambda n, m: [longs([n, m - 1])], value=numpy_helper.from_array(F4([2])))
onnx("DepthToSpace", lambda n, h, w: [x(n, 8, h, w)], blocksize=2, mode="CRD")
onnx("SpaceToDepth", lambda c, h, w: [x(1, c, 2 * h, 2 * w)], blocksize=2)
onnx("Expand", lambda n, m, k: [x(n, 1), longs([k, 1, m])])
onnx("EyeLike", lambda n, m: [x(n, m)], k=1)
onnx("Flatten", lambda n, m, k: [x(n, m, k)], axis=2)
onnx("Reshape", lambda n, m: [x(n, m, 6), longs([0, -1, 2 * m])])
onnx("Shape", lambda n, m: [x(n, m)])
onnx("Size", lambda n, m: [x(n, m)])
onnx("Squeeze", lambda n, m: [x(n, 1, m), I8([1])])
onnx("Unsqueeze", lambda n, m: [x(n, m), I8([1])])
onnx("Tile", lambda n, m, k: [x(n, m), longs([k, 2])])
onnx("Transpose", lambda n, m, k: [x(n, m, k)], perm=[1, 0, 2])
onnx("Trilu", lambda n, m, k: [x(2, n, m), longs(k - 3)], upper=0)
onnx("Pad", lambda n, m, k: [x(n + 1, m), longs([-1, k, 2, k - 1]), F4(0.5)])
for _mode in ("edge", "reflect", "wrap"):
    onnx("Pad", lambda n, m: [x(n + 1, m + 1), I8([1, 3, 2, 0])], mode=_mode)
onnx("ReverseSequence", lambda n, m: [x(m, n, 2), below(m + 1, n, dtype=I8)])
onnx("Slice", lambda n, m: [x(n, m), I8([1, -4]), I8([2**63 - 1, -1]), I8([0, 1]), I8([2, 1])])
onnx("Slice", lambda n, m, k: [x(n, m), longs([k]), longs([k // 3]), I8([1]), I8([-2])])
onnx("Slice", lambda n, m, k: [x(n, 4), longs([k - 1]), longs([m + 2])])
onnx("Slice", lambda n, m, k: [x(n, 4), longs([-k - 1]), longs([-m])])
onnx("Split", lambda n, m: [x(n, m + 1)], 2, axis=1, num_outputs=2)
onnx("Split", lambda n, m, k: [x(m + k, n), longs([m, k])], 2)

onnx("Gather", lambda n, m, k: [x(n, m), within(-m, m, k, dtype=I8)], axis=1)
onnx("Gather", lambda n, m: [x(n, m), I8(-1)])
onnx("GatherElements", lambda n, m, k: [x(n, m), within(-m, m, n, k, dtype=I8)], axis=1)
onnx("GatherND", lambda n, m, k: [x(n, m, 2), within(-m, m, n, k, 1, dtype=I8)], batch_dims=1)
onnx("OneHot", lambda n, m: [within(-m, m, n, dtype=I8), longs(m), F4([0, 2])], axis=0)
onnx("Scatter", lambda n, m: [x(n, m), below(n, 1, m, dtype=I8), x(1, m)], opset=9)
onnx("ScatterElements", lambda n, m, k: [x(n, m), below(m, n, k, dtype=I8), x(n, k)], axis=1, reduction="add")
onnx("ScatterND", lambda n, m, k: [x(n, m), below(n, k, 1, dtype=I8), x(k, m)], reduction="max")
onnx("TensorScatter", lambda n, m, k: [x(n, m + k, 3), x(n, k, 3), below(m, n, dtype=I8)], opset=24)
onnx("Compress", lambda n, m: [x(n, m), x(m, dtype=bool)], axis=1)
onnx("NonZero", lambda n, m: [x(n, m, dtype=bool)])
onnx("Range", lambda n, m: [longs(n), longs(m), I8(-2)])
onnx("Range", lambda n: [F4(0), given(n, F4), F4(0.75)])
onnx("Unique", lambda n, k: [below(n, 2 * k, dtype=I8)], 4)
onnx("Bernoulli", lambda n, m: [within(0, 1, n, m)], seed=1.0)
onnx("Multinomial", lambda n, m: [x(n, m)], seed=1.0, sample_size=3)


def _random_numbers(graph, n):
    rows = placed(graph, x(n, 3))
    drawn = [graph(f"Random{it}Like", rows, seed=1.0) for it in ("Normal", "Uniform")]
    drawn += [graph(f"Random{it}", shape=[3], seed=2.0) for it in ("Normal", "Uniform")]
    graph.output(graph("Sum", *drawn))


def _branch(graph, n):
    rows, then, otherwise = placed(graph, x(n, 3)), graph.subgraph(), graph.subgraph()
    then.output(then("MatMul", rows, weights(3, 3)))
    otherwise.output(otherwise("Neg", rows))
    is_long = graph("Less", I8(9), graph("Size", rows))
    graph.output(graph("If", is_long, then_branch=then, else_branch=otherwise))


def _loop(graph, n, turns):
    body = graph.subgraph()
    _, goes_on, carried = body.input([], I8), body.input([], bool), body.input([None])
    body.output(body("Identity", goes_on), body("Neg", carried), body("Mul", carried, F4(2)))
    inputs = placed(graph, longs(min(turns, 3))), True, placed(graph, x(n))
    graph.output(*graph("Loop", *inputs, outputs=2, body=body))


def _scan(graph, n, turns):
    body = graph.subgraph()
    total = body("Add", body.input([None]), body.input([None]))
    body.output(total, body("Neg", total))
    inputs = placed(graph, x(n)), placed(graph, x(min(turns, 3), n))
    graph.output(*graph("Scan", *inputs, outputs=2, body=body, num_scan_inputs=1))


add_case("RandomNormal", _random_numbers, format="onnx")
add_case("If", _branch, format="onnx")
add_case("Loop", _loop, format="onnx")
add_case("Scan", _scan, format="onnx")


def _sequences(graph, n, m):
    given = placed(graph, x(n, m))
    columns = graph("SplitToSequence", given, axis=1, keepdims=0)
    listed = graph("SequenceInsert", graph("SequenceConstruct", given, given), graph("Neg", given), 1)
    alone = graph("SequenceInsert", graph("SequenceEmpty"), given)
    graph.output(
        graph("SequenceAt", columns, -1), graph("SequenceLength", columns), graph("SequenceAt", alone, 0)
    )
    graph.output(graph("ConcatFromSequence", graph("SequenceErase", listed, 0), axis=1))


def _doubles(graph, n):
    given = placed(graph, x(n))
    root = graph("Sqrt", graph("Cast", graph("Shape", given), to=TensorProto.DOUBLE))
    graph.output(
        graph("Div", given, graph("Cast", graph("Mul", root, np.float64(0.3)), to=TensorProto.FLOAT))
    )


add_case("sequences", _sequences, format="onnx")
add_case("float64", _doubles, format="onnx")
