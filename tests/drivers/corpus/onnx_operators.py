"""The primitives and kernels that only ONNX models reach."""

import numpy as np

from tests.drivers.corpus.registry import CORPUS, Case
from tests.support.onnx_attention import GroupedAttention
from tests.support.onnx_models import OnnxGraph, oracle
from tests.support.reference import random_array


def _case(graph, arrays):
    session = oracle(content := graph.build())
    return Case(
        content,
        arrays,
        session.run(None, {port.name: it for port, it in zip(session.get_inputs(), arrays, strict=True)}),
    )


def _pointwise(_):
    graph = OnnxGraph()
    x, whole, wide = graph.input([19]), graph.input([19], np.int32), graph.input([19], np.uint64)
    curve = graph("Add", graph("Erf", x), graph("Tanh", graph("Max", x, graph("Round", x))))
    bits = graph(
        "BitwiseOr",
        graph("BitShift", wide, np.uint64(7), direction="RIGHT"),
        graph("Mod", wide, np.uint64(1000)),
    )
    graph.output(graph("Tan", graph("Tanh", x)), graph("ReduceProd", whole))
    graph.output(curve, graph("Pow", graph("Mod", whole, np.int32(9)), np.int32(3)), bits)
    return _case(graph, [random_array(graph.rng, (19,), it) for it in (np.float32, np.int32, np.uint64)])


def _nibbles(_):
    graph, sizes = OnnxGraph(), {"K": 32, "N": 19, "bits": 4, "block_size": 16}
    weights = random_array(graph.rng, (19, 2, 8), np.uint8), graph.weights(38)
    shapes = [(5, 32), (13, 32)]  # A CPU unpacks a panel for the second.
    for shape in shapes:
        graph.output(graph("MatMulNBits", graph.input(shape), *weights, domain="com.microsoft", **sizes))
    return _case(graph, [random_array(graph.rng, it, np.float32) for it in shapes])


def _block_codes(_):
    graph, sizes = OnnxGraph(), {"K": 64, "N": 19, "block_size": 32, "accuracy_level": 4}
    x, scales = graph.input([5, 64]), graph.rng.uniform(-1, 1, 38).astype(np.float16).astype(np.float32)
    for bits in (4, 8):
        weights = random_array(graph.rng, (19, 2, 4 * bits), np.uint8)
        graph.output(graph("MatMulNBits", x, weights, scales, domain="com.microsoft", bits=bits, **sizes))
    unit = graph("SimplifiedLayerNormalization", x, graph.weights(64))  # Which makes the codes itself.
    graph.output(graph("MatMulNBits", unit, weights, scales, domain="com.microsoft", bits=8, **sizes))
    return _case(graph, [random_array(graph.rng, (5, 64), np.float32)])


CORPUS["codes of blocks"] = _block_codes
CORPUS["plain functions"], CORPUS["floats times nibbles"] = _pointwise, _nibbles


def _dynamic_quantization(_):
    """The second is so long that several work-groups share it."""
    graph, shapes = OnnxGraph(), [(3, 37), (32772,)]
    for shape in shapes:
        graph.output(*graph("DynamicQuantizeLinear", graph.input(shape), outputs=3))
    return _case(graph, [random_array(graph.rng, it, np.float32) for it in shapes])


def _slices(_):
    graph = OnnxGraph()
    x = graph.input([3, 40])
    graph.output(graph("Mul", *(graph("Slice", x, [start], [start + 16], [1]) for start in (4, 24))))
    return _case(graph, [random_array(graph.rng, (3, 40), np.float32)])


def _cached_attention(_):
    """With so many keys that a CPU's work-items share them."""
    graph = GroupedAttention(batch=1, tokens=2, past=255, total=257)
    graph.layer(2, 1, 8, sinks=np.float32([0.5, 2]), local_window_size=70)
    return _case(graph, graph.call(2, 255, [257]))


CORPUS["cached attention"] = _cached_attention


def _regions(_):
    graph = OnnxGraph()
    x, boxes = graph.input([2, 3, 6, 7]), np.float32([[0.3, 1, 5, 4.4], [-9, -3, 30, 8]])
    for mode in ("avg", "max"):
        graph.output(graph("RoiAlign", x, boxes, [1, 0], mode=mode, output_height=2, output_width=3))
    return _case(graph, [random_array(graph.rng, (2, 3, 6, 7), np.float32)])


def _recurrences(_):
    graph = OnnxGraph()
    x, grid = graph.input([3, 1, 5]), (np.float32([0.01]), np.int8([0]))
    weights = [graph.rng.integers(-60, 60, (1, it, 28), np.int8) for it in (5, 7)]
    operands = x, *weights, *[""] * 5, *grid, *grid
    graph.output(
        graph(
            "GRU", x, graph.weights(1, 21, 5), graph.weights(1, 21, 7), graph.weights(1, 42), hidden_size=7
        ),
        graph("DynamicQuantizeLSTM", *operands, hidden_size=7, direction="forward", domain="com.microsoft"),
    )
    return _case(graph, [random_array(graph.rng, (3, 1, 5), np.float32)])


CORPUS |= {"regions": _regions, "default gru and quantized lstm": _recurrences}
CORPUS |= {"dynamic quantization": _dynamic_quantization, "product of slices": _slices}
